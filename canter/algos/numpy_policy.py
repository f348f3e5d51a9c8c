"""A policy's deterministic actions, in NumPy. On a few rows that has finished before torch would have started.

Nothing here imports JAX.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.policies import BasePolicy

from canter.algos.alterations import is_unaltered
from canter.algos.policies.beta import BetaPolicy
from canter.algos.translate.table import translate
from canter.algos.translate.tracing.traces import Traces
from canter.algos.translate.translator import NotCoveredError, views_of
from canter.engine.layers import Layer, as_rows
from canter.engine.networks import ActorCritic


def greedy_function(policy: object) -> Callable[..., np.ndarray] | None:
    """Return a function that gives `policy.predict(batch, deterministic=True)`, or None if only torch can do that.

    For a policy with action masks, the function takes them as `action_masks`.

    :param policy: The function reads this policy's own weights, so it follows changes that are made in place.
    """
    if not isinstance(policy, BasePolicy) or isinstance(policy, BetaPolicy):  # whose layer does not give the mode
        return None
    if isinstance(policy, RecurrentActorCriticPolicy):
        return None
    traces = Traces()
    try:
        layer, params, stats = translate(policy, traces)
    except NotCoveredError:
        return None
    if not is_unaltered(policy.modules()):
        return None
    act = _greedy(policy, layer, params, stats)
    if not (act and traces):
        return act

    def act_as_traced(observations: Any, **masks: Any) -> np.ndarray:
        if traces.change():  # as when a global that the user's module reads has a new value
            return policy.predict(observations, deterministic=True, **masks)[0]
        return act(observations, **masks)

    return act_as_traced


def _greedy(policy: BasePolicy, layer: Layer, params: Any, stats: Any) -> Callable[..., np.ndarray] | None:
    arrays, space, is_squashed = (as_rows(views_of(params)), views_of(stats)), policy.action_space, policy.squash_output
    if isinstance(layer, ActorCritic) and not isinstance(space, spaces.Box):
        return lambda observations, action_masks=None: layer.greedy(layer.apply(*arrays, observations), action_masks)
    if isinstance(space, spaces.Discrete):
        return lambda observations: layer.apply(*arrays, observations).argmax(axis=1)
    if not isinstance(space, spaces.Box):
        return None

    def act(observations: Any) -> np.ndarray:
        output = layer.apply(*arrays, observations)
        actions = (layer.greedy(output) if isinstance(layer, ActorCritic) else output).reshape(-1, *space.shape)
        return in_env_units(space, actions) if is_squashed else actions.clip(space.low, space.high)

    return act


def in_env_units(space: spaces.Box, actions: np.ndarray) -> np.ndarray:
    """Scale actions from [-1, 1] to the bounds."""
    return np.asarray(space.low + 0.5 * (actions + 1) * (space.high - space.low))


def in_unit_range(space: spaces.Box, actions: np.ndarray) -> np.ndarray:
    """Scale actions from the bounds to [-1, 1]."""
    return np.asarray(2 * (actions - space.low) / (space.high - space.low) - 1)
