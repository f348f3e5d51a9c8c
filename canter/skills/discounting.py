"""Discounts what follows a skill by gamma ** steps. With one discount per decision, a short skill would look cheap."""

from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from canter.algos.buffers.n_step import n_step_samples
from canter.algos.buffers.sampling import sampling_with
from canter.skills.replay_buffer import PRIMITIVE_STEPS, SkillHerBuffer


class _InTheReplayBuffer(OffPolicyAlgorithm):
    """Updates weight the next value by gamma * (1 - done * (1 - timeout)), so those two store the further discount."""

    def _store_transition(
        self, replay_buffer: Any, action: Any, new_obs: Any, reward: Any, dones: Any, infos: Any
    ) -> None:
        row = replay_buffer.pos
        super()._store_transition(replay_buffer, action, new_obs, reward, dones, infos)
        further = _further_discounts(self.gamma, infos)
        replay_buffer.dones[row] = np.where(dones, 1, 1 - further)
        replay_buffer.timeouts[row] *= further

    def train(self, *args: Any, **kwargs: Any) -> None:
        buffer = self.replay_buffer
        if type(buffer) is not NStepReplayBuffer:
            return super().train(*args, **kwargs)
        # SB3's would end a return at any `done` above 0.
        with sampling_with(buffer, partial(n_step_samples, buffer), "_get_samples"):
            return super().train(*args, **kwargs)


class _InTheAdvantages(OnPolicyAlgorithm):
    """Corrects the advantages and the returns of each rollout, which SB3 has computed with one discount per step."""

    def collect_rollouts(self, env: Any, callback: Any, rollout_buffer: Any, *args: Any, **kwargs: Any) -> bool:
        env.steps = []
        goes_on = super().collect_rollouts(env, callback, rollout_buffer, *args, **kwargs)
        if goes_on:
            rewards, dones, infos = zip(*env.steps, strict=True)
            further = np.array([_further_discounts(self.gamma, each) for each in infos])
            _discount_further(rollout_buffer, np.array(rewards), np.array(dones), further)
        return goes_on


def _discount_further(buffer: Any, rewards: np.ndarray, dones: np.ndarray, further: np.ndarray) -> None:
    """A_t + V_t - r_t is all that follows step t, with a bootstrap at a time limit. That part is scaled."""
    values, before = (np.reshape(column, rewards.shape) for column in (buffer.values, buffer.advantages))
    after, change = before.copy(), 0.0
    for step in reversed(range(len(rewards))):
        carried = buffer.gamma * buffer.gae_lambda * ~dones[step] * change
        following = before[step] + values[step] - rewards[step] + carried
        after[step] = rewards[step] + further[step] * following - values[step]
        change = after[step] - before[step]
    buffer.advantages, buffer.returns = after, after + values


def _further_discounts(gamma: float, infos: Any) -> np.ndarray:
    return np.power(gamma, [info[PRIMITIVE_STEPS] - 1.0 for info in infos])


def discount_by_length(model: BaseAlgorithm) -> None:
    if not isinstance(getattr(model, "replay_buffer", None), SkillHerBuffer):  # which gives discounts with its samples
        mixin = _InTheReplayBuffer if isinstance(model, OffPolicyAlgorithm) else _InTheAdvantages
        model.__class__ = type(type(model).__name__, (mixin, type(model)), {})
