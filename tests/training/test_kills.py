"""Runs that are killed or cannot write. Their files stay whole, and their workers end with them."""

import contextlib
import json
import os
import random
import signal
import time

import numpy as np
import pytest
from faulty_runs import ENGINES, TD3, are_gone, load_all, states
from harness import record_of, training, wait_until

from canter.runs.checkpoint import read_checkpoint


@pytest.mark.parametrize(
    ("engine", "kills"),
    [("sb3", 3), ("jax", 2), *(pytest.param(engine, 25, marks=pytest.mark.slow) for engine in ENGINES)],
)
def test_a_kill_at_any_moment_leaves_every_file_whole(engine, kills, tmp_path, run, cli):
    """It saves nearly all the time. Freezing it shows what a kill would leave, at many more moments."""
    words, rng, step = [*TD3, "--engine", engine, "--eval-freq", "3", "--resume-interval", "1e-6"], random.Random(0), 45
    for _ in range(kills):
        with training(tmp_path, *words) as process:
            wait_until(lambda after=step: record_of(run).get("resume_step", 0) > after, process)
            assert json.loads(cli("runs", "--json")[1])[0]["status"] == "running"
            for _ in range(25):
                process.send_signal(signal.SIGCONT)
                time.sleep(rng.uniform(0, 0.02))
                process.send_signal(signal.SIGSTOP)
                os.waitpid(process.pid, os.WUNTRACED)
                assert load_all(run)["resume.zip"] >= step
                saved = read_checkpoint(run / "resume.zip")
                assert len(np.load(run / saved.notes["resume"]["buffer"])["arrays/rewards"]) == saved.step + 1
                step = saved.step
        assert json.loads(cli("runs", "--json")[1])[0]["status"] == "dead"
        words = ["--resume"]
    assert cli("train", "--resume", "-n", step + 10)[0] == 0
    evaluations = np.load(run / "evaluations.npz")
    assert evaluations["results"].max() == record_of(run)["best_score"]
    assert (np.diff(evaluations["timesteps"]) > 0).all()
    assert (len(list(run.glob("resume_buffer*"))), list(run.glob(".partial*"))) == (1, [])


def test_a_run_that_is_killed_at_once_resumes_from_its_start_and_never_twice(tmp_path, run, cli):
    with training(tmp_path, *TD3, "--engine", "sb3") as process:
        wait_until((run / "run.json").exists, process)
        assert "is being trained by another process" in cli("train", "--resume", run)[2]
        assert "no unfinished run" in cli("train", "--resume")[2]
    assert "at step 0 of 50" in cli("train", "--resume", "-n", "50")[1]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_write_that_fails_loses_nothing(engine, tmp_path, run, cli):
    cli("train", *TD3, "--engine", engine, "-n", "100")
    saved = {path: path.read_bytes() for path in (*run.glob("*.zip"), *run.glob("*.npz"))}

    with training(tmp_path, "--resume", run, "-n", "150", ulimit="-f 12") as process:
        out = process.communicate()[0]
    assert (process.returncode, record_of(run)["status"]) == (1, "failed")
    assert f"error: cannot write {run}/Faulty-v0.zip: File too large.\nThe resume checkpoint is at step 100: " in out
    assert saved == {path: path.read_bytes() for path in saved}
    assert "at step 100 of 150" in cli("train", "--resume")[1]


@pytest.mark.parametrize("whole_job", [True, False], ids=["SIGTERM to the whole job", "SIGKILL to the main process"])
def test_no_worker_outlives_its_run(whole_job, tmp_path, run, notes):
    words = [*TD3, "--engine", "sb3", "--vec-env", "subproc", "--env-kwargs", f"notes:{notes}", "--save-freq", "50"]
    with training(tmp_path, *words) as process:
        wait_until((run / "rl_model_50_steps.zip").exists, process)
        os.killpg(process.pid, signal.SIGTERM) if whole_job else process.kill()
        assert process.wait(60) == (143 if whole_job else -9)
        wait_until(lambda: are_gone(notes))
    assert states(notes) == ["closed", "closed" if whole_job else "open"]


def test_a_worker_that_hangs_with_the_gil_does_not_outlive_a_killed_run(tmp_path, notes):
    fault = "hang with the GIL"
    words = [*TD3, "--engine", "sb3", "--vec-env", "subproc", "--env-kwargs", f"fault:{fault}", f"notes:{notes}"]
    with training(tmp_path, *words, program="impatient", HANG=fault) as process:
        wait_until(lambda: "hanging" in states(notes), process)
        process.kill()
        wait_until(lambda: are_gone(notes))


@pytest.mark.slow
def test_twenty_runs_started_at_once_keep_twenty_models(tmp_path):
    with contextlib.ExitStack() as cleanup:
        processes = [cleanup.enter_context(training(tmp_path, *TD3, "-n", "50", "--seed", seed)) for seed in range(20)]
        assert [process.wait() for process in processes] == [0] * 20
    assert {read_checkpoint(path).spec.seed for path in tmp_path.glob("logs/td3/*/best_model.zip")} == set(range(20))
