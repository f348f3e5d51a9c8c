"""An env as a class, a factory or an object."""

import functools
import json
import threading

import gymnasium as gym
import numpy as np
import pytest
import toys
import vectors
from stable_baselines3.common.atari_wrappers import ClipRewardEnv
from stable_baselines3.common.monitor import Monitor
from vectors import Walk, walk

import canter
from canter.common.errors import CanterError
from canter.config import objects
from canter.config.env_copies import check_copyable
from canter.config.env_forms import name_of_env, with_env
from canter.config.env_lookup import find_env
from canter.config.spec import RunSpec
from canter.runs.folder import RunFolder
from canter.runs.monitor_file import read_monitor
from canter.runs.record import Record
from canter.vec_env.single import make_env, wrapper_chain

SMALL = {"seed": 0, "engine": "sb3", "eval_episodes": 2, "eval_freq": 20, "policy_kwargs": {"net_arch": [8]}}


@pytest.fixture
def train(tmp_path):
    return lambda env, algo="a2c", n=60, **options: canter.train(algo, env, n, log_folder=tmp_path, **SMALL | options)


def scores(run):
    return [row.score for row in read_monitor(RunFolder.open(run.path).monitor(0))]


def spec_of(run):
    return Record.read(run.path / "run.json").spec


def test_every_form_of_one_env_trains_alike(train):
    expected = train("vectors:Walk-v0", n_envs=2)
    forms = [(Walk, "Walk_1"), ("vectors:Walk", "Walk_2"), (lambda: Walk(), "lambda_1")]
    for env, folder in [*forms, (functools.partial(Walk, pay=1.0), "Walk_3")]:
        run = train(env, n_envs=2)
        assert (run.path.name, run.test_score) == (folder, expected.test_score)
        assert scores(run) == scores(expected)


def test_a_factory_in_a_module_takes_arguments_and_is_rebuilt_later(cli):
    words = ["--env", "vectors:walk", "--env-kwargs", "pay:0.0", "max_episode_steps:2", "-n", "20", "--engine", "sb3"]
    assert cli("train", "--algo", "a2c", *words)[0] == 0
    assert cli("train", "--resume", "logs/a2c/walk_1", "-n", "40")[0] == 0
    assert "return 0.0" in cli("eval", "--env", "vectors:walk")[1]
    with canter.load("logs/a2c/walk_1").make_env() as env:
        assert env.get_wrapper_attr("_max_episode_steps") == 2
    assert cli("enjoy", "logs/a2c/walk_1", "--gif", "walk.gif", "-n", "4")[0] == 0


@pytest.mark.slow
def test_a_lambda_reaches_env_workers_though_the_evaluation_env_cannot(train):
    evaluated = Walk()
    evaluated.lock = threading.Lock()
    in_workers = train(lambda: Walk(pay=2.0), n_envs=2, vec_env="subproc", eval_env=evaluated)
    assert scores(in_workers) == scores(train(lambda: Walk(pay=2.0), n_envs=2))


def test_an_object_is_used_as_it_is_and_left_open(train):
    env = gym.make("vectors:Walk-v0")
    env.unwrapped.pay = 0.0
    run = train(env)
    assert {*scores(run), run.best_score, run.test_score} == {0.0}
    assert read_monitor(run.path / "0.monitor.csv")[-1].step <= 60  # no evaluation's
    assert len(np.load(run.path / "evaluations.npz")["timesteps"]) == 3
    assert not env.unwrapped.is_closed


def test_two_objects_that_are_alike_stay_two(train):
    env, evaluated = Walk(), Walk()
    run = train(env, eval_env=evaluated)
    assert (env.key, evaluated.key) == (spec_of(run).seeds.train, spec_of(run).seeds.test + 1)


def test_an_object_takes_the_preset_of_its_id_without_what_it_cannot_have(train, capsys):
    spec = spec_of(train(gym.make("CartPole-v1"), "ppo", eval_episodes=0, n_epochs=1))
    assert (spec.env_id, spec.n_envs, spec.hyperparams["gamma"], spec.hyperparams["n_steps"]) == (
        "CartPole",
        1,
        0.98,
        256,
    )
    assert "n_envs is 1 and not the preset's 8" in capsys.readouterr().out


def test_scores_are_those_of_the_objects_own_monitor(train, tmp_path):
    for env in (toys.ScaleReward(Monitor(Walk(pay=3.0)), 0.0), ClipRewardEnv(Walk(pay=3.0))):
        before = wrapper_chain(env)
        run = train(env)
        assert any(score % 1 for score in scores(run))
        assert run.best_score % 1
        assert wrapper_chain(env) == before


