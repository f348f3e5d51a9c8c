"""Generalised advantage estimation (Schulman et al., 2016)."""

import numpy as np


def generalized_advantages(
    rewards: np.ndarray, values: np.ndarray, dones: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """A_t = r_t + d_t * V_t+1 - V_t + d_t * lambda * A_t+1, where d_t is gamma, or 0 where step t ended an episode.

    Time is the first axis, and `values` has one more step than the others. It computes in the dtype of `rewards`.
    """
    discounts = rewards.dtype.type(gamma) * ~dones
    advantages, decays = rewards + discounts * values[1:] - values[:-1], gae_lambda * discounts
    for step in reversed(range(len(rewards) - 1)):
        advantages[step] += decays[step] * advantages[step + 1]
    return np.asarray(advantages)
