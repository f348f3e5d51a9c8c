"""n-step returns with Dict observations, which SB3 lacks. They are those of its `NStepReplayBuffer`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from canter.engine.layers import Array, namespace


class NStepDictReplayBuffer(NStepReplayBuffer, DictReplayBuffer):
    """It stores what `DictReplayBuffer` does, and takes `n_steps` and `gamma` as `NStepReplayBuffer` does."""

    stock_class = DictReplayBuffer  # which saved files name in its place

    def _get_samples(self, batch_inds: np.ndarray, env: VecNormalize | None = None) -> Any:
        first = batch_inds * self.n_envs + np.random.randint(0, self.n_envs, len(batch_inds))
        rewards, dones, timeouts = self.rewards.ravel(), self.dones.ravel(), self.timeouts.ravel()
        newest = (self.pos - 1) % self.buffer_size
        last, returns, discounts = n_step_returns(
            lambda rows: self._normalize_reward(rewards[rows], env),
            dones,
            timeouts,
            first,
            newest,
            self.n_envs,
            self.n_steps,
            np.float32(self.gamma),
        )

        def observed(columns: dict[str, np.ndarray], rows: np.ndarray) -> Any:
            at = np.divmod(rows, self.n_envs)
            parts: Any = self._normalize_obs({key: column[at] for key, column in columns.items()}, env)
            return {key: self.to_torch(part) for key, part in parts.items()}

        return DictReplayBufferSamples(
            observations=observed(self.observations, first),
            actions=self.to_torch(self.actions[np.divmod(first, self.n_envs)]),
            next_observations=observed(self.next_observations, last),
            dones=self.to_torch((dones[last] * (1 - timeouts[last]))[:, None]),
            rewards=self.to_torch(returns[:, None]),
            discounts=self.to_torch(np.broadcast_to(discounts, first.shape)[:, None]),
        )


def n_step_returns(
    reward_at: Callable[[Array], Array],
    dones: Array,
    timeouts: Array,
    first: Array,
    newest_step: Array,
    n_envs: int,
    n_steps: int,
    gamma: Array,
) -> tuple[Array, Array, Array]:
    """Sum discounted rewards for `n_steps`, or to an episode's end or the newest step, in NumPy or JAX.

    :param reward_at: Gives the rewards of some rows. A row's number is its step times `n_envs`, plus its env.
    :param dones: The buffer's column, by rows.
    :param timeouts: The same for time limits.
    :param first: The rows where the returns start.
    :param newest_step: The step that was added last.
    :param n_envs: The rows of each step.
    :param n_steps: The most rewards in a return.
    :param gamma: The discount of one step.
    :return: The rows where the returns end, the returns, and the discounts of the values that follow them.
    """
    last, returns, discount = first, reward_at(first), gamma
    for _ in range(n_steps - 1):
        goes_on = (dones[last] + timeouts[last] == 0) & (last // n_envs != newest_step)
        last = (last + n_envs * goes_on) % len(dones)
        returns = returns + goes_on * discount * reward_at(last)
        discount = namespace(first).where(goes_on, discount * gamma, discount)
    return last, returns, discount
