"""Runs that are signalled, killed, starved of disk or fed NaN. Processes and signals are real."""

import contextlib
import functools
import itertools
import json
import multiprocessing
import os
import pty
import random
import signal
import time

import numpy as np
import psutil
import pytest
from harness import SMALL_FLAGS, child_environment, record_of, small_spec, start_python, train_in, training, wait_until

import canter
from canter.engine.burst import run_burst
from canter.runs.checkpoint import read_checkpoint

TD3 = ["--algo", "td3", "--env", "faults:Faulty-v0", "--seed", "0", "--eval-episodes", "1", *SMALL_FLAGS]
ENGINES = ["sb3", "jax"]


@pytest.fixture
def run(tmp_path):
    return tmp_path / "logs/td3/Faulty-v0_1"


@pytest.fixture
def notes(tmp_path):
    """The folder in which each env says whether it is open."""
    (tmp_path / "notes").mkdir()
    return tmp_path / "notes"


def states(notes):
    return sorted(path.read_text() for path in notes.iterdir())


def are_gone(notes):
    pids = {int(path.name.partition("-")[0]) for path in notes.iterdir()}
    return all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.process_iter() if each.pid in pids)


def load_all(run):
    checkpoints = [read_checkpoint(path) for path in run.glob("*.zip")]
    assert all(weight.isfinite().all() for each in checkpoints for weight in each.weights.values())
    return {each.path.name: each.step for each in checkpoints}


@pytest.mark.parametrize("engine", ENGINES)
def test_each_signal_saves_a_resume_checkpoint(engine, tmp_path, run, cli):
    words, step = [*TD3, "--engine", engine, "--resume-interval", "0.2"], 50
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        with training(tmp_path, *words) as process:
            wait_until(lambda after=step: record_of(run).get("step", 0) > after, process)
            process.send_signal(number)
            process.send_signal(number)  # as a scheduler or a wrapping shell may
            out = process.communicate()[0]
        record, words = record_of(run), ["--resume"]
        assert (process.returncode, record["status"]) == (128 + number, "interrupted")
        assert out.endswith("train --resume logs/td3/Faulty-v0_1\n")
        step = record["step"]
        assert load_all(run)["resume.zip"] == step
    assert cli("train", "--resume", "-n", step + 20)[0] == 0
    assert (record_of(run)["status"], record_of(run)["engine"]) == ("finished", engine)


@pytest.mark.parametrize(
    ("words", "step"),
    [
        ("--env-kwargs fault:hang at:60", 59),
        ("--eval-freq 50 --eval-env-kwargs fault:hang at:5", 50),
        ("-n 50 --eval-env-kwargs fault:hang at:5", 50),
    ],
    ids=["in training", "in an evaluation", "in the last evaluation"],
)
def test_a_signal_gets_through_to_an_env_that_hangs(words, step, tmp_path, run, notes):
    with training(tmp_path, *TD3, "--engine", "sb3", "--env-kwargs", f"notes:{notes}", *words.split()) as process:
        wait_until(lambda: "hanging" in states(notes), process)
        process.terminate()
        assert process.wait(60) == 143
    assert (load_all(run)["resume.zip"], states(notes)) == (step, ["closed"] * 2)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_signal_cuts_a_long_run_of_updates_short(engine, tmp_path):
    endless = {"train_freq": 50, "gradient_steps": 10**9}
    outcome = train_in(tmp_path, small_spec(endless, engine=engine, callback={"faults.SignalAt": {"steps": [50]}}))
    assert (outcome.record.status, outcome.record.resume_step, outcome.signal) == ("interrupted", 50, signal.SIGTERM)


def test_a_signal_waits_while_the_engine_has_given_its_weights_away(tmp_path, monkeypatch):
    """The burst is one that starts before its env step, where an overdue signal would otherwise raise at once."""

    def signal_twice(*arguments):
        result = run_burst(*arguments)
        if next(bursts) == 40:
            signal.raise_signal(signal.SIGTERM)
            signal.raise_signal(signal.SIGTERM)
        return result

    bursts = itertools.count()
    monkeypatch.setattr("canter.training.signals.SECONDS_OF_GRACE", 0)
    monkeypatch.setattr("canter.training.signals.StopRequest._insist", lambda *_: None)
    monkeypatch.setattr("canter.algos.jax.off_policy.run_burst", signal_twice)
    outcome = train_in(tmp_path, small_spec({"batch_size": 1}, engine="jax"))
    assert (outcome.record.status, load_all(outcome.run.path)["resume.zip"]) == ("interrupted", 81)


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
                point = read_checkpoint(run / "resume.zip")
                assert len(np.load(run / point.notes["resume"]["buffer"])["arrays/rewards"]) == point.step + 1
                step = point.step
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


