"""n-step returns with Dict observations, which SB3 lacks. They are those of its `NStepReplayBuffer`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from canter.engine.burst import each_array
from canter.engine.layers import Array, namespace


class NStepDictReplayBuffer(NStepReplayBuffer, DictReplayBuffer):
    """It stores what `DictReplayBuffer` does, and takes `n_steps` and `gamma` as `NStepReplayBuffer` does."""

    stock_class = DictReplayBuffer  # which saved files name in its place

    def _get_samples(self, batch_inds: np.ndarray, env: VecNormalize | None = None) -> Any:
        return n_step_samples(self, batch_inds, env)


def n_step_samples(buffer: NStepReplayBuffer, batch_inds: np.ndarray, env: VecNormalize | None = None) -> Any:
    first = batch_inds * buffer.n_envs + np.random.randint(0, buffer.n_envs, len(batch_inds))
    rewards, dones, timeouts = buffer.rewards.ravel(), buffer.dones.ravel(), buffer.timeouts.ravel()
    newest = (buffer.pos - 1) % buffer.buffer_size
    last, returns, discounts = n_step_returns(
        lambda rows: buffer._normalize_reward(rewards[rows], env),
        dones,
        timeouts,
        first,
        newest,
        buffer.n_envs,
        buffer.n_steps,
        np.float32(buffer.gamma),
    )

    def observed(columns: Any, rows: np.ndarray) -> Any:
        at = np.divmod(rows, buffer.n_envs)
        return each_array(buffer.to_torch, buffer._normalize_obs(each_array(lambda each: each[at], columns), env))

    samples: Any = DictReplayBufferSamples if isinstance(buffer, DictReplayBuffer) else ReplayBufferSamples
    return samples(
        observations=observed(buffer.observations, first),
        actions=buffer.to_torch(buffer.actions[np.divmod(first, buffer.n_envs)]),
        next_observations=observed(buffer.next_observations, last),
        dones=buffer.to_torch((dones[last] * (1 - timeouts[last]))[:, None]),
        rewards=buffer.to_torch(returns[:, None]),
        discounts=buffer.to_torch(np.broadcast_to(discounts, first.shape)[:, None]),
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
    :param dones: The buffer's column, by rows. A value between 0 and 1 is a further discount, as after a skill.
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
        kept = 1 - dones[last]
        goes_on = (kept > 0) & (timeouts[last] == 0) & (last // n_envs != newest_step)
        last = (last + n_envs * goes_on) % len(dones)
        returns = returns + goes_on * kept * discount * reward_at(last)
        discount = namespace(first).where(goes_on, kept * discount * gamma, discount)
    return last, returns, discount
