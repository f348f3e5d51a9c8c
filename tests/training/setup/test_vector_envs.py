"""Whole runs on vector envs: evaluating, resuming, playing, and what is refused."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import vectors
from harness import small_spec
from PIL import Image
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecMonitor, VecNormalize
from vectors import ArrayWalk, OpaqueWalk, Walk

import canter
from canter.agent.evaluation import evaluate
from canter.agent.heuristics import Heuristic
from canter.common.errors import CanterError, DivergedError
from canter.config.env_forms import name_of_env
from canter.config.request import Request
from canter.runs.checkpoint import read_checkpoint
from canter.runs.curves import read_episodes
from canter.runs.folder import RunFolder
from canter.runs.monitor_file import read_monitor
from canter.runs.record import Record
from canter.vec_env.single import make_env
from canter.vec_env.sources import Source

SMALL = {"seed": 0, "engine": "sb3", "eval_episodes": 3, "eval_freq": 60, "policy_kwargs": {"net_arch": [8]}}


@pytest.fixture
def train(tmp_path):
    return lambda env, algo="a2c", n=180, **options: canter.train(algo, env, n, log_folder=tmp_path, **SMALL | options)


def episodes(run, rank=0):
    return read_monitor(run.path / f"{rank}.monitor.csv")


class Watch(BaseCallback):
    def __init__(self, look=lambda callback: None):
        super().__init__()
        self.look, self.seen = look, []

    def _on_step(self):
        self.seen.append(self.look(self))
        return True


@pytest.mark.parametrize("env", ["OnlyVector-v0", "ReturnsVector-v0", "some_walks", "three_walks", "ArrayWalk"])
def test_a_named_vector_env_trains_resumes_and_is_evaluated(cli, env):
    count = ["-params", "n_envs:3"] if env in ("OnlyVector-v0", "ArrayWalk") else []
    assert cli("train", "--algo", "a2c", "--env", f"vectors:{env}", "-n", "60", "--engine", "sb3", *count)[0] == 0
    run = RunFolder.open(Path(f"logs/a2c/{env}_1"))
    before = read_monitor(run.monitor(2))
    assert cli("train", "--resume", run.path, "-n", "120")[0] == 0
    assert read_monitor(run.monitor(2))[: len(before)] == before != read_monitor(run.monitor(2))
    record = Record.read(run.record)
    assert record.spec.n_envs == 3
    assert f"return {record.test_score:,.1f}" in cli("eval", run.path, "--seed", "test")[1]


def test_one_env_of_a_vector_env_plays_as_a_single_env_does():
    def returns(env):
        player = Heuristic(small_spec(env=name_of_env(env)), "random", 0.0)
        with player.make_env() as made:
            return evaluate(player, [made], 1, seed=6).returns

    for make in vectors.VECTOR_ENVS.values():
        assert returns(make(3)) == pytest.approx(returns(Walk), abs=1e-6)


def test_a_video_shows_one_env(train, cli):
    assert cli("enjoy", train(vectors.three_walks, n=15), "--gif", "walk.gif", "-n", "5")[0] == 0
    with Image.open("walk.gif") as gif:
        assert gif.size == (16, 16)
        assert gif.n_frames > 1


def test_evaluation_borrows_an_object_and_training_sees_only_true_steps(train):
    env = vectors.sync(3)
    watch = Watch(lambda self: (self.model._last_obs, *map(self.locals.get, ("clipped_actions", "new_obs", "infos"))))
    run = train(env, n=450, callback=watch)
    cut = 0
    for step in watch.seen:
        for before, action, after, info in zip(*step, strict=True):
            last = info.get("terminal_observation", after)
            np.testing.assert_allclose(last, before + np.array([0.4 * action[0], 1]), atol=1e-6)
            if "terminal_observation" in info and "episode" not in info:
                cut += 1
                assert info["TimeLimit.truncated"]
                assert after[1] == 0
    assert cut > 0
    assert len(np.load(run.path / "evaluations.npz")["timesteps"]) >= 7
    assert 450 - 3 * 2 * vectors.LIMIT <= read_episodes(RunFolder.open(run.path)).steps[-1] <= 450
    assert not env.closed


def test_a_simulator_that_runs_once_holds_all_envs(train):
    made = []
    run = train(lambda num_envs: made.append(num_envs) or ArrayWalk(num_envs), n_envs=3, single_env=True)
    assert made == [3]
    assert episodes(run, 2)


def test_the_statistics_of_the_users_vec_normalize_go_with_the_model(train):
    env = VecMonitor(VecNormalize(DummyVecEnv([Walk] * 3), clip_obs=3.0))
    run = train(env, eval_env=VecNormalize(DummyVecEnv([Walk]), training=False, norm_reward=False))
    same = train(Walk, n_envs=3, normalize={"clip_obs": 3.0})
    assert [row.score for row in episodes(run)] == pytest.approx([row.score for row in episodes(same)], abs=1e-5)
    assert run.test_score == pytest.approx(same.test_score, abs=1e-5)
    saved = read_checkpoint(RunFolder.open(run.path).final_model).statistics
    np.testing.assert_array_equal(saved["observation/mean"], env.venv.obs_rms.mean)
    assert env.venv.obs_rms.count > 180
    again = VecNormalize(make_vec_env(Walk, 3), clip_obs=3.0)
    canter.resume(run, 210, env=again)
    assert again.obs_rms.count > 210


@pytest.mark.parametrize("join", [DummyVecEnv, gym.vector.SyncVectorEnv])
def test_callbacks_reach_each_env(train, join):
    def look(callback):
        envs = callback.training_env
        envs.set_attr("pay", 0.0, indices=[1])
        return envs.get_attr("pay"), envs.env_method("render", indices=[0])[0].shape, envs.has_attr("nothing")

    run = train(join([Walk] * 2), n=30, callback=(watch := Watch(look)), eval_episodes=0)
    assert watch.seen[-1] == ([1.0, 0.0], (16, 16, 3), False)
    assert episodes(run, 1)[-1].score == 0 != episodes(run, 0)[-1].score


def test_evaluation_respects_the_masks_of_the_envs_that_it_ignores(train):
    assert train(make_vec_env("toys:Pick-v0", 3, env_kwargs={"masked": True}), "ppo_mask", 30, n_steps=8, batch_size=8)


def test_wrappers_get_single_envs_where_the_env_can_be_made_so(train, capsys):
    run = train(
        vectors.some_walks,
        env_wrapper={"toys.ScaleReward": {"factor": 0.0}},
        callback=(watch := Watch(lambda self: self.locals["rewards"].copy())),
    )
    assert "3 vector envs of one env each, since env_wrapper works on single envs" in capsys.readouterr().out
    assert not np.any(watch.seen)
    assert episodes(run, 2)[0].score != 0


def test_nan_is_caught(train):
    with pytest.raises(DivergedError, match="reward of env 1 is NaN"):
        train(DummyVecEnv([Walk, lambda: Walk(pay=np.nan)]))


class Misshapen(ArrayWalk):
    single_observation_space = gym.spaces.Box(-9, 9, (3,))


def test_observations_of_the_wrong_shape_are_refused(train):
    with pytest.raises(CanterError, match=r"have the shape \(3, 2\), and not \(3, 3\)"):
        train(Misshapen(3))


WRAPPER = {"env_wrapper": "gymnasium.wrappers.ClipAction"}


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: ArrayWalk(3), {"n_envs": 2}, "n_envs is 2, but the vector env ArrayWalk holds 3"),
        (lambda: ArrayWalk(3), WRAPPER, "env_wrapper works on single envs. Pass a function that takes num_envs"),
        (lambda: "vectors:Walk-v0", WRAPPER | {"vec_env": "native"}, "steps all envs at once, but env_wrapper"),
        (lambda: vectors.three_walks, {"vec_env": "subproc"}, "subproc.* works on single envs"),
        (lambda: ArrayWalk(3), {"algo": "ars", "policy_kwargs": {}}, "ars works on single envs"),
        (lambda: OpaqueWalk(3), {}, r"cannot restart one env's episode alone.*reset_mask"),
        (lambda: gym.wrappers.vector.NormalizeObservation(ArrayWalk(3)), {}, "set normalize: true"),
        (lambda: gym.wrappers.vector.NormalizeReward(ArrayWalk(3)), {}, "set normalize: true"),
        (lambda: VecFrameStack(VecNormalize(DummyVecEnv([Walk])), 2), {}, "has VecFrameStack around it"),
        (lambda: VecNormalize(DummyVecEnv([Walk])), {"normalize": False}, "has a VecNormalize"),
        (lambda: vectors.three_walks, {"env_kwargs": {"max_episode_steps": 2}}, "max_episode_steps itself"),
        (lambda: "Pendulum-v1", {"vec_env": "native"}, "Pendulum-v1 has none"),
    ],
)
def test_what_cannot_work_is_refused_in_one_line(train, tmp_path, make, options, message):
    with pytest.raises(CanterError, match=message) as refusal:
        train(make(), **options)
    assert "\n" not in str(refusal.value)
    assert not list(tmp_path.iterdir())


def test_native_atari_gives_what_the_atari_wrapper_gives_and_scores_whole_games():
    pytest.importorskip("ale_py")
    request = Request("ppo", "MsPacmanNoFrameskip-v4")
    request.override("test", {"env_wrapper": {"stable_baselines3.common.atari_wrappers.AtariWrapper": {"noop_max": 0}}})
    spec = request.spec(0, vec_env="native")
    batch, single = Source(spec, prefers_vector_form=True).make({}, 2), make_env(spec)
    np.testing.assert_array_equal(batch.reset(0)[0], single.reset(seed=0)[0])
    score, ended = 0, False
    while not ended:
        step = batch.step(np.array([3, 2]))
        _, reward, ended, _, _ = single.step(3)
        assert (step.rewards[0], step.terminated[0]) == (reward, ended)
        score += step.scores[0]
    assert step.infos[0]["lost_life"]
    assert score == sum(single.get_wrapper_attr("rewards")) >= 50


@pytest.mark.slow
@pytest.mark.parametrize("form", ["native", "sb3"])
def test_atari_runs_log_whole_games_with_their_true_scores(train, form):
    game = "MsPacmanNoFrameskip-v4"
    pytest.importorskip("ale_py")
    options = {"vec_env": "native", "n_envs": 2} if form == "native" else {}
    env = game if options else VecFrameStack(make_atari_env(game, 2), 4)
    run = train(env, n=1600, eval_freq=-1, eval_episodes=1, **options)
    for score in (episodes(run)[0].score, run.test_score):
        assert score >= 100
        assert score % 10 == 0
    assert episodes(run)[0].step > 350  # a life lasts about 200 steps
