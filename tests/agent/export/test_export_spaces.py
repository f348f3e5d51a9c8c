"""The adapters of spaces are in the exported graph."""

import any_space
import numpy as np
import pytest
from exporting import Player
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from harness import small_spec, train_in

import canter
from canter.agent.export import check

GRID = MultiDiscrete([[2, 3], [3, 2]], np.int8, start=[[1, 1], [-1, 0]])
ODD_KEYS = Dict({"arm.angle": Box(-1, 1, (), np.float16), "items": Tuple([MultiBinary((2, 2)), GRID])})
CASES = {
    "starts, masked": ("ppo_mask", Discrete(4, start=-2), Discrete(3, start=5), {"env_kwargs": {"masked": True}}),
    "a grid of choices": ("a2c", GRID, GRID, {"frame_stack": 2}),
    "whole numbers": ("td3", Box(0, 20, (2,), np.int32), Box(-3, 40, (2,), np.int64), {"normalize": True}),
    "scalars": ("sac", Box(-1, 1, ()), Box(0.1, 0.7, (), np.float64), {}),
    "fixed and open bounds": (
        "sac",
        ODD_KEYS,
        Box(np.float32([2, -np.inf, 5]), np.float32([2, np.inf, np.inf])),
        {"normalize": True},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_file_acts_in_the_envs_own_spaces(case, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(check, "DECISIONS", 100)
    algo, observations, actions, fields = CASES[case]
    any_space.SPACES.update(observation=observations, action=actions)
    run = train_in(
        tmp_path, small_spec(algo=algo, env="any_space:AnySpace-v0", policy=None, n_timesteps=8, **fields)
    ).run
    status, _, err = cli("export", run.path, "-o", "policy.onnx")
    assert status == 0, err
    agent, player = canter.load(run.path), Player("policy.onnx")
    env = agent.make_env()
    if "action_masks" in player.feed:
        player.feed["action_masks"][:] = np.concatenate(env.unwrapped.action_masks())
    observation = env.reset(seed=0)[0]
    for _ in range(4):
        expected = agent.act(observation)
        np.testing.assert_allclose(player.act(observations, observation), [expected] * 3, atol=1e-5)
        observation = env.step(expected)[0]
