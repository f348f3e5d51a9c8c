"""n-step returns with Dict observations."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import NStepReplayBuffer

from canter.algos.buffers.n_step import NStepDictReplayBuffer


@pytest.mark.parametrize(("steps", "n_steps"), [(12, 3), (20, 4), (47, 5), (47, 1)])
def test_samples_are_those_of_sb3s_buffer_for_the_same_observations_in_one_array(steps, n_steps):
    parts = spaces.Dict({"a": spaces.Box(-9, 9, (2,)), "b": spaces.Box(-9, 9, (1,))})
    common = {"action_space": spaces.Discrete(5), "device": "cpu", "n_envs": 3, "n_steps": n_steps, "gamma": 0.8}
    ours, stock = NStepDictReplayBuffer(60, parts, **common), NStepReplayBuffer(60, spaces.Box(-9, 9, (3,)), **common)
    random = np.random.default_rng(0)
    for _ in range(steps):
        observations, dones = random.normal(size=(2, 3, 3)), random.random(3) < 0.2
        infos = [{"TimeLimit.truncated": done and random.random() < 0.5} for done in dones]
        rest = random.integers(0, 5, 3), random.normal(size=3), dones, infos
        stock.add(*observations, *rest)
        ours.add(*({"a": each[:, :2], "b": each[:, 2:]} for each in observations), *rest)

    np.random.seed(0)
    expected = stock.sample(500)._asdict()
    np.random.seed(0)
    sample = ours.sample(500)._asdict()
    for name in ("observations", "next_observations"):
        sample[name] = torch.cat([sample[name]["a"], sample[name]["b"]], dim=1)
    torch.testing.assert_close(sample, expected)
    assert len(expected["discounts"].unique()) == n_steps
