"""Runs that are told to stop. The processes and the signals are real."""

import functools
import itertools
import os
import pty
import signal

import psutil
import pytest
from faulty_runs import ENGINES, TD3, are_gone, load_all, states
from harness import child_environment, record_of, small_spec, start_python, train_in, training, wait_until

from canter.engine.burst import run_burst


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
    monkeypatch.setattr("canter.algos.jax.off_policy_schedule.run_burst", signal_twice)
    outcome = train_in(tmp_path, small_spec({"batch_size": 1}, engine="jax"))
    assert (outcome.record.status, load_all(outcome.run.path)["resume.zip"]) == ("interrupted", 81)


@pytest.mark.parametrize(("fault", "status", "step"), [("hang in native code", 143, 59), ("hang with the GIL", -9, 0)])
def test_a_second_signal_ends_an_env_that_hangs_in_native_code(fault, status, step, tmp_path, run, notes):
    kwargs = ["--env-kwargs", f"fault:{fault}", "at:60", f"notes:{notes}"]
    with training(tmp_path, *TD3, "--engine", "sb3", *kwargs, program="impatient", HANG=fault) as process:
        wait_until(lambda: "hanging" in states(notes), process)
        family = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        process.send_signal(signal.SIGUSR1)
        assert process.wait(120) in (status, status if status < 0 else 128 + signal.SIGUSR1)
        wait_until(lambda: are_gone(notes) and not psutil.wait_procs(family, 0)[1])
    assert load_all(run)["resume.zip"] == step
    assert record_of(run)["status"] == ("interrupted" if step else "running")


@pytest.fixture
def on_hang_up():
    """Sets what SIGHUP does, which a child inherits. Under nohup, pytest itself starts with it ignored."""
    usual = signal.getsignal(signal.SIGHUP)
    yield functools.partial(signal.signal, signal.SIGHUP)
    signal.signal(signal.SIGHUP, usual)


@pytest.mark.cold_start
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