@pytest.mark.parametrize(
    ("engine", "fault", "shown"),
    [("sb3", "raise", "RuntimeError: the gearbox jammed"), ("jax", "die", "died, killed by SIGKILL")],
)
def test_a_worker_that_fails_is_reported_and_all_is_cleaned_up(engine, fault, shown, tmp_path, run, notes, cli):
    (armed := tmp_path / "armed").touch()
    kwargs = ["--env-kwargs", f"fault:{fault}", f"notes:{notes}", f"only_if:{armed}"]
    status, _, err = cli("train", *TD3, "n_envs:2", "--engine", engine, "--vec-env", "subproc", "-n", "150", *kwargs)
    assert (status, record_of(run)["status"], load_all(run)) == (1, "failed", {"resume.zip": 58})
    assert "env worker 0" in err
    assert shown in err
    assert states(notes) == (["closed"] * 3 if fault == "raise" else ["closed", "open", "open"])
    assert multiprocessing.active_children() == []
    armed.unlink()
    assert "Finished after 150 steps" in cli("train", "--resume")[1]


@pytest.mark.parametrize("whole_job", [True, False], ids=["SIGTERM to the whole job", "SIGKILL to the main process"])
def test_no_worker_outlives_its_run(whole_job, tmp_path, run, notes):
    words = [*TD3, "--engine", "sb3", "--vec-env", "subproc", "--env-kwargs", f"notes:{notes}", "--save-freq", "50"]
    with training(tmp_path, *words) as process:
        wait_until((run / "rl_model_50_steps.zip").exists, process)
        os.killpg(process.pid, signal.SIGTERM) if whole_job else process.kill()
        assert process.wait(60) == (143 if whole_job else -9)
        wait_until(lambda: are_gone(notes))
    assert states(notes) == ["closed", "closed" if whole_job else "open"]


@pytest.mark.parametrize(("fault", "status", "step"), [("hang in native code", 143, 59), ("hang with the GIL", -9, 0)])
def test_a_second_signal_ends_an_env_that_hangs_in_native_code(fault, status, step, tmp_path, run, notes):
    kwargs = ["--env-kwargs", f"fault:{fault}", "at:60", f"notes:{notes}"]
    with training(tmp_path, *TD3, "--engine", "sb3", *kwargs) as process:
        wait_until(lambda: "hanging" in states(notes), process)
        family = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        process.send_signal(signal.SIGUSR1)
        assert process.wait(120) in (status, status if status < 0 else 128 + signal.SIGUSR1)
        wait_until(lambda: are_gone(notes) and not psutil.wait_procs(family, 0)[1])
    assert load_all(run)["resume.zip"] == step
    assert record_of(run)["status"] == ("interrupted" if step else "running")


def test_a_worker_that_hangs_with_the_gil_does_not_outlive_a_killed_run(tmp_path, notes):
    kwargs = ["--env-kwargs", "fault:hang with the GIL", f"notes:{notes}"]
    with training(tmp_path, *TD3, "--engine", "sb3", "--vec-env", "subproc", *kwargs) as process:
        wait_until(lambda: "hanging" in states(notes), process)
        process.kill()
        wait_until(lambda: are_gone(notes))


@pytest.fixture
def on_hang_up():
    """Sets what SIGHUP does, which a child inherits. Under nohup, pytest itself starts with it ignored."""
    usual = signal.getsignal(signal.SIGHUP)
    yield functools.partial(signal.signal, signal.SIGHUP)
    signal.signal(signal.SIGHUP, usual)


