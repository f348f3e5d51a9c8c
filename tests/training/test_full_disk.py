"""A replay buffer that does not fit the disk, and runs that go on without one."""

import contextlib
import errno
import json
import resource
import shutil

import numpy as np
import pytest
import toys
from harness import record_of, small_spec, train_in
from stable_baselines3 import TD3

import canter
from canter.common.files import writing
from canter.runs import checkpoint, resume_checkpoint
from canter.runs.checkpoint import read_checkpoint

WIDE = {"frame_stack": 400, "hyperparams": {"policy_kwargs": {"net_arch": [1]}}}  # its buffer outgrows its model
HER = {"algo": "dqn", "env": "toys:Bits-v0", "policy": None, "hyperparams": {"replay_buffer_class": "HerReplayBuffer"}}


@contextlib.contextmanager
def files_of_at_most(size):
    """As `ulimit -f` has it."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_training_goes_on_with_points_that_lack_the_buffer(tmp_path, capsys):
    with files_of_at_most(400_000):
        run = train_in(tmp_path, small_spec(**WIDE), resume_interval=0.05).run
    assert capsys.readouterr().err.count("saved without its replay buffer") == 1
    assert record_of(run.path)["status"] == "finished"
    assert [read_checkpoint(path).step for path in (run.final_model, run.best_model, run.resume_checkpoint)] == [
        100
    ] * 3
    assert [*run.path.glob("resume_buffer*"), *run.path.glob(".partial*")] == []


def test_a_buffer_that_was_asked_for_fails_the_command_and_nothing_else(tmp_path):
    with files_of_at_most(400_000), pytest.raises(canter.RunError, match=r"replay_buffer.pkl: File too large. All"):
        train_in(tmp_path, small_spec(save_replay_buffer=True, **WIDE))
    record = record_of(run := tmp_path / "td3/Aim-v0_1")
    assert (record["status"], record["test_score"] is None) == ("finished", False)
    assert read_checkpoint(run / "Aim-v0.zip").step == 100


def test_a_buffer_that_fits_only_once_takes_the_place_of_the_earlier_one(tmp_path, monkeypatch):
    run = train_in(tmp_path, small_spec()).run
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(
        resume_checkpoint.shutil,
        "disk_usage",
        lambda path: usage._replace(free=0) if [*path.glob("resume_b*")] else usage,
    )
    canter.resume(run.path, 120)
    assert read_checkpoint(run.resume_checkpoint).notes["resume"]["buffer"].startswith("resume_buffer_120_")


def test_on_a_full_disk_the_model_takes_the_place_of_the_buffer(tmp_path, monkeypatch):
    def write_bytes(path, content):
        with writing(path):
            if [*path.parent.glob("resume_buffer*")]:
                raise OSError(errno.ENOSPC, "No space left on device")
        path.write_bytes(content)

    run = train_in(tmp_path, small_spec()).run
    monkeypatch.setattr(checkpoint, "write_bytes", write_bytes)
    assert canter.resume(run.path, 120).status == "finished"
    assert [read_checkpoint(path).step for path in (run.final_model, run.resume_checkpoint)] == [120, 120]


@pytest.mark.parametrize("engine", ["sb3", "jax"])
def test_the_trained_policy_refills_a_lost_buffer_before_any_update(engine, tmp_path, capsys):
    def look(callback):
        model = callback.model
        updates[model.num_timesteps] = model._n_updates
        with getattr(model, "borrowing_torch", contextlib.nullcontext)():
            np.testing.assert_allclose(callback.locals["actions"], model.predict(model._last_obs)[0], atol=1e-4)

    run, updates = train_in(tmp_path, small_spec(engine=engine)).run, {}
    next(run.path.glob("resume_buffer*")).unlink()
    canter.resume(run.path, 120)  # which ends before the buffer is ready, and has no callback
    assert "once it holds 40 transitions" in capsys.readouterr().err
    assert read_checkpoint(run.resume_checkpoint).notes["resume"]["counters"]["_n_updates"] == 60
    assert TD3.load(run.final_model).gradient_steps == 1
    canter.resume(run.path, 150, callback=toys.Call(look))
    assert (updates[121], updates[140], updates[141], updates[150]) == (60, 60, 61, 70)


def test_her_waits_for_a_whole_episode(tmp_path):
    hasty = HER["hyperparams"] | {"batch_size": 2, "learning_starts": 0, "train_freq": 1}
    run = train_in(tmp_path, small_spec(**HER, n_timesteps=8)).run
    record = record_of(run.path)
    record["spec"]["hyperparams"] |= hasty
    run.record.write_text(json.dumps(record))
    next(run.path.glob("resume_buffer*")).unlink()
    assert canter.resume(run.path, 60).status == "finished"
    assert read_checkpoint(run.resume_checkpoint).notes["resume"]["counters"]["_n_updates"] > 0
