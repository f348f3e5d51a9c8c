"""Resets some envs of a Gymnasium vector env, and leaves the others exactly where they are.

SB3 needs an env's first observation in the step that ends its episode. In the mode NEXT_STEP that comes a step later,
and in DISABLED never. Gymnasium's way to ask for it is `options={"reset_mask": mask}`, but many vector envs ignore that
and reset everything, as its own NumPy CartPole does. Those that keep their state in arrays are rolled back instead:
all envs take the step that resets the ended ones, and then the other envs get their rows of each array back.
"""

import copy
import enum
import types
from collections.abc import Callable, Iterator, Sequence
from numbers import Number
from pathlib import PurePath
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from canter.common.errors import CanterError
from canter.vec_env.native.batch import map_arrays

# Takes the mask of the envs to reset and the last actions. Returns observations and infos, of which those rows count.
PartialReset = Callable[[np.ndarray, Any], tuple[Any, Any]]

GENERATORS = (np.random.Generator, np.random.RandomState)
CONSTANTS = (Number, str, bytes, type(None), np.generic, np.dtype, enum.Enum, PurePath, gym.Space, EnvSpec, type)
CONSTANTS_AND_CODE = (*CONSTANTS, types.FunctionType, types.MethodType, types.ModuleType)
TAKE_RESET_MASK = ("gymnasium.vector.", "ale_py.")
PROBED_STEPS = 4


class NoPartialResetError(CanterError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} cannot restart one env's episode alone. Have its reset() take options['reset_mask'], "
            "or give it the autoreset mode SAME_STEP."
        )


class Rollback:
    """A copy of the attributes of some layers. `axis` is the envs' axis where several have that length: 0 or -1."""

    def __init__(self, layers: Sequence[Any], count: int, axis: int) -> None:
        self._count, self._axis = count, axis
        self._saved = [(vars(layer), _copied(vars(layer))) for layer in layers]

    def restore(self, keep: np.ndarray) -> None:
        """Put everything back, except the rows `keep`. Random generators go on, so that no draw is used twice."""
        for attributes, saved in self._saved:
            self._merged(saved, attributes, keep)

    def _merged(self, old: Any, new: Any, keep: np.ndarray) -> Any:
        if type(old) is dict and type(new) is dict:
            for key, part in old.items():
                if key in new and part is not new[key]:
                    new[key] = self._merged(part, new[key], keep)
            return new
        if isinstance(old, np.ndarray) and isinstance(new, np.ndarray) and old.shape == new.shape:
            old = old.astype(np.result_type(old, new), copy=False)
            if axes := [axis for axis, length in enumerate(old.shape) if length == self._count]:
                rows = (slice(None),) * axes[self._axis] + (keep,)
                old[rows] = new[rows]
            if old.dtype != new.dtype or not new.flags.writeable:
                return old
            new[...] = old  # in place, since other attributes may be views of it
            return new
        if type(old) in (list, tuple) and type(new) is type(old) and len(old) == len(new):
            if len(old) == self._count and not any(
                self._count in np.shape(x) for x in old if isinstance(x, np.ndarray)
            ):
                return type(old)(b if is_kept else a for a, b, is_kept in zip(old, new, keep, strict=True))
            return type(old)(self._merged(a, b, keep) for a, b in zip(old, new, strict=True))
        return new if isinstance(new, GENERATORS) else old


