"""Runs that RL Zoo trained: published ones, and ones that the installed rl-zoo3 trains here."""

import io
import json
import pickle
import shutil
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from harness import ZOO_AGENTS, Payload, plain_python, python, read_csv, replace_member, zoo_package, zoo_wrapper
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import canter
from canter.agent.evaluation import evaluate
from canter.common.inert_pickle import read_inert, values_of
from canter.runs.checkpoint import read_checkpoint

ZOO_CONFIG = """
Pendulum-v1:
  n_timesteps: 256
  policy: MlpPolicy
  n_envs: 2
  n_steps: 64
  normalize: "dict(norm_obs=True, norm_reward=True, clip_obs=1.5)"
  frame_stack: 3
  env_wrapper: [rl_zoo3.wrappers.HistoryWrapper: {horizon: 2}, rl_zoo3.wrappers.FrameSkip: {skip: 2}]
  policy_kwargs: "dict(net_arch=[8, 8], activation_fn=nn.ELU)"
"""


@pytest.fixture(scope="module")
def trained_by_zoo(tmp_path_factory):
    zoo_package()
    folder = tmp_path_factory.mktemp("zoo")
    (folder / "config.yml").write_text(ZOO_CONFIG)
    flags = "--algo ppo --env Pendulum-v1 -c config.yml --env-kwargs g:5.0 --eval-freq 128 --eval-episodes 1 --seed 1"
    python("-m", "rl_zoo3.train", *flags.split(), cwd=folder)
    return folder / "logs/ppo/Pendulum-v1_1"


@pytest.fixture
def zoo_run(trained_by_zoo, tmp_path):
    return shutil.copytree(trained_by_zoo, tmp_path / "moved [and] renamed")


def actions(agent):
    agent.reset()
    return [agent.act(observation) for observation in np.random.default_rng(0).normal(size=(5, 8))]


@pytest.mark.parametrize(
    ("run", "episodes", "published", "spread"),
    [
        ("ppo/CartPole-v1_1", 3, 500, 0),
        ("a2c/HalfCheetahBulletEnv-v0_1", 2, 2107, 36),
        ("ars/Pendulum-v1_1", 20, -213, 160),
        ("trpo/Acrobot-v1_1", 20, -83, 19),
        ("a2c/Pendulum-v1_1", 20, -163, 103),
    ],
)
def test_published_agents_reach_their_scores(run, episodes, published, spread):
    if not ZOO_AGENTS.is_dir():
        pytest.skip(f"RL Zoo's published agents are not in {ZOO_AGENTS}")
    agent = canter.load(ZOO_AGENTS / run, "final")
    assert evaluate(agent, [agent.make_env()], episodes, seed=0).mean_return >= published - 3 * spread / episodes**0.5


def test_a_fresh_zoo_run_acts_as_in_the_zoo(zoo_run):
    skip, history = zoo_wrapper("FrameSkip"), zoo_wrapper("HistoryWrapper")
    envs = DummyVecEnv([lambda: skip(history(gym.make("Pendulum-v1", g=5.0, disable_env_checker=True), 2), 2)])
    normalizer = VecNormalize.load(zoo_run / "Pendulum-v1/vecnormalize.pkl", envs)
    normalizer.training = False
    envs, model, agent = (
        VecFrameStack(normalizer, 3),
        sb3.PPO.load(zoo_run / "Pendulum-v1.zip"),
        canter.load(zoo_run, "final"),
    )
    env = agent.make_env()
    envs.seed(3)
    batch, raw = envs.reset(), env.reset(seed=3)[0]
    for _ in range(30):
        expected, action = model.predict(batch, deterministic=True)[0], agent.act(raw)
        np.testing.assert_allclose(action, expected[0], atol=1e-6)
        batch, raw = envs.step(expected)[0], env.step(action)[0]


def test_every_command_takes_a_zoo_run(zoo_run, cli, tmp_path):
    assert "renamed/Pendulum-v1.zip" in cli("enjoy", "-f", ".", "--algo", "ppo", "--env", "Pendulum-v1", "-n", "5")[1]
    assert "Mean of 1" in cli("eval", zoo_run / "best_model.zip", "--episodes", "1")[1]
    assert "Input stack" in cli("export", zoo_run)[1]
    assert cli("plot", zoo_run)[0] == 0
    (listed,) = json.loads(cli("runs", ".", "--json")[1])
    best = np.load(zoo_run / "evaluations.npz")["results"].mean(axis=1).max()
    assert (listed["algo"], listed["steps"], listed["best_score"]) == ("ppo", 256, best)

    config = ["-conf", zoo_run / "Pendulum-v1/config.yml", "--eval-episodes", "1"]
    out = cli("train", "-i", zoo_run / "Pendulum-v1.zip", *config, "-params", "learning_rate:0", "-n", "1")[1]
    assert "weights, optimiser state, statistics of" in out
    continued = read_checkpoint(tmp_path / "logs/ppo/Pendulum-v1_1/Pendulum-v1.zip")
    assert continued.statistics["observation/mean"].shape == (8,)  # per frame, as in the Zoo's order
    assert continued.statistics["observation/count"] > 256 + 128
    torch.testing.assert_close(continued.weights, dict(sb3.PPO.load(zoo_run / "Pendulum-v1.zip").policy.state_dict()))


