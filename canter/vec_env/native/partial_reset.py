"""Resets some envs of a Gymnasium vector env, and leaves the others exactly where they are.

SB3 needs an env's first observation in the step that ends its episode. In the mode NEXT_STEP that comes a step later,
and in DISABLED never. Gymnasium's way to ask for it is `options={"reset_mask": mask}`, but many vector envs ignore that
and reset everything, as its own NumPy CartPole does. Those that keep their state in arrays are rolled back instead:
all envs take the step that resets the ended ones, and then the other envs get their rows of each array back.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from numbers import Number
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from canter.common.errors import CanterError
from canter.common.random_state import keeping_random_state
from canter.vec_env.native.batch import is_env_pool, map_arrays
from canter.vec_env.native.rollback import GENERATORS, Rollback, can_roll_back, state_of

# Takes the mask of the envs to reset and the last actions. Returns observations and infos, of which those rows count.
PartialReset = Callable[[np.ndarray, Any], tuple[Any, Any]]

TAKE_RESET_MASK = ("gymnasium.vector.", "ale_py.")
PROBED_STEPS = 4


class NoPartialResetError(CanterError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} cannot restart one env's episode alone. Have its reset() take options['reset_mask'], "
            "or give it the autoreset mode SAME_STEP."
        )


def find_partial_reset(layers: Sequence[Any], mode: AutoresetMode, name: str) -> PartialReset:
    """Return a way that is seen to work for this env, outermost layer first. This may reset and step the env."""
    env, bare, count = layers[0], layers[-1], layers[0].num_envs
    wrappers = [layer for layer in layers[:-1] if not type(layer).__module__.startswith("gymnasium.")]
    # A wrapper's reset() may clear its state for all envs. SyncVectorEnv even takes the mask out of the options.
    stateful = [layer for layer in layers[:-1] if isinstance(layer, RecordEpisodeStatistics)]
    stateful += filter(can_roll_back, wrappers)

    def by_mask(rolled_back: Sequence[Any], axis: int) -> PartialReset:
        def reset(mask: np.ndarray, actions: Any) -> tuple[Any, Any]:
            rollback = Rollback(rolled_back, count, axis)
            result = env.reset(options={"reset_mask": mask.copy()})
            result = copy.deepcopy(result) if rolled_back else result
            rollback.restore(mask)
            return result

        return reset

    def by_step(axis: int) -> PartialReset:
        ignored = _steady_numbers(env, stateful)

        def reset(mask: np.ndarray, actions: Any) -> tuple[Any, Any]:
            rollback = Rollback(stateful, count, axis, ignored)
            observations, rewards, _, _, infos = env.step(map_arrays(np.array, actions))
            if "autoreset_mode" not in env.metadata and np.asarray(rewards)[mask].any():
                raise CanterError(f"{name} does not reset in the next step. Set its metadata['autoreset_mode'].")
            result = map_arrays(np.array, observations), copy.deepcopy(infos) if infos else infos
            rollback.restore(mask)
            return result

        return reset

    if all(can_roll_back(layer) or _knows_masks(layer) for layer in wrappers):
        with keeping_random_state():
            is_known = is_env_pool(bare) or type(bare).reset.__module__.startswith(TAKE_RESET_MASK)
            if is_known or _takes_mask(bare):
                return by_mask(stateful, 0)
            stateful.append(bare)
            for axis in (0, -1) if all(map(can_roll_back, [*wrappers, bare])) else ():
                if _rolls_back(env, stateful, axis):
                    return by_step(axis) if mode is AutoresetMode.NEXT_STEP else by_mask(stateful, axis)
    raise NoPartialResetError(name)


def _takes_mask(bare: Any) -> bool:
    """Whether a reset of the first env leaves the others' observations alone, where a full reset would change them."""
    actions, mask = _random_actions(bare), np.arange(bare.num_envs) == 0
    seen = []
    for options in ({"reset_mask": mask.copy()}, None):
        bare.reset(seed=0)
        for action in actions:
            observations, _, terminated, truncated, _ = bare.step(action)
            if _any_ended(terminated, truncated):
                break
        before = _others(observations)
        try:
            seen.append(data_equivalence(before, _others(bare.reset(options=options)[0]), exact=True))
        except (TypeError, ValueError, KeyError, AssertionError):  # it takes no such option
            return False
    return seen[0] and (not seen[1] or _knows_masks(bare))


def _rolls_back(env: Any, layers: Sequence[Any], axis: int) -> bool:
    """Whether the other envs step as before after a step that is undone for all but the first."""
    count, first = env.num_envs, np.arange(env.num_envs) == 0

    def play(is_disturbed: bool) -> Iterator[Any]:
        np.random.seed(0)
        env.reset(seed=0)
        for action, other in zip(_random_actions(env), _random_actions(env)[::-1], strict=True):
            if is_disturbed:
                rollback, draws = Rollback(layers, count, axis), _draws(layers)
                if _any_ended(*env.step(other)[2:4]):
                    return
                rollback.restore(first)
                draws()
            observations, rewards, terminated, truncated, _ = env.step(action)
            if _any_ended(terminated, truncated):
                return
            yield _others((observations, rewards))

    pairs = zip(list(play(False)), list(play(True)), strict=False)
    return all(data_equivalence(one, other, exact=True) for one, other in pairs)


def _steady_numbers(env: Any, layers: Sequence[Any]) -> set[str]:
    """Name the numbers that a usual step leaves alone. A reset may change them for good, as a count of episodes."""
    env.reset(seed=0)
    before = [(layer, name, value) for layer in layers for name, value in vars(layer).items()]
    env.step(_random_actions(env)[0])
    changing = {name for layer, name, value in before if not isinstance(value, Number) or vars(layer)[name] != value}
    return {name for _, name, _ in before} - changing


def _draws(layers: Sequence[Any]) -> Callable[[], None]:
    """Return a function that puts the random generators back to where they are now."""
    found = [part for layer in layers for part in state_of(layer) if isinstance(part, GENERATORS)]
    bits = [each.bit_generator if isinstance(each, np.random.Generator) else each._bit_generator for each in found]
    states, global_state = [each.state for each in bits], np.random.get_state()

    def rewind() -> None:
        np.random.set_state(global_state)
        for each, state in zip(bits, states, strict=True):
            each.state = state

    return rewind


def _random_actions(env: Any) -> list[Any]:
    space = batch_space(env.single_action_space, env.num_envs)
    space.seed(0)
    return [space.sample() for _ in range(PROBED_STEPS)]


def _any_ended(terminated: Any, truncated: Any) -> bool:
    return bool(np.asarray(terminated).any() or np.asarray(truncated).any())  # `np.any` fails on torch's tensors


def _others(batch: Any) -> Any:
    return map_arrays(lambda array: np.array(array)[1:], batch)


def _knows_masks(layer: Any) -> bool:
    reset = type(layer).reset
    code = getattr(reset, "__code__", None)
    return str(reset.__module__).startswith("gymnasium.vector.") or "reset_mask" in getattr(code, "co_consts", ())