def test_closing_the_terminal_saves_the_run(tmp_path, run, on_hang_up):
    on_hang_up(signal.SIG_DFL)
    ours, theirs = pty.openpty()
    command = ["-m", "canter", "train", *TD3, "--engine", "sb3", "--resume-interval", "0.2"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with start_python(*command, cwd=tmp_path, env=child_environment(TERM="xterm"), **streams) as process:
        try:
            os.close(theirs)
            wait_until(lambda: record_of(run).get("step", 0) > 50 or process.poll() is not None)
            os.close(ours)  # from here on, printing fails
            step = record_of(run)["step"]
            wait_until(lambda: record_of(run)["step"] > step + 300 or process.poll() is not None)
            process.send_signal(signal.SIGHUP)
            assert process.wait(120) == 129
        finally:
            process.kill()
    assert (record_of(run)["status"], load_all(run)["resume.zip"]) == ("interrupted", record_of(run)["step"])


def test_under_nohup_a_hang_up_is_ignored(tmp_path, on_hang_up):
    on_hang_up(signal.SIG_IGN)
    outcome = train_in(tmp_path, small_spec(callback={"faults.SignalAt": {"steps": [50], "name": "SIGHUP"}}))
    assert (outcome.record.status, outcome.signal) == ("finished", None)


@pytest.mark.parametrize("fault", ["refuse", "bad distribution"])
def test_no_error_of_an_env_passes_for_divergence(fault, tmp_path, run):
    with pytest.raises(ValueError, match="to satisfy the constraint"):
        train_in(tmp_path / "logs", small_spec(env="faults:Faulty-v0", env_kwargs={"fault": fault}))
    assert (load_all(run), record_of(run)["diverged"]) == ({"resume.zip": 29}, False)


@pytest.mark.parametrize(
    ("words", "step"),
    [
        ("--env-kwargs;fault:exit", 29),
        ("--eval-env-kwargs;fault:exit;at:3", 60),
        ("-params;callback:{faults.ExitIn: {method: _on_rollout_end}}", 50),
        ("-params;callback:{faults.ExitIn: {method: _on_training_end}}", 60),
    ],
)
def test_sys_exit_saves_and_is_no_success(words, step, run, cli):
    status, _, err = cli("train", *TD3, "--engine", "sb3", "-n", 60, *words.split(";"))
    assert (status, record_of(run)["status"], load_all(run)["resume.zip"]) == (1, "failed", step)
    assert "error: sys.exit(0) was called in " in err
    assert "faults.py, line" in record_of(run)["error"]


def test_a_worker_of_ars_that_raises_is_reported(tmp_path):
    spec = small_spec(algo="ars", env="faults:Faulty-v0", n_envs=2, env_kwargs={"fault": "raise"}, n_timesteps=500)
    with pytest.raises(canter.RunError, match="the gearbox jammed"):
        train_in(tmp_path, spec)
    assert multiprocessing.active_children() == []


def test_an_envs_own_error_is_raised_as_it_is_with_the_way_to_resume(tmp_path, run, notes):
    spec = small_spec(env="faults:Faulty-v0", n_envs=2, env_kwargs={"fault": "raise", "notes": str(notes)})
    with pytest.raises(RuntimeError, match=r"gearbox jammed\nThe resume checkpoint is at step 58: .* --resume"):
        train_in(tmp_path / "logs", spec)
    assert (record_of(run)["error"], states(notes)) == ("the gearbox jammed", ["closed"] * 3)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--env-kwargs;fault:nan observation;at:55", "at step 55, the observation of env 0 holds NaN at index [1]."),
        ("--env-kwargs;fault:nan observation;at:50", "at step 50, the last observation of env 0"),
        ("--env-kwargs;fault:infinite reward;at:55", "at step 55, the reward of env 0 is infinity."),
        ("--eval-env-kwargs;fault:infinite reward;at:13", "in the evaluation at step 40: at step 3 of the episode"),
        ("-params;callback:{faults.Poison: {step: 55}}", "at step 55, NaN is in the weights ("),
        ("-params;learning_rate:1e30", "is in the weights ("),
    ],
)
def test_nan_and_infinity_fail_the_run_and_are_never_saved(engine, words, message, run, cli):
    flags = ["normalize:true", "--engine", engine, "-n", "100", "--eval-freq", "20", "--save-freq", "1"]
    status, _, err = cli("train", *TD3, *flags, *words.split(";"))
    assert (status, record_of(run)["status"]) == (1, "failed")
    assert message in err
    assert "Faulty-v0.zip" not in load_all(run)
    assert canter.load(run).act(np.ones(2)) in canter.load(run).action_space


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("algo", ["ppo", "sac", "dqn"])
def test_other_algorithms_notice_nan_in_their_weights(algo, engine, tmp_path):
    env = "toys:Pick-v0" if algo == "dqn" else "toys:Aim-v0"
    with pytest.raises(canter.RunError, match=r"at step (55|56|64), NaN is in the weights"):
        train_in(tmp_path, small_spec(algo=algo, env=env, engine=engine, callback={"faults.Poison": {"step": 55}}))
    assert load_all(next(tmp_path.glob("*/*"))) == {"resume.zip": 0}


@pytest.mark.slow
def test_twenty_runs_started_at_once_keep_twenty_models(tmp_path):
    with contextlib.ExitStack() as cleanup:
        processes = [cleanup.enter_context(training(tmp_path, *TD3, "-n", "50", "--seed", seed)) for seed in range(20)]
        assert [process.wait() for process in processes] == [0] * 20
    assert {read_checkpoint(path).spec.seed for path in tmp_path.glob("logs/td3/*/best_model.zip")} == set(range(20))
