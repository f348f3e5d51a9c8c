"""Studies on real worker processes, some of which are killed."""

import contextlib
import os
import signal

import faults
import psutil
import pytest
from harness import SMALL_FLAGS, is_alive, record_of, training, wait_until

from canter.training.pools import local_pool
from canter.tuning.study import find_study

STUDY = ["-optimize", "--algo", "a2c", "--env", "faults:Faulty-v0", "--space", "space.yml", "-n", "40", "--seed", "1"]
STUDY += ["--eval-episodes", "1", "--n-evaluations", "1", "--n-finalists", "0", "--no-optim-plots"]


@pytest.fixture(autouse=True)
def space(tmp_path):
    (tmp_path / "space.yml").write_text("learning_rate: {low: 1e-4, high: 1e-2}")


def trials(folder):
    return find_study(folder / "logs", None, None, None, None).optuna.trials


@pytest.mark.parametrize("storage", ["sqlite:///new.db", pytest.param("new.log", marks=pytest.mark.slow)])
def test_four_commands_with_one_seed_start_at_once_and_try_different_values(storage, tmp_path):
    words = [*STUDY, "--storage", storage, "--study-name", "shared", "--n-trials", "2"]
    with contextlib.ExitStack() as cleanup:
        processes = [cleanup.enter_context(training(tmp_path, *words)) for _ in range(4)]
        outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * 4, outputs
    with contextlib.chdir(tmp_path):
        assert len({trial.params["learning_rate"] for trial in trials(tmp_path)}) == 8
        assert [trial.number for trial in trials(tmp_path) if trial.user_attrs["values"] == {}] == [0]


def test_a_killed_worker_and_a_killed_command_lose_no_trial(tmp_path, cli):
    (armed := tmp_path / "armed").touch()
    (notes := tmp_path / "notes").mkdir()
    words = [*STUDY, "--max-total-trials", "3", "--env-kwargs", "fault:hang", f"only_if:{armed}", f"notes:{notes}"]

    def hanging():
        return [int(path.name.split("-")[0]) for path in notes.iterdir() if path.read_text() == "hanging"]

    with training(tmp_path, *words) as process:
        wait_until(hanging, process)
        os.kill(hanging()[0], signal.SIGKILL)
        wait_until(lambda: len(hanging()) == 2, process)  # a new worker has the same trial
        process.kill()
        process.wait()
        workers = [each for each in psutil.process_iter() if each.pid in hanging()]
        wait_until(lambda: not any(map(is_alive, workers)))
    assert [trial.state.name for trial in trials(tmp_path)] == ["RUNNING"]
    armed.unlink()
    assert cli("train", *words)[0] == 0
    assert [trial.state.name for trial in trials(tmp_path)] == ["COMPLETE"] * 3


def test_ctrl_c_gives_the_trials_back(tmp_path):
    (notes := tmp_path / "notes").mkdir()
    with training(tmp_path, *STUDY, "-n", "1e9", "--n-jobs", "2", "--env-kwargs", f"notes:{notes}") as process:
        wait_until(lambda: [path.read_text() for path in notes.iterdir()].count("open") == 4, process)
        os.killpg(process.pid, signal.SIGINT)
        out = process.communicate()[0]
    assert (process.returncode, out.endswith("Interrupted. Repeat the command to go on.\n")) == (130, True)
    assert [trial.state.name for trial in trials(tmp_path)] == ["WAITING"] * 2
    assert {path.read_text() for path in notes.iterdir()} == {"closed"}


@pytest.mark.cold_start
def test_a_trial_from_a_reused_worker_repeats_on_the_engine(tmp_path, cli):
    assert cli("train", *STUDY, "--algo", "td3", "--engine", "jax", "-n", 80, "--n-trials", 3, *SMALL_FLAGS)[0] == 0
    cli("train", "--trial-id", 2)
    record = record_of("logs/td3/Faulty-v0_1")
    assert (record["engine"], record["test_score"]) == ("jax", trials(tmp_path)[2].value)


def test_a_worker_lives_on_until_it_has_grown_too_much():
    with contextlib.closing(local_pool.LocalPool(1)) as pool:
        pids = [pool.call(job) for job in (faults.tell_pid, faults.tell_pid, faults.leak, faults.tell_pid)]
    assert pids[0] == pids[1] == pids[2] != pids[3]


@pytest.mark.slow
def test_open_files_stay_flat_over_fifty_trials(tmp_path):
    """Memory is measured by utils/footprint.py."""
    counts = []
    with training(tmp_path, *STUDY, "--n-trials", "52", "-n", "500", "-tb", "tb") as process:
        for line in process.stdout:
            if line.startswith("Trial") and len(counts) < 50:
                family = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
                counts.append(sum(each.num_fds() for each in family))
    assert len(counts) == 50
    assert min(counts[-10:]) <= max(counts[:10])
