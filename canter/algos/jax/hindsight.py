"""A burst's batches from SB3's HER buffer in one pass. They are the very batches that its own `sample` would give."""

from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer

from canter.engine.features import features


def sample_hindsight(buffer: HerReplayBuffer, normalizer: Any, gamma: float, count: int, size: int) -> list[np.ndarray]:
    """Observations, actions, rewards, discounts and next observations, each shaped (count, size, width)."""
    valid = np.flatnonzero(buffer.ep_length[: buffer.size()] > 0)
    if not len(valid):
        buffer.sample(size)  # which says why
    relabelled, numbers, goals = int(buffer.her_ratio * size), [], []
    for _ in range(count):
        drawn = valid[np.random.randint(0, len(valid), size)]
        goals.append(buffer._sample_goals(*np.divmod(drawn[:relabelled], buffer.n_envs)))
        numbers += [drawn[relabelled:], drawn[:relabelled]]
    rows, is_relabelled = np.concatenate(numbers), np.tile(np.arange(size) >= size - relabelled, count)

    def take(column: np.ndarray) -> np.ndarray:
        return column.reshape(-1, *column.shape[2:]).take(rows, axis=0)

    now, then = (
        {key: take(part) for key, part in each.items()} for each in (buffer.observations, buffer.next_observations)
    )
    rewards, new_goals = take(buffer.rewards), np.concatenate(goals)
    now["desired_goal"][is_relabelled] = then["desired_goal"][is_relabelled] = new_goals
    assert buffer.env is not None
    pairs: Any = then["achieved_goal"][is_relabelled], new_goals, [{}] * len(new_goals)
    rewards[is_relabelled] = np.ravel(buffer.env.env_method("compute_reward", *pairs, indices=[0])[0])
    columns = (
        features(buffer.observation_space, buffer._normalize_obs(now, normalizer)),
        take(buffer.actions),
        buffer._normalize_reward(rewards, normalizer),
        gamma * (1 - take(buffer.dones) * (1 - take(buffer.timeouts))),
        features(buffer.observation_space, buffer._normalize_obs(then, normalizer)),
    )
    return [column.astype(np.float32, copy=False).reshape(count, size, -1) for column in columns]
