"""Whole runs with several learners."""

import functools
import ipaddress
import os

import groups
import gymnasium as gym
import numpy as np
import psutil
import pytest
import torch
from harness import load, read_csv, record_of, small_spec
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import CheckpointCallback, EveryNTimesteps
from toys import Call, StopAt

import canter
from canter.common.errors import CanterError, RunError
from canter.runs.checkpoint import read_checkpoint
from canter.runs.curves import read_episodes
from canter.runs.folder import RunFolder
from canter.training.outputs import Outputs
from canter.training.train import train


def run_in(folder, *callbacks, hyperparams=None, env_kwargs=None, **fields):
    fields = {"env": "groups:Shifted-v0", "env_kwargs": {"home": os.getpid()} | (env_kwargs or {})} | fields
    spec = small_spec(hyperparams, **{"learners": 2, "n_timesteps": 160, "eval_episodes": 1} | fields)
    return train(spec, Outputs(log_folder=folder), callbacks)


def witnessed(folder):
    return [torch.load(path) for path in folder.glob("*.pt")]


def buffers_of(run):
    state = read_checkpoint(run / "resume.zip").notes["resume"]
    names = [state["buffer"], *state["other_buffers"].values()]
    assert sorted(names) == sorted(path.name for path in run.glob("resume_buffer*"))
    return [np.load(run / name)["arrays/observations"][:-1, 0, 0] for name in names]


def everywhere(callback, choice=True):
    callback.on_every_learner = choice
    return callback