ONE = Walk()


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (Walk(), {"n_envs": 2}, "n_envs is 2, but Walk is one env object. Pass a function"),
        (Walk(), {"env_kwargs": {"pay": 2}}, "cannot have env_kwargs. Pass a function"),
        (Walk(), {"n_eval_envs": 2}, "cannot have n_eval_envs"),
        (Walk(), {"vec_env": "subproc"}, "worker processes cannot use the env object Walk"),
        (Walk(), {"algo": "a3c"}, "worker processes cannot use"),
        (gym.wrappers.NormalizeObservation(Walk()), {"eval_env": Walk}, "NormalizeObservation, in Walk itself"),
        (lambda: ONE, {}, "lambda returns the same env each time"),
        (lambda: None, {}, "should return an env or a vector env, not None"),
        (lambda level: Walk(), {}, "missing a required argument: 'level'"),
        (walk, {"env_kwargs": {"pays": 1}}, "walk has no argument 'pays'. Did you mean"),
        (Walk, {"vec_env": "native"}, "needs a vector_entry_point, and Walk has none"),
        ([Walk()], {}, "env should be a Gymnasium id, an env, .* not a list"),
        (dict, {}, "not the class dict"),
        ("vectors:wolk", {}, "there is no env 'wolk'. Did you mean"),
    ],
)
def test_what_cannot_work_is_refused_in_one_line(train, tmp_path, env, options, message):
    with pytest.raises(CanterError, match=message) as refusal:
        train(env, **options)
    assert "\n" not in str(refusal.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name",
    [
        "os:system",
        "subprocess:Popen",
        "gymnasium:make",
        "gymnasium.vector:SyncVectorEnv",
        "stable_baselines3.common.vec_env:DummyVecEnv",
        "gymnasium.wrappers:TransformReward",
        "vectors:threading.Thread",
        "vectors:batch_space",
        "__main__:system",
    ],
)
def test_a_stored_name_can_call_only_envs_and_own_functions(name, monkeypatch):
    monkeypatch.setattr("__main__.system", __import__("os").system, raising=False)
    with pytest.raises(CanterError, match="neither an env's class nor a function of your own"):
        find_env(name)


def test_without_its_env_an_agent_acts_and_says_what_to_pass(train, cli, monkeypatch):
    run = train(Walk(), normalize=True)
    expected = run.load().act(np.ones(2, np.float32))
    monkeypatch.setattr(objects, "_held", {})
    agent = run.load()
    assert agent.act(np.ones(2, np.float32)) == expected
    assert "Walk" in json.loads((run.path / "run.json").read_text())["env"]
    for words in (["eval", run], ["enjoy", run], ["train", "--resume", run, "-n", "80"]):
        status, _, error = cli(*words)
        assert (status > 0, "env=" in error, len(error.splitlines())) == (True, True, 1)
    assert cli("export", run)[0] == 0
    assert canter.resume(run, 80, env=Walk()).step == 80
    assert canter.resume(run, 100, env=walk).step == 100


def test_a_stored_spec_takes_another_env():
    spec = RunSpec.of_env("vectors:walk", env_kwargs={"pay": 5.0})
    assert make_env(with_env(spec, Walk)).unwrapped.pay == 5.0
    env = Walk()
    assert make_env(with_env(spec, env)).unwrapped is env
    with pytest.raises(CanterError, match="Make it with render_mode='rgb_array'"):
        make_env(with_env(spec, env), render_mode="rgb_array")


class ForgetsChanges(Walk, gym.utils.EzPickle):
    def __init__(self):
        Walk.__init__(self)
        gym.utils.EzPickle.__init__(self)


@pytest.mark.slow
def test_only_an_object_whose_copy_plays_alike_may_go_to_workers(monkeypatch, request):
    monkeypatch.syspath_prepend(request.path.parent)
    check_copyable(name_of_env(Walk(pay=2.0)))
    changed = ForgetsChanges()
    changed.pay = 2.0
    assert name_of_env(changed) != name_of_env(ForgetsChanges())
    with pytest.raises(CanterError, match="plays differently from the same seed"):
        check_copyable(name_of_env(changed))
    with pytest.raises(CanterError, match="cannot be pickled"):
        check_copyable(name_of_env(vectors.OpaqueWalk(2)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("method", "message"),
    [
        (
            {"reset": lambda self, seed=None, options=None: np.zeros(2)},
            r"Old.reset\(\) must return \(observation, info",
        ),
        ({"reset": lambda self: (np.zeros(2), {})}, r"Old must define reset\(self, \*, seed=None"),
        ({"step": lambda self, action: (np.zeros(2), 0.0, False, {})}, r"Old.step\(\) must return .* truncated"),
    ],
)
def test_an_env_of_the_old_gym_api_is_told_what_to_change(train, monkeypatch, method, message):
    old = type("Old", (Walk,), method)
    monkeypatch.setitem(gym.registry, "Old-v0", gym.envs.registration.EnvSpec("Old-v0", old, max_episode_steps=5))
    for env in (old, "Old-v0"):
        with pytest.raises(CanterError, match=message):
            train(env)
