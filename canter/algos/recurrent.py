"""RecurrentPPO that takes each sequence of a batch through its LSTM in one call."""

import functools
from collections.abc import Callable
from typing import Any

import sb3_contrib
import torch
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from torch import Tensor

from canter.algos.alterations import MODULE_HOOKS, has_global_hooks, patched_methods


class RecurrentPPO(sb3_contrib.RecurrentPPO):
    def _setup_model(self) -> None:
        super()._setup_model()
        # On the instance, so that a zip still names the stock policy.
        policy: Any = self.policy
        if policy._process_sequence is RecurrentActorCriticPolicy._process_sequence:  # the user's own is left alone
            policy._process_sequence = functools.partial(_with_states_cleared, policy._process_sequence)


def _with_states_cleared(
    process: Callable[..., Any], features: Tensor, states: tuple[Tensor, Tensor], episode_starts: Tensor, lstm: Any
) -> Any:
    """SB3 goes step by step if any episode starts, though its buffer only starts one at a sequence's first step."""
    starts = episode_starts.reshape(states[0].shape[1], -1)
    is_watched = has_global_hooks() or patched_methods(lstm) or any(vars(lstm)[kind] for kind in MODULE_HOOKS)
    if is_watched or starts[:, 1:].any():
        return process(features, states, episode_starts, lstm)
    kept = 1 - starts[None, :, :1]
    return process(features, (kept * states[0], kept * states[1]), torch.zeros_like(episode_starts), lstm)