@pytest.mark.parametrize(("algo", "engine", "updates"), [("sac", "jax", 40), ("ppo", "sb3", 6)])
def test_it_is_one_run_whose_learners_stay_equal(algo, engine, updates, tmp_path):
    settings = {"algo": algo, "engine": engine, "normalize": {}, "eval_freq": 50}
    total = 160 if algo == "sac" else 192
    run = run_in(tmp_path, groups.Witness(tmp_path), n_timesteps=total, **settings).run
    first, second = witnessed(tmp_path)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert (first["steps"], first["updates"], record_of(run.path)["step"]) == (total, updates, total)
    assert first["mean"][0] == pytest.approx(4.5, abs=0.2)  # one env shows numbers around 1, and the other around 8

    episodes = [read_csv_of(run.monitor(number)) for number in range(2)]
    assert list(map(len, episodes)) == [total // 20] * 2
    assert read_episodes(run).steps.tolist() == sorted([*range(20, total + 1, 20)] * 2)
    assert np.load(run.evaluations)["timesteps"].tolist() == [50, 100, 150, total]
    stock = {"sac": SAC, "ppo": PPO}[algo].load(run.final_model)
    torch.testing.assert_close(stock.policy.state_dict(), first["weights"])
    assert not {"learners", "_shared_statistics"} & vars(stock).keys()


def read_csv_of(monitor):
    (plain := monitor.with_suffix(".txt")).write_text(monitor.read_text().partition("\n")[2])
    return read_csv(plain)


def test_each_learner_has_its_own_seed_and_the_run_repeats(tmp_path):
    runs = [run_in(tmp_path, n_envs=2).run for _ in range(2)]
    torch.testing.assert_close(*(read_checkpoint(run.final_model).weights for run in runs), rtol=0, atol=0)
    assert len({read_csv_of(runs[0].monitor(number))[0]["r"] for number in range(4)}) == 4


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux pins threads")
def test_each_learner_keeps_to_its_own_cores_until_the_run_ends(tmp_path):
    cores, shares = os.sched_getaffinity(0), []

    def look(_):
        children = psutil.Process().children(recursive=True)
        shares[:] = [os.sched_getaffinity(0), *(set(each.cpu_affinity()) for each in children)]

    run_in(tmp_path, everywhere(Call(look), False), n_timesteps=4)
    assert (cores - shares[0] or cores) in shares[1:]
    assert len(shares[0]) == (len(cores) + 1) // 2
    assert os.sched_getaffinity(0) == cores


def test_it_listens_on_loopback_only(tmp_path):
    addresses = set()

    def look(callback):
        if callback.n_calls == 1:
            for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
                addresses.update(each.laddr.ip for each in process.net_connections("tcp"))

    run_in(tmp_path, everywhere(Call(look), False), n_timesteps=4)
    assert addresses
    assert all(ipaddress.ip_address(each.removeprefix("::ffff:")).is_loopback for each in addresses)


def test_her_with_rollouts_of_one_episode_sums_unequal_steps(tmp_path):
    settings = {"replay_buffer_class": "HerReplayBuffer", "train_freq": [1, "episode"], "gradient_steps": -1}
    fields = {"env": "toys:ContinuousBits-v0", "policy": "MultiInputPolicy", "hyperparams": settings}
    spec = small_spec(**fields, algo="ddpg", learners=2, n_timesteps=120, eval_episodes=0)
    outcome = train(spec, Outputs(log_folder=tmp_path), [groups.Witness(tmp_path)])
    lengths = [[int(row["l"]) for row in read_csv_of(outcome.run.monitor(number))] for number in range(2)]
    assert lengths[0] != lengths[1]
    assert outcome.record.step == sum(map(sum, lengths))
    first, second = witnessed(tmp_path)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert first["updates"] >= 15


@pytest.mark.parametrize(
    ("engine", "fault", "message", "buffers"),
    [("jax", "die", "learner 1 died, killed by SIGKILL", 1), ("sb3", "raise", "(?s)learner 1 raised.*gearbox", 2)],
)
def test_a_lost_learner_ends_the_run_with_a_resume_checkpoint(engine, fault, message, buffers, tmp_path):
    with pytest.raises(RunError, match=message):
        run_in(tmp_path, env_kwargs={"fault": fault}, engine=engine)
    run = tmp_path / "td3/Shifted-v0_1"
    assert (record_of(run)["status"], record_of(run)["resume_step"]) == ("failed", 92)
    assert len(buffers_of(run)) == buffers
    assert canter.resume(run, learners=1, gym_packages=["groups"]).step == 160


def test_a_learner_that_hangs_does_not_keep_a_signal_from_saving_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr("canter.learners.others.SECONDS_TO_ANSWER", 0.1)
    monkeypatch.setattr("canter.common.processes.children.SECONDS_TO_CLOSE", 0.1)
    monkeypatch.setattr("canter.training.signals.SECONDS_OF_GRACE", 0.1)
    record = run_in(tmp_path, env_kwargs={"fault": "hang"}).record
    assert record.status == "interrupted"
    assert record.resume_step in (90, 92)


def test_it_resumes_with_more_learners_and_with_fewer(tmp_path, capsys):
    path = run_in(tmp_path, n_timesteps=100).run.path
    resume = functools.partial(canter.resume, path, gym_packages=["groups"])
    own, other = buffers_of(path)
    assert own.max() < 7 < other.min()

    resume(160, learners=3)
    buffers = buffers_of(path)
    assert list(map(len, buffers)) == [70, 70, 70]
    np.testing.assert_array_equal([each[:50] for each in buffers], [own, other, own])
    assert read_checkpoint(path / "resume.zip").notes["resume"]["counters"]["_n_updates"] == 10 + 20

    resume(180, learners=1)
    assert "goes on without 2 of its replay buffers" in capsys.readouterr().err
    assert list(map(len, buffers_of(path))) == [90]
    assert "learners" not in record_of(path)["spec"]
    steps = [*range(20, 101, 20)] * 2 + [130, 160] * 3 + [170, 180]
    assert read_episodes(RunFolder.open(path)).steps.tolist() == sorted(steps)


def test_fine_tuning_gives_every_learner_the_agent_its_buffer_and_its_frozen_layers(tmp_path):
    source = run_in(tmp_path, learners=1, n_timesteps=60, save_replay_buffer=True).run
    options = {"callback": groups.Witness(tmp_path), "freeze": ["actor.mu.0"], "record": tmp_path / "data"}
    options |= {"gym_packages": ["groups"], "learning_starts": 10, "buffer_size": 1000, "eval_episodes": 0}
    run = canter.train("td3", None, 60, trained_agent=source.final_model, learners=2, log_folder=tmp_path, **options)
    first, second = witnessed(tmp_path)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    before = read_checkpoint(source.final_model).weights
    assert [torch.equal(first["weights"][name], before[name]) for name in ("actor.mu.0.bias", "actor.mu.2.bias")] == [
        True,
        False,
    ]
    own, other = buffers_of(run.path)
    np.testing.assert_array_equal(own[:60], other[:60])
    assert len(own) == len(other) == 90
    assert len(load(small_spec(env="groups:Shifted-v0"), tmp_path / "data").rewards) == 60


def test_a_callback_in_any_learner_can_stop_the_run(tmp_path):
    home = os.getpid()
    stop = Call(lambda callback: os.getpid() == home or callback.num_timesteps < 90)
    assert run_in(tmp_path, everywhere(stop)).record.step == 90
    assert run_in(tmp_path, everywhere(StopAt(20), False)).record.step == 20


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("batch_size", 8, "the learners differ in one of"), ("tau", 0.5, "the learners' weights differ")],
)
def test_a_callback_that_changes_one_learner_is_an_error(name, value, message, tmp_path):
    change = everywhere(Call(lambda callback: setattr(callback.model, name, value)), False)
    with pytest.raises(RunError, match=message):
        run_in(tmp_path, change, hyperparams={"train_freq": 500, "gradient_steps": 4}, n_timesteps=5000)


