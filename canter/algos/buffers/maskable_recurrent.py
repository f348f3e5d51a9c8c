"""sb3-contrib's recurrent rollout buffers, with each step's action masks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from sb3_contrib.common.recurrent.buffers import RecurrentDictRolloutBuffer, RecurrentRolloutBuffer
from stable_baselines3.common.buffers import RolloutBuffer
from torch import Tensor


class StatesAndMasks(NamedTuple):
    """A minibatch's `lstm_states`. RecurrentPPO's update hands them to the policy, and the masks with them."""

    pi: tuple[Tensor, ...]
    vf: tuple[Tensor, ...]
    action_masks: Tensor


class _WithMasks(RolloutBuffer):
    pad: Any  # for the latest minibatch

    def reset(self) -> None:
        super().reset()
        space: Any = self.action_space
        choices = space.n if isinstance(space, spaces.Discrete) else space.nvec.sum()
        self.action_masks = np.ones((self.buffer_size, self.n_envs, choices), bool)

    def add(self, *args: Any, action_masks: np.ndarray, **kwargs: Any) -> None:  # type: ignore[override]
        self.action_masks[self.pos] = action_masks.reshape(self.n_envs, -1)
        super().add(*args, **kwargs)

    def get(self, batch_size: int | None = None) -> Iterator[Any]:  # type: ignore[override]
        if self.full and not self.generator_ready:
            self.action_masks = self.swap_and_flatten(self.action_masks)
        yield from super().get(batch_size)

    def _get_samples(self, batch_inds: np.ndarray, *args: Any) -> Any:
        samples: Any = super()._get_samples(batch_inds, *args)
        forbidden = self.pad(~self.action_masks[batch_inds])  # so that the padding forbids nothing
        actor, critic = samples.lstm_states
        return samples._replace(lstm_states=StatesAndMasks(actor, critic, ~forbidden.flatten(0, 1)))


class MaskableRecurrentRolloutBuffer(_WithMasks, RecurrentRolloutBuffer):  # type: ignore[misc]
    pass


class MaskableRecurrentDictRolloutBuffer(_WithMasks, RecurrentDictRolloutBuffer):  # type: ignore[misc]
    pass
