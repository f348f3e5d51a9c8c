"""A vector env gives the learner just what single envs give it."""

import functools
import itertools
import json

import gymnasium as gym
import numpy as np
import pytest
import vectors
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.vector import AutoresetMode
from harness import small_spec
from stable_baselines3.common.callbacks import BaseCallback

from canter.config.env_forms import name_of_env
from canter.runs.monitor_file import read_monitor
from canter.training.outputs import Outputs
from canter.training.train import train
from canter.vec_env.native.gymnasium_batch import GymnasiumBatch

REPLAY = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
ROLLOUT = ("observations", "actions", "rewards", "episode_starts", "returns", "advantages")
COUNT = 2  # which is also the length of an observation, so an array's shape does not tell the envs' axis


class KeepsBuffer(BaseCallback):
    def _on_step(self):
        return True

    def _on_rollout_end(self):
        buffer = getattr(self.model, "replay_buffer", None)
        names, buffer = (REPLAY, buffer) if buffer else (ROLLOUT, self.model.rollout_buffer)
        self.kept = {}
        for name in names:
            parts = getattr(buffer, name)
            for key, part in parts.items() if isinstance(parts, dict) else [("", parts)]:
                self.kept[name + key] = np.array(part[: buffer.size()])


def stored(folder, env, algo="td3", engine="sb3", **fields):
    """Returns what the last buffer holds, and each env's logged episodes and reward terms."""
    fields = {"n_envs": COUNT, "n_timesteps": 128, "eval_freq": -1, "eval_episodes": 1} | fields
    spec = small_spec(algo=algo, env=name_of_env(env), engine=engine, **fields)
    outcome = train(spec, Outputs(log_folder=folder, verbose=0), [callback := KeepsBuffer()])
    assert outcome.record.engine == engine
    run, ranks = outcome.run, range(spec.n_envs)
    episodes = [[row._replace(seconds=0) for row in read_monitor(run.monitor(rank))] for rank in ranks]
    terms = [list(map(json.loads, path.read_text().splitlines())) for path in sorted(run.path.glob("*.terms.jsonl"))]
    return callback.kept, episodes, terms


@pytest.fixture(scope="module")
def of_single_envs(tmp_path_factory):
    return functools.cache(lambda *case: stored(tmp_path_factory.mktemp("logs"), vectors.Walk, *case))


def assert_same(found, expected):
    for name, array in expected[0].items():
        np.testing.assert_array_equal(found[0][name], array, err_msg=name)
    for episodes, same in zip(found[1], expected[1], strict=True):
        np.testing.assert_allclose(episodes, same, atol=1e-5)  # an SB3 VecEnv gives its rewards as float32
    assert found[2] == expected[2]


def test_the_task_has_both_endings_at_different_steps(of_single_envs):
    buffer, episodes, terms = of_single_envs("td3", "sb3")
    assert 0 < buffer["timeouts"].sum() < buffer["dones"].sum()
    assert (buffer["dones"].sum(axis=1) == 1).sum() > 10
    assert len(episodes[0]) == len(terms[0]) > 10
    rollout = of_single_envs("ppo", "sb3")[0]
    is_last = rollout["observations"][..., 1] == vectors.LIMIT - 1
    paid = rollout["observations"][..., 0] + 0.4 * rollout["actions"][..., 0].clip(-1, 1)
    is_bootstrapped = np.abs(rollout["rewards"] - paid) > 1e-4
    assert is_bootstrapped.any()
    assert (is_bootstrapped == (is_last & (np.abs(paid) <= vectors.EDGE))).all()


MODES = [f"sync {mode.value}" for mode in AutoresetMode]
CASES = [(kind, "td3", "sb3") for kind in vectors.VECTOR_ENVS]
CASES += itertools.product([*MODES, "arrays NextStep"], ["ppo"], ["sb3"])
CASES += itertools.product([*MODES, "arrays NextStep"], ["td3", "ppo"], ["jax"])


@pytest.mark.parametrize(("kind", "algo", "engine"), CASES)
def test_transitions_bootstraps_and_logs_are_those_of_single_envs(tmp_path, of_single_envs, kind, algo, engine):
    assert_same(stored(tmp_path, vectors.VECTOR_ENVS[kind](COUNT), algo, engine), of_single_envs(algo, engine))