def test_when_one_learner_leaves_the_engine_all_do(tmp_path):
    def hook(callback):
        if callback.num_timesteps == 100:
            callback.model.actor.register_forward_hook(lambda *_: None)

    outcome = run_in(tmp_path, everywhere(Call(hook), False), groups.Witness(tmp_path), algo="sac", engine="jax")
    assert (outcome.record.status, len(outcome.record.fallbacks)) == ("finished", 1)
    torch.testing.assert_close(*witnessed(tmp_path), rtol=0, atol=0)


def test_sb3s_callbacks_run_once_and_the_users_must_say_where(tmp_path):
    run_in(tmp_path, CheckpointCallback(10, tmp_path / "saved"), n_timesteps=40)
    assert sorted(path.name for path in (tmp_path / "saved").iterdir()) == [f"rl_model_{n}_steps.zip" for n in (20, 40)]
    for callback, name in [(StopAt(5), "StopAt"), (EveryNTimesteps(5, everywhere(StopAt(5))), "EveryNTimesteps")]:
        with pytest.raises(CanterError, match=f"the callback {name} must say where it runs"):
            run_in(tmp_path, callback)


@pytest.mark.parametrize(
    ("algo", "options", "message"),
    [
        ("dqn", {}, "dqn has one learner. These can have more: a2c, ddpg"),
        ("sac", {"overlap": True}, "overlap: True cannot be honoured"),
        ("sac", {"single_env": True}, "do not go with single_env"),
        ("sac", {"device": "cuda"}, "since they compute on CPUs"),
        ("sac", {"env": gym.make("Pendulum-v1")}, "do not go with an env object"),
        ("sac", {"learners": 1024, "buffer_size": 10**8}, "learners with their buffers need about"),
        ("sac", {"learners": 1, "ray": "local"}, "ray needs"),
    ],
)
def test_what_does_not_go_with_learners_is_refused(algo, options, message, tmp_path):
    with pytest.raises(CanterError, match=message):
        canter.train(algo, **{"env": "Pendulum-v1", "learners": 2} | options, log_folder=tmp_path)
    assert not list(tmp_path.iterdir())
