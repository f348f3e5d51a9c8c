"""A critic that sees more than its actor."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback

import canter
from canter.common.errors import CanterError


class Gusts(gym.Env):
    """The action should equal the observation. A gust that the actor cannot sense adds to the reward."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Box(-1, 1, (1,))
    privileged_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        reward = -abs(action[0] - self.goal) + self.gust
        self.steps += 1
        return self.observe(), float(reward), False, self.steps == 5, {}

    def observe(self):
        self.goal, self.gust = self.np_random.uniform(-0.8, 0.8, 2)
        return np.array([self.goal], np.float32)

    def privileged_observation(self):
        return [self.gust, 2 * self.goal]


class Mirrored(Gusts):
    mirror = {"observation_signs": [-1], "action_signs": [-1], "privileged_signs": [1, -1]}  # noqa: RUF012


class KeepsModel(BaseCallback):
    def _on_step(self):
        return True


@pytest.fixture
def train(tmp_path):
    def train(algo="td3", env=Gusts, steps=60, engine="sb3", callback=None, **settings):
        small = {"policy_kwargs": {"net_arch": [32]}, "learning_starts": 40, "batch_size": 32, "train_freq": 1}
        plain = {"normalize": False, "layer_norm": False, "scale_features": False, "n_envs": 1, "n_steps": 1}
        hyperparams = small | plain | {"gradient_steps": 1, "asymmetric_critic": True} | settings
        options = {"seed": 0, "eval_episodes": 1, "engine": engine, "log_folder": tmp_path}
        return canter.train(
            algo, env, steps, hyperparams=hyperparams, **options, **({"callback": callback} if callback else {})
        )

    return train


@pytest.mark.parametrize("engine", ["sb3", "jax"])
def test_the_critic_learns_what_only_it_sees_and_the_actor_learns_without_it(train, engine):
    agent = train(env=Mirrored, steps=1000, engine=engine, gamma=0.0, learning_rate=0.01, mirror=True).load("final")
    assert [agent.act(np.float32([goal]))[0] for goal in (-0.5, 0.5)] == pytest.approx([-0.5, 0.5], abs=0.15)
    with torch.no_grad():
        values = agent._policy.critic(torch.tensor([[0.0, -0.5, 0], [0, 0.5, 0]]), torch.zeros(2, 1))[0]
    assert (values[1] - values[0]).item() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(("algo", "frames"), [("td3", 1), ("ddpg", 1), ("sac", 3), ("tqc", 1)])
def test_the_actor_reads_each_frames_observation_and_nothing_else(train, algo, frames):
    settings = {"frame_stack": frames, "layer_norm": True, "scale_features": True, "normalize": True}
    policy = train(algo, **settings).load("final")._policy
    inputs = torch.full((1, 3 * frames), 0.3, requires_grad=True)
    policy._predict(inputs, deterministic=True).sum().backward()
    assert (inputs.grad[0] != 0).tolist() == [True, False, False] * frames


def test_the_buffer_holds_each_observation_with_its_own_privileged_part(train):
    train(callback=(callback := KeepsModel()))
    buffer = callback.model.replay_buffer
    for column in (buffer.observations[:60, 0], buffer.next_observations[:60, 0]):  # with the episodes' last ones
        np.testing.assert_allclose(column[:, 2], 2 * column[:, 0])
    goals, gusts, _ = buffer.observations[:60, 0].T
    np.testing.assert_allclose(buffer.rewards[:60, 0], gusts - abs(buffer.actions[:60, 0, 0] - goals), atol=1e-6)


def test_an_exported_agent_and_a_plain_zip_need_nothing_privileged(train, tmp_path):
    run, observation = train(), np.float32([0.4])
    canter.export(agent := run.load("final"), tmp_path / "policy.onnx")
    action = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(["action"], {"observation": [observation]})[0]
    np.testing.assert_allclose(action[0], agent.act(observation), atol=1e-5)
    model = sb3.TD3.load(next(tmp_path.glob("td3/*/Gusts*.zip")))
    np.testing.assert_allclose(model.predict([0.4, 7, 7], deterministic=True)[0], action[0], atol=1e-5)


@pytest.mark.parametrize("had", [True, False])
def test_an_actor_acts_as_before_when_only_its_critics_are_replaced(cli, train, had):
    settings = {"normalize": True, "frame_stack": 2}
    before = train(asymmetric_critic=had, **settings)
    after = canter.train(
        "td3",
        Gusts,
        1,
        trained_agent=before.path,
        replace_layers=True,
        asymmetric_critic=not had,
        n_envs=1,
        eval_episodes=0,
        engine="sb3",
    )
    first, second = (run.load("final").act(np.float32([0.7])) for run in (before, after))
    assert first == pytest.approx(second, abs=0.01)


class OwnPredict(sb3.TD3):
    def predict(self, *args, **kwargs):
        return super().predict(*args, **kwargs)


class WrongSize(Gusts):
    def privileged_observation(self):
        return [0.0]


class HalfMirrored(Gusts):
    mirror = {"observation_signs": [-1], "action_signs": [-1]}  # noqa: RUF012


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"env": "Pendulum-v1"}, "Pendulum-v1 needs an attribute 'privileged_space'"),
        ({"env": WrongSize}, r"privileged_observation\(\) has the shape \(1,\), and its space has \(2,\)"),
        ({"env": HalfMirrored, "mirror": True}, "needs privileged_order or privileged_signs"),
        ({"algo": OwnPredict}, "has its own predict"),
        ({"algo": "crossq"}, "crossq has no asymmetric_critic"),
        ({"policy_kwargs": {"share_features_extractor": True}}, "share_features_extractor"),
        ({"vec_env_wrapper": "stable_baselines3.common.vec_env.VecCheckNan"}, "vec_env_wrapper"),
    ],
)
def test_it_is_refused_where_it_cannot_work(train, given, message):
    with pytest.raises(CanterError, match=message):
        train(**given)


def test_a_presets_is_turned_off_with_a_note(cli):
    words = ["--algo", "td3", "--env", "QuadrupedBullet-v0", "-n", 8, "--eval-episodes", 0, "--engine", "sb3"]
    status, output, _ = cli("train", *words, "-params", "n_envs:1", "policy_kwargs.share_features_extractor:True")
    assert status == 0
    assert "asymmetric_critic is false, since with share_features_extractor" in output