def find_partial_reset(layers: Sequence[Any], mode: AutoresetMode, name: str) -> PartialReset:
    """Return a way that is seen to work for this env, outermost layer first. This may reset and step the env."""
    env, bare, count = layers[0], layers[-1], layers[0].num_envs
    # A wrapper's own reset() may clear its state for all envs.
    wrappers = [layer for layer in layers[:-1] if not _is_gymnasiums(layer)]
    unaware = [layer for layer in wrappers if not _knows_masks(layer)]

    def by_mask(rolled_back: Sequence[Any], axis: int) -> PartialReset:
        def reset(mask: np.ndarray, actions: Any) -> tuple[Any, Any]:
            rollback = Rollback(rolled_back, count, axis)
            result = env.reset(options={"reset_mask": mask.copy()})
            result = copy.deepcopy(result) if rolled_back else result
            rollback.restore(mask)
            return result  # type: ignore[no-any-return]

        return reset

    def by_step(axis: int) -> PartialReset:
        def reset(mask: np.ndarray, actions: Any) -> tuple[Any, Any]:
            rollback = Rollback(layers, count, axis)
            observations, rewards, _, _, infos = env.step(actions)
            if "autoreset_mode" not in env.metadata and np.asarray(rewards)[mask].any():
                raise CanterError(f"{name} does not reset in the next step. Set its metadata['autoreset_mode'].")
            result = map_arrays(np.array, observations), copy.deepcopy(infos) if infos else infos
            rollback.restore(mask)
            return result

        return reset

    if all(map(_is_plain, unaware)) and (type(bare).reset.__module__.startswith(TAKE_RESET_MASK) or _takes_mask(bare)):
        return by_mask(unaware, 0)
    if all(map(_is_plain, [*wrappers, bare])):
        for axis in (0, -1):
            if _rolls_back(layers, axis):
                return by_step(axis) if mode is AutoresetMode.NEXT_STEP else by_mask(layers, axis)
    raise NoPartialResetError(name)


def _takes_mask(bare: Any) -> bool:
    """Whether a reset of the first env leaves the others' observations alone, where a full reset would change them."""
    actions, mask = _random_actions(bare), np.arange(bare.num_envs) == 0
    seen = []
    for options in ({"reset_mask": mask.copy()}, None):
        bare.reset(seed=0)
        for action in actions:
            observations, _, terminated, truncated, _ = bare.step(action)
            if np.any(terminated) or np.any(truncated):
                break
        before = _others(observations)
        try:
            seen.append(data_equivalence(before, _others(bare.reset(options=options)[0]), exact=True))
        except (TypeError, ValueError, KeyError, AssertionError):  # it takes no such option
            return False
    return seen[0] and (not seen[1] or _knows_masks(bare))


def _rolls_back(layers: Sequence[Any], axis: int) -> bool:
    """Whether the other envs step as before after a step that is undone for all but the first."""
    env, count = layers[0], layers[0].num_envs
    actions, first = _random_actions(env), np.arange(count) == 0

    def play(is_disturbed: bool) -> Iterator[Any]:
        np.random.seed(0)
        env.reset(seed=0)
        for action, other in zip(actions, actions[::-1], strict=True):
            if is_disturbed:
                rollback, draws = Rollback(layers, count, axis), _draws(layers)
                if np.any(env.step(other)[2:4]):
                    return
                rollback.restore(first)
                draws()
            observations, rewards, terminated, truncated, _ = env.step(action)
            if np.any(terminated) or np.any(truncated):
                return
            yield _others((observations, rewards))

    state = np.random.get_state()
    try:
        pairs = zip(list(play(False)), list(play(True)), strict=False)
        return all(data_equivalence(one, other, exact=True) for one, other in pairs)
    finally:
        np.random.set_state(state)


def _draws(layers: Sequence[Any]) -> Callable[[], None]:
    """Return a function that puts the random generators back to where they are now."""
    found = [part for layer in layers for part in _parts(vars(layer)) if isinstance(part, GENERATORS)]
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


def _others(batch: Any) -> Any:
    return map_arrays(lambda array: np.array(array)[1:], batch)


def _is_gymnasiums(layer: Any) -> bool:
    return type(layer).__module__.startswith("gymnasium.")


def _knows_masks(layer: Any) -> bool:
    reset = type(layer).reset
    code = getattr(reset, "__code__", None)
    return str(reset.__module__).startswith("gymnasium.vector.") or "reset_mask" in getattr(code, "co_consts", ())


def _is_plain(layer: Any) -> bool:
    """Whether all of a layer's state is in sight: arrays and numbers, and no simulator or other object."""
    kinds = (np.ndarray, *GENERATORS, *CONSTANTS_AND_CODE)
    parts = _parts({name: value for name, value in vars(layer).items() if name != "env"})
    return all(isinstance(part, kinds) and getattr(part, "dtype", None) != np.dtype(object) for part in parts)


def _parts(value: Any) -> Iterator[Any]:
    if type(value) in (dict, list, tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _parts(part)
    else:
        yield value


def _copied(value: Any) -> Any:
    if type(value) is dict:
        return {key: part if type(part) in (int, float, str) else _copied(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    return value.copy() if isinstance(value, np.ndarray) else value