def test_a_report_takes_a_zoo_run(zoo_run, cli, inline):
    assert cli("report", zoo_run, "-o", "out", "--episodes", 2)[0] == 0
    (row,) = read_csv("out/results.csv")
    agent = canter.load(zoo_run, "final")
    assert (row["method"], row["seed"], row["steps"]) == ("ppo, RL Zoo", "1", "256")
    assert float(row["mean_return"]) == evaluate(agent, [agent.make_env()], 2, agent._spec.seeds.test).mean_return


def test_missing_statistics_are_an_error_not_fresh_ones(zoo_run):
    (zoo_run / "Pendulum-v1/vecnormalize.pkl").unlink()
    with pytest.raises(canter.CanterError, match=r"cannot read .*vecnormalize\.pkl"):
        canter.load(zoo_run)


def test_a_hub_copy_is_flat(zoo_run, tmp_path):
    hub = shutil.copytree(zoo_run / "Pendulum-v1", tmp_path / "hub")
    (hub / "vecnormalize.pkl").rename(hub / "vec_normalize.pkl")
    shutil.copy(zoo_run / "Pendulum-v1.zip", hub / "ppo-Pendulum-v1.zip")
    assert actions(canter.load(hub)) == actions(canter.load(zoo_run, "final"))


def test_a_retired_env_is_replaced_with_a_note(zoo_run, capsys):
    (zoo_run / "Pendulum-v1.zip").rename(zoo_run / "Pendulum-v0.zip")
    (zoo_run / "Pendulum-v1").rename(zoo_run / "Pendulum-v0")
    assert canter.load(zoo_run, "final").make_env().spec.id == "Pendulum-v1"
    assert "Pendulum-v0 is retired" in capsys.readouterr().err


def test_layers_that_old_sb3_shared_give_the_same_actions(zoo_run):
    model = zoo_run / "Pendulum-v1.zip"
    expected = actions(canter.load(model))
    old = {}
    for name, value in torch.load(io.BytesIO(zipfile.ZipFile(model).read("policy.pth"))).items():
        if "value_net.0" not in name:
            old[name.replace("policy_net.0", "shared_net.0").replace("_net.2", "_net.0")] = value
    torch.save(old, weights := io.BytesIO())
    replace_member(model, "policy.pth", weights.getvalue())
    assert actions(canter.load(model)) == expected


def test_no_pickle_or_tag_of_a_zoo_run_is_run(zoo_run, tmp_path):
    marker, settings = tmp_path / "ran", zoo_run / "Pendulum-v1"
    expected = actions(canter.load(zoo_run))
    normalizer = pickle.loads((settings / "vecnormalize.pkl").read_bytes())
    normalizer.__dict__.update(extra=Payload(marker), class_attributes=None, returns=None)
    (settings / "vecnormalize.pkl").write_bytes(pickle.dumps(normalizer))
    for name in ("config.yml", "args.yml"):
        with (settings / name).open("a") as file:
            file.write(f"  - - callback\n    - !!python/object/apply:open [{json.dumps(str(marker))}, w]\n")
    assert actions(canter.load(zoo_run)) == expected
    assert not marker.exists()


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_inert_pickles_give_numpys_values(protocol):
    arrays = [
        np.arange(6.0).reshape(2, 3),
        np.asfortranarray(np.arange(6, dtype=">i2").reshape(2, 3)),
        np.float64(2.5),
        np.zeros(0),
    ]
    read = values_of(read_inert(pickle.dumps({"arrays": arrays, "class": torch.nn.ReLU}, protocol)))
    assert read["class"] == "torch.nn.modules.activation.ReLU"
    for found, expected in zip(read["arrays"], arrays, strict=True):
        np.testing.assert_array_equal(found, expected)


OWN_EXTRACTOR = """
import functools, sys, gymnasium as gym, stable_baselines3 as sb3, torch
from stable_baselines3.common.torch_layers import FlattenExtractor

class Doubling(FlattenExtractor):
    def forward(self, observations):
        return 2 * super().forward(observations)

own = dict(features_extractor_class=Doubling, activation_fn=functools.partial(torch.nn.LeakyReLU, 0.5))
model = sb3.A2C("MlpPolicy", "Pendulum-v1", policy_kwargs=own, seed=0)
model.save(sys.argv[1])
print(model.predict([1.0, 0.0, 2.0], deterministic=True)[0][0])
"""


def test_a_pickled_custom_class_needs_trust(cli, tmp_path):
    (settings := tmp_path / "run/Pendulum-v1").mkdir(parents=True)
    (settings / "args.yml").write_text("{algo: a2c, env: Pendulum-v1}")
    (settings / "config.yml").write_text("{policy: MlpPolicy}")
    expected = float(plain_python("-c", OWN_EXTRACTOR, tmp_path / "run/Pendulum-v1.zip").stdout)
    status, _, err = cli("eval", "run")
    assert (status, "add --trust" in err) == (2, True)
    # The action is a float32 sum that nearly cancels, so its rounding error is not relative to its own size.
    assert canter.load("run", trust=True).act(np.array([1.0, 0.0, 2.0])) == pytest.approx([expected], abs=1e-7)
    assert cli("train", "-i", "run", "--trust", "-n", "10", "-params", "n_envs:1", "--eval-episodes", "1")[0] == 0
    assert "Mean of 1" in python("-m", "canter", "eval", "--trust", cwd=tmp_path).stdout
