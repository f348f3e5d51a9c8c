"""RecurrentPPO that takes each sequence of a batch through its LSTM in one call."""

import functools
from collections.abc import Callable
from typing import Any

import sb3_contrib
import torch
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from torch import Tensor, nn

from canter.algos.alterations import alteration_of, has_global_hooks
from canter.algos.minibatches import refuse_lone_advantage


class RecurrentPPO(sb3_contrib.RecurrentPPO):
    def _setup_model(self) -> None:
        refuse_lone_advantage(self)
        super()._setup_model()

    def train(self) -> None:
        policy, stock = self.policy, RecurrentActorCriticPolicy._process_sequence
        if policy._process_sequence is not stock:  # the user's own is left alone
            super().train()
            return
        # On the instance and only for now, so that zips, callbacks and the engine find the stock policy.
        vars(policy)["_process_sequence"] = functools.partial(_with_states_cleared, stock)
        try:
            super().train()
        finally:
            del vars(policy)["_process_sequence"]


def _with_states_cleared(
    process: Callable[..., Any], features: Tensor, states: tuple[Tensor, Tensor], episode_starts: Tensor, lstm: nn.LSTM
) -> Any:
    """SB3 goes step by step if any episode starts, though its buffer only starts one at a sequence's first step."""
    starts = episode_starts.reshape(states[0].shape[1], -1)
    if has_global_hooks() or alteration_of(lstm) or starts[:, 1:].any():
        return process(features, states, episode_starts, lstm)
    kept = 1 - starts[None, :, :1]
    return process(features, (kept * states[0], kept * states[1]), torch.zeros_like(episode_starts), lstm)
