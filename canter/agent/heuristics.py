"""Heuristic policies: random or zero actions, a policy that comes with the env, or the user's own function."""

import copy
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from canter.agent.agent import Agent
from canter.algos.spaces.actions import ChoiceActions
from canter.common.errors import CanterError, did_you_mean
from canter.common.spaces import cast_to_space, describe, flat_kind, leaves_of, nest
from canter.config.classes import find_function
from canter.config.objects import find_object, is_local
from canter.config.spec import RunSpec
from canter.envs.drivers import SCRIPTS, has_script
from canter.vec_env.single import make_env
from canter.wrappers.base import Env

RANDOM = "random"


class Heuristic(NamedTuple):
    """A policy, given by its name or as an agent, that takes a random action with probability `epsilon`."""

    spec: RunSpec
    policy: str | Agent
    epsilon: float = 0.0

    def make_env(self, /, **env_kwargs: Any) -> Env:
        if isinstance(self.policy, Agent):
            return self.policy.make_env(**env_kwargs)
        env = make_env(self.spec, **env_kwargs)
        try:
            HeuristicInEnv(self, env)  # raises if the env has no such policy
        except BaseException:
            env.close()
            raise
        return env


class HeuristicInEnv:
    """A heuristic bound to one env. It draws from NumPy's global generator, which evaluation seeds per episode."""

    def __init__(self, heuristic: Heuristic, env: Env) -> None:
        _, policy, self._epsilon = heuristic
        self._env, self._space, self._name = env, copy.deepcopy(env.action_space), policy
        self._agent = copy.copy(policy) if isinstance(policy, Agent) else None
        self._function = _find(policy, env) if isinstance(policy, str) and policy != RANDOM else None

    @property
    def active_skill(self) -> str | None:
        return self._agent.active_skill if self._agent else None

    def reset(self) -> None:
        self._space.seed(int(np.random.randint(2**31)))
        if self._agent:
            self._agent.reset()

    def act(self, observation: Any, deterministic: bool, masks: np.ndarray | None) -> Any:
        # The policy acts even when a random action will replace it, since it may have a state to update.
        action = self._agent.act(observation, deterministic, masks) if self._agent else None
        action = self._checked(self._function(observation)) if self._function else action
        return self._random(masks) if action is None or np.random.random() < self._epsilon else action

    def _random(self, masks: np.ndarray | None) -> Any:
        """Sample an action that `masks`, in MaskablePPO's format, allow."""
        if masks is None or flat_kind(self._space) in (spaces.Box, None):
            return self._space.sample()
        choices, rng = ChoiceActions(self._space), self._space.np_random
        allowed = np.split(choices.masks_to_policy(masks), np.cumsum(choices.counts)[:-1])
        indices = [rng.choice(np.flatnonzero(each)) if each.any() else 0 for each in allowed]
        return choices.to_env(np.reshape(indices, choices.space.shape)[()])

    def _checked(self, action: Any) -> Any:
        """Refuse an action outside the space. Continuous values are clipped instead, as an agent's are."""
        members = []
        try:
            for leaf in leaves_of(self._space):
                value, (low, high) = np.asarray(leaf.of(action), float).reshape(leaf.space.shape), leaf.bounds
                if np.isnan(value).any() or (leaf.is_integer_valued and (value != value.round().clip(low, high)).any()):
                    raise ValueError
                members.append(leaf.nearest(value))
        except (ValueError, TypeError, LookupError):
            raise CanterError(f"{self._name} returned {action!r}, which is not in {describe(self._space)}.") from None
        return nest(self._space, members)


def _find(name: str, env: Env) -> Callable[[Any], Any]:
    function = _imported(name) if ":" in name else _shipped(name, env)
    try:
        inspect.signature(function).bind(None, env=env)
    except TypeError:
        return function
    return lambda observation: function(observation, env=env)


def _shipped(name: str, env: Env) -> Callable[..., Any]:
    shipped: dict[str, Callable[..., Any]] = {"zero": do_nothing}
    shipped |= getattr(env.unwrapped, "policies", {})
    if has_script(env) and env.spec:
        script = SCRIPTS[env.spec.id]
        shipped["scripted"] = lambda _: script(env.unwrapped)
    if name not in shipped:
        known = [RANDOM, *shipped]
        hint = did_you_mean(name, known) or f" Choose from {', '.join(known)}, or name your own as module:function."
        raise CanterError(f"{env.spec.id if env.spec else 'the env'} has no policy '{name}'.{hint}")
    return shipped[name]


def do_nothing(observation: Any, env: Env) -> Any:
    """The action nearest to zero, or the first one of a discrete space."""
    values = (
        cast_to_space(leaf, np.clip(0, *leaf.bounds) if isinstance(leaf.space, spaces.Box) else leaf.bounds[0])
        for leaf in leaves_of(env.action_space)
    )
    return nest(env.action_space, values)


def _imported(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = find_object(name) if is_local(name) else find_function(name)
    try:
        inspect.signature(function).bind_partial(None)
    except TypeError:
        raise CanterError(f"{name} should take an observation, and may take `env` too.") from None
    return function
