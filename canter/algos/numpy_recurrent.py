"""A recurrent policy's deterministic actions, in NumPy, as `numpy_policy` gives those of the others."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy

from canter.algos.alterations import is_unaltered
from canter.algos.numpy_policy import in_env_units
from canter.algos.translate.table import translate
from canter.algos.translate.tracing.traces import Traces
from canter.algos.translate.translator import NotCoveredError, views_of
from canter.engine.layers import as_rows
from canter.engine.recurrent_networks import Memory, RecurrentActorCritic


def greedy_step_function(policy: object) -> Callable[..., tuple[np.ndarray, Memory]] | None:
    """Return a function that gives `policy.predict(batch, state, starts, True)`, or None if only torch can do that.

    :param policy: The function reads this policy's own weights, so it follows changes that are made in place.
    """
    if not isinstance(policy, RecurrentActorCriticPolicy):
        return None
    traces = Traces()
    try:
        network, params, stats = translate(policy, traces)
    except NotCoveredError:
        return None
    if not is_unaltered(policy.modules()):
        return None
    assert isinstance(network, RecurrentActorCritic)
    arrays, space = (as_rows(views_of(params)), views_of(stats)), policy.action_space
    layers, _, units = policy.lstm_hidden_state_shape

    def step(batch: Any, memory: Memory | None, starts: np.ndarray, **masks: np.ndarray) -> Any:
        if traces.change():  # as when a global that the user's module reads has a new value
            return policy.predict(batch, memory, starts, True, **masks)
        memory = memory or (np.zeros((layers, len(starts), units), np.float32),) * 2
        output, memory = network.actor.step(*arrays, batch, memory, starts)
        actions = network.greedy(network.apply(*arrays, output), masks.get("action_masks"))
        if isinstance(space, spaces.Box):
            actions = actions.reshape(-1, *space.shape)
            actions = in_env_units(space, actions) if network.is_squashed else actions.clip(space.low, space.high)
        return actions, memory

    return step
