import random

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from harness import small_spec, train_in
from stable_baselines3.common.vec_env import VecNormalize

import canter
from canter.agent.evaluation import evaluate
from canter.vec_env.training_envs import make_training_envs

CNN = {"net_arch": [8], "features_extractor_kwargs": {"features_dim": 8}}


@pytest.mark.parametrize(
    "fields",
    [
        {"normalize": True, "frame_stack": 3},
        {"normalize": {"norm_obs": False}},
        {
            "env": "toys:AimInDict-v0",
            "policy": "MultiInputPolicy",
            "normalize": {"norm_obs_keys": ["z"]},
            "frame_stack": 2,
        },
        {"env": "toys:AimInImage-v0", "policy": "CnnPolicy", "frame_stack": 2, "hyperparams": {"policy_kwargs": CNN}},
    ],
    ids=["stacked", "rewards only", "dict", "image"],
)
def test_an_agent_acts_as_sb3_does_behind_the_training_layers(fields, tmp_path):
    spec = small_spec(**fields, n_timesteps=50)
    run = train_in(tmp_path, spec).run
    envs = make_training_envs(spec, 1)
    if spec.normalize:
        envs = VecNormalize.load(run.settings / "vecnormalize.pkl", envs.venv)
        envs.training = False
    model, agent = sb3.TD3.load(run.final_model), canter.load(run.path, "final")
    env = agent.make_env()
    envs.seed(7)
    batch, raw = envs.reset(), env.reset(seed=7)[0]
    for _ in range(25):  # across two resets
        expected, action = model.predict(batch)[0], agent.act(raw)
        np.testing.assert_allclose(action, expected[0], atol=1e-6)
        batch = envs.step(expected)[0]
        raw, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            raw = env.reset()[0]
            agent.reset()


def test_which_chooses_the_checkpoint(finished_run):
    def action(*where):
        return canter.load(*where).act(np.array([51, 0.5]))[0]

    assert action(finished_run.path) == action(finished_run.best_model)
    assert action(str(finished_run.path), "final") == action(finished_run.final_model)
    assert action(finished_run.path, 100) == action(finished_run.periodic_model(100)) != action(finished_run.path, 150)
    with pytest.raises(canter.CanterError, match=r"no checkpoint 7\. It has: best, final, last, 200, 150, 100, 50"):
        canter.load(finished_run.path, 7)


def test_make_env_gives_one_plain_env_with_overrides(finished_run):
    env = canter.load(finished_run.path).make_env(offset=-7)
    assert isinstance(env, gym.Env)
    assert (env.unwrapped.offset, env.observation_space.shape) == (-7, (2,))


@pytest.mark.parametrize("observation", [np.zeros(6), np.zeros((1, 2)), 0.0, (np.zeros(2), {})])
def test_an_observation_of_the_wrong_shape_is_refused(finished_run, observation):
    with pytest.raises(canter.CanterError, match=r"act\(\) takes"):
        canter.load(finished_run.path).act(observation)


def test_loading_and_evaluating_leave_global_random_streams_alone(finished_run):
    def draws(between):
        sb3.common.utils.set_random_seed(1)
        between()
        return random.random(), np.random.random(), torch.rand(1).item()

    def use_an_agent():
        agent = canter.load(finished_run.path)
        evaluate(agent, [agent.make_env()], 1, seed=0)

    assert draws(use_an_agent) == draws(lambda: None)


def test_episode_i_is_the_one_of_seed_plus_i(finished_run):
    agent = canter.load(finished_run.path)
    env, score, done = agent.make_env(), 0, False
    observation, _ = env.reset(seed=12)
    while not done:
        observation, reward, *endings, _ = env.step(agent.act(observation))
        score, done = score + reward, any(endings)
    assert evaluate(agent, [env], 3, seed=10).returns[2] == pytest.approx(score)


def test_scores_are_the_envs_own_whatever_wrappers_do(finished_run):
    agent = canter.load(finished_run.path)
    plain = evaluate(agent, [agent.make_env()], 2, seed=0)
    assert evaluate(agent, [gym.wrappers.TransformReward(agent.make_env(), abs)], 2, seed=0) == plain
    assert evaluate(agent, [gym.wrappers.TimeLimit(agent.make_env(), 4)], 2, seed=0).lengths == [4, 4]
