"""`Agent.predict` is SB3's, for one observation or a batch, and gives what `act` gives."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from harness import small_spec, train_in
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv

import canter

SPECS = {
    "normalised": {"normalize": True},
    "stacked": {"normalize": True, "frame_stack": 3},
    "recurrent": {"algo": "ppo_lstm", "policy": "MlpLstmPolicy"},
    "dict": {"algo": "dqn", "env": "toys:Bits-v0", "policy": "MultiInputPolicy"},
    "tuple": {"algo": "ppo", "env": "Blackjack-v1", "policy": None},
    "discrete": {"algo": "dqn", "env": "FrozenLake-v1"},
}


@pytest.fixture(scope="module", params=SPECS)
def agent(request, tmp_path_factory):
    spec = small_spec(n_timesteps=50, eval_episodes=0, **SPECS[request.param])
    return canter.load(train_in(tmp_path_factory.mktemp("logs"), spec, verbose=0).run.path)


def row_of(batch, index):
    if isinstance(batch, dict):
        return {key: part[index] for key, part in batch.items()}
    return tuple(part[index] for part in batch) if isinstance(batch, tuple) else batch[index]


def test_a_batch_gets_the_actions_that_each_env_would_get_alone(agent):
    envs, alone = DummyVecEnv([agent.make_env] * 3), [copy.copy(agent) for _ in range(3)]
    envs.seed(0)
    observations, state, starts, ends = envs.reset(), None, np.ones(3, bool), 0
    for _ in range(25):
        actions, state = agent.predict(observations, state, starts, deterministic=True)
        expected = [each.act(row_of(observations, index)) for index, each in enumerate(alone)]
        np.testing.assert_allclose(actions, expected, atol=1e-5)
        observations, _, starts, _ = envs.step(actions)
        for index in starts.nonzero()[0]:
            alone[index].reset()
            ends += 1
    assert ends


def test_one_observation_gets_one_action(agent):
    observation, _ = agent.make_env().reset(seed=0)
    action, _ = agent.predict(observation, episode_start=np.ones(1, bool))
    assert agent.action_space.contains(action)


def test_sb3s_evaluation_scores_it_as_its_own_loop_does(finished_run):
    agent = canter.load(finished_run.path)
    envs = DummyVecEnv([agent.make_env])
    envs.seed(5)
    scores, _ = evaluate_policy(agent, envs, 1, return_episode_rewards=True)
    env, total, done = agent.make_env(), 0.0, False
    observation, _ = env.reset(seed=5)
    while not done:
        observation, reward, *ends, _ = env.step(agent.act(observation))
        total, done = total + reward, any(ends)
    assert scores == [pytest.approx(total, abs=1e-4)]


def test_an_agent_with_a_frame_stack_refuses_to_lose_it(finished_run):
    agent, batch = canter.load(finished_run.path), np.zeros((2, 2))
    for arguments in ({}, {"episode_start": np.array([True, False])}, {"episode_start": np.ones(3, bool)}):
        with pytest.raises(canter.CanterError, match="remembers earlier steps"):
            agent.predict(batch, **arguments)
    with pytest.raises(canter.CanterError, match="stacks frames and normalises by itself"):
        agent.predict(np.zeros((2, 6)))


def test_nested_actions_step_a_vec_env(tmp_path):
    class Nested(gym.Env):
        observation_space = gym.spaces.Box(-1, 1, (2,))
        action_space = gym.spaces.Dict(gear=gym.spaces.Discrete(3), pedal=gym.spaces.Box(0, 1))

        def reset(self, seed=None, options=None):
            return np.zeros(2, np.float32), {}

        def step(self, action):
            return np.zeros(2, np.float32), float(self.action_space.contains(action)), True, False, {}

    gym.register("NestedActions-v0", Nested, disable_env_checker=True)
    spec = small_spec(algo="ppo", env="NestedActions-v0", policy=None, n_timesteps=32, eval_episodes=0)
    agent = canter.load(train_in(tmp_path, spec, verbose=0).run.path)
    assert evaluate_policy(agent, DummyVecEnv([agent.make_env] * 2), 4) == (1, 0)


def test_a_change_to_the_policy_shows_in_the_actions(finished_run):
    agent = canter.load(finished_run.path)
    agent.policy.actor.mu.register_forward_hook(lambda module, inputs, output: torch.ones_like(output))
    assert agent.act(np.zeros(2)) == 3
