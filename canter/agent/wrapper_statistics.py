"""Finds wrappers that scale by running statistics of their own, which no checkpoint holds.

Each env that is made for evaluation would start them from zero, so the agent would meet other numbers than it learned.
"""

import copy
import re
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import NormalizeObservation, NormalizeReward
from stable_baselines3.common.vec_env import VecNormalize, VecTransposeImage

from canter.agent.preprocessor import Preprocessor
from canter.algos.registry import find_algo
from canter.common.spaces import RawSpaces, leaves_of
from canter.config.env_forms import is_env_object
from canter.config.spec import RunSpec
from canter.vec_env.layers import vector_layers_of
from canter.vec_env.monitor import RunMonitor
from canter.vec_env.single import wrapper_chain
from canter.wrappers.base import Env

NAME_OF_A_STATISTIC = re.compile(r"(^|[._])(mean|mu|avg|average|var|variance|std|rms|running)s?($|[._])", re.IGNORECASE)
NAME_OF_A_COUNT = re.compile(r"count|seen|samples|(^|[._])(n|num)($|[._])", re.IGNORECASE)
PROBED_STEPS = 3


class LostStatistics(NamedTuple):
    setting: str
    culprit: str  # the wrapper, as a message names it

    @property
    def refusal(self) -> str:
        return (
            f"{self.culprit} keeps running statistics that a checkpoint cannot hold. "
            "Remove it, and set normalize: true, whose statistics go with the model."
        )

    @property
    def warning(self) -> str:
        return (
            f"Warning: {self.culprit} keeps running statistics that this run did not save. They start from zero, "
            "so scores are not those of training. A new run should use normalize: true in its place."
        )


def needs_probing(env: Env) -> bool:
    """Whether the env has an unknown wrapper with attributes that look like running statistics."""
    return any(map(_statistics_of, wrapper_chain(env)))


def lost_statistics(spec: RunSpec, env: Env) -> LostStatistics | None:
    """Find a wrapper whose statistics cannot be saved. This may reset `env`, and step it if it cannot be a robot."""
    layers: list[Any] = wrapper_chain(env)
    steps = 0 if spec.single_env or spec.teleop or is_env_object(spec.env) else PROBED_STEPS
    monitor = next(index for index, layer in enumerate(layers) if isinstance(layer, RunMonitor))
    drifting = _drifting(layers, lambda: _play(env, steps), lambda: _is_reproducible(env.unwrapped))
    for index, layer in enumerate(layers):
        # Outside the Monitor, scaled rewards change no score.
        is_known = isinstance(layer, NormalizeObservation) or (isinstance(layer, NormalizeReward) and index < monitor)
        if layer.update_running_mean if is_known else index in drifting:
            if index < monitor or not spec.env_wrapper:
                return LostStatistics("env", f"{type(layer).__name__}, in {spec.env_id} itself,")
            return LostStatistics("env_wrapper", f"the env_wrapper {type(layer).__name__}")
    return _lost_in_vector_layers(spec, env) if spec.vec_env_wrapper else None


def _lost_in_vector_layers(spec: RunSpec, env: Env) -> LostStatistics | None:
    preprocessor = Preprocessor(spec, RawSpaces.of(env))
    layers, space = vector_layers_of(preprocessor.layers), copy.deepcopy(env.observation_space)
    normalizers = [index for index, layer in enumerate(layers) if isinstance(layer, VecNormalize)]
    # A checkpoint holds one VecNormalize. A replay buffer stores that layer's input, so no layer may follow it then.
    is_followed = bool(spec.frame_stack) or isinstance(layers[-1], VecTransposeImage)
    if len(normalizers) > 1 or (normalizers and not spec.normalize and is_followed and find_algo(spec.algo).off_policy):
        return LostStatistics("vec_env_wrapper", "the vec_env_wrapper VecNormalize")

    def play() -> None:
        space.seed(0)
        for step in range(PROBED_STEPS):
            preprocessor.to_policy(space.sample(), starts_episode=step == 0)

    drifting = _drifting([layer for layer in layers if not isinstance(layer, VecNormalize)], play, lambda: True)
    return next((LostStatistics("vec_env_wrapper", f"the vec_env_wrapper {name}") for name in drifting.values()), None)


def _drifting(layers: list[Any], play: Callable[[], None], is_reproducible: Callable[[], bool]) -> dict[int, str]:
    """Return the names, by index, of the layers whose statistics differ after two plays of the same episode.

    If the episode is not reproducible, that proves nothing, so a counter in the layer must have changed too.
    """
    if not any(map(_statistics_of, layers)):
        return {}
    seen = []
    for _ in range(2):
        play()
        seen.append([(_statistics_of(layer), _counts_of(layer)) for layer in layers])
    is_repeated = is_reproducible()
    return {
        index: type(layers[index]).__name__
        for index, (first, second) in enumerate(zip(*seen, strict=True))
        if first[0] != second[0] and (is_repeated or first[1] != second[1])
    }


def _statistics_of(layer: Any) -> dict[str, bytes]:
    """Return the layer's arrays that are named like a statistic and shaped like a part of the observation."""
    if type(layer).__module__.startswith(("canter.", "gymnasium.", "stable_baselines3.")):
        return {}
    shapes = {leaf.space.shape for leaf in leaves_of(layer.observation_space)}
    is_bare = isinstance(layer, gym.Env) and not isinstance(layer, gym.Wrapper)  # its own state may have any name
    return {
        name: value.tobytes()
        for name, value in _attributes(vars(layer), depth=3)
        if isinstance(value, np.ndarray) and value.shape in shapes
        if NAME_OF_A_STATISTIC.search(name) and (not is_bare or "obs" in name)
    }


def _counts_of(layer: Any) -> dict[str, Real]:
    found = _attributes(vars(layer), depth=3)
    return {name: value for name, value in found if isinstance(value, Real) and NAME_OF_A_COUNT.search(name)}


def _attributes(attributes: dict[Any, Any], depth: int) -> Iterator[tuple[str, Any]]:
    for name, value in attributes.items():
        yield str(name), value
        if depth > 1 and name not in ("env", "venv"):
            inner = value if isinstance(value, dict) else getattr(value, "__dict__", {})
            yield from ((f"{name}.{key}", part) for key, part in _attributes(dict(inner), depth - 1))


def _is_reproducible(bare: Env) -> bool:
    return data_equivalence(*(copy.deepcopy(bare.reset(seed=0)[0]) for _ in range(2)))


def _play(env: Env, steps: int) -> None:
    actions = copy.deepcopy(env.action_space)
    actions.seed(0)
    env.reset(seed=0)
    for _ in range(steps if not env.has_wrapper_attr("action_masks") else 0):
        if any(env.step(actions.sample())[2:4]):
            return