@pytest.mark.slow
@pytest.mark.parametrize("mode", AutoresetMode)
def test_so_are_those_of_envs_in_processes(tmp_path, of_single_envs, mode):
    env = vectors.in_processes(COUNT, mode)
    assert_same(stored(tmp_path, env), of_single_envs("td3", "sb3"))
    env.close()


def test_an_env_that_cannot_restart_one_episode_is_made_once_for_each(tmp_path, of_single_envs):
    assert_same(stored(tmp_path, vectors.OpaqueWalk), of_single_envs("td3", "sb3"))


def test_stacks_and_statistics_are_those_of_single_envs(tmp_path):
    layers = {"normalize": True, "frame_stack": 3}
    expected = stored(tmp_path, "vectors:Walk-v0", **layers)
    assert_same(stored(tmp_path, "vectors:Walk-v0", vec_env="native", **layers), expected)


@pytest.mark.parametrize("count", [3, 4])  # its state has four rows
def test_numpy_cartpole_stores_only_real_steps(tmp_path, count):
    fields = {"n_envs": count, "n_timesteps": 400, "env_kwargs": {"max_episode_steps": 14}, "vec_env": "native"}
    buffer, episodes, _ = stored(tmp_path, "CartPole-v1", "dqn", hyperparams={"learning_starts": 400}, **fields)
    env = CartPoleEnv()
    for rank in range(count):
        steps, lengths = 0, []
        for index, (before, after, action, reward, done, timeout) in enumerate(
            zip(*(buffer[name][:, rank] for name in REPLAY), strict=True)
        ):
            if steps:
                np.testing.assert_array_equal(before, buffer["next_observations"][index - 1, rank])
            else:
                assert np.abs(before).max() <= 0.05
            env.reset()
            env.state, steps = before.astype(float), steps + 1
            observation, paid, has_fallen, _, _ = env.step(int(action[0]))
            np.testing.assert_allclose(after, observation, atol=1e-6)
            assert (reward, done, timeout) == (paid, has_fallen or steps == 14, steps == 14 and not has_fallen)
            if done:
                steps, lengths = 0, [*lengths, steps]
        assert np.cumsum(lengths).tolist() == [row.step for row in episodes[rank]][: len(lengths)]
    assert 0 < buffer["timeouts"].sum() < buffer["dones"].sum()
    starts = buffer["observations"][1:][buffer["dones"][:-1] > 0]
    assert len(np.unique(starts, axis=0)) == len(starts)


@pytest.mark.parametrize(
    ("env_id", "fields"),
    [
        ("Blackjack-v1", {"algo": "dqn", "policy": None}),  # a Tuple of Discretes
        ("FrozenLake-v1", {"algo": "dqn", "frame_stack": 2}),  # one-hot
        ("toys:Pick-v0", {"algo": "ppo", "env_kwargs": {"kind": "MultiBinary"}}),
        ("toys:Pick-v0", {"algo": "ppo_mask", "env_kwargs": {"masked": True, "kind": "MultiDiscrete"}}),
        ("toys:Bits-v0", {"algo": "dqn", "policy": None, "hyperparams": {"replay_buffer_class": "HerReplayBuffer"}}),
    ],
)
def test_adapted_spaces_masks_and_goals_work_as_for_single_envs(tmp_path, env_id, fields):
    vector_env = gym.make_vec(env_id, COUNT, "sync", **fields.get("env_kwargs", {}))
    assert_same(stored(tmp_path, vector_env, **fields | {"env_kwargs": {}}), stored(tmp_path, env_id, **fields))


class Counting(vectors.ArrayWalk):
    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.steps = self.restarts = 0
        self.positions = self.state[0]  # a view

    def step(self, actions):
        self.steps, self.restarts = self.steps + 1, self.restarts + int(self.ended.sum())
        return super().step(actions)


def test_a_rollback_keeps_views_and_what_the_env_counts():
    batch = GymnasiumBatch(env := Counting(3), "Counting", is_borrowed=True)
    batch.reset(0)
    env.steps = env.restarts = expected = 0
    for actions in np.random.default_rng(0).uniform(-1, 1, (40, 3, 1)):
        ended = len(batch.step(actions).last_observations)
        expected += ended % 3  # when all end at once, they are simply reset
    assert (env.steps, env.restarts) == (40, expected)
    assert expected > 10
    assert env.positions.base is env.state
