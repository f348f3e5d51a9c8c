"""`canter report` on a benchmark's folder, the folders of its methods, and its clock."""

import json
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from harness import read_csv
from hypothesis import given
from hypothesis import strategies as st

from canter.training.pools.compile_clock import ClockWithoutCompiling
from canter.training.pools.local_pool import LocalPool
from canter.training.pools.names import folder_name, quoted
from canter.training.pools.pool import StoppedError

SMALL = ["-n", 10, "--episodes", 2, "--eval-episodes", 1, "--eval-freq", 5]
METHODS = [
    {"name": "teacher", "policy": "random"},
    {"name": "pupil", "algo": "bc", "data_from": "teacher", "data_episodes": 3},
    {"name": "hasty", "algo": "a2c", "hyperparams": {"gamma": 0.5}},
    {"name": "patient", "algo": "a2c"},
]


def suite(methods, **more):
    Path("suite.yml").write_text(json.dumps({"algos": methods, "envs": "toys:Aim-v0", "seeds": 2} | more))
    return "suite.yml"


def reports(folder):
    return [Path(folder, name).read_text() for name in ("results.csv", "results.md", "report.html")]


def methods_in(folder):
    return [row["method"] for row in read_csv(f"{folder}/results.csv")]


def test_a_report_on_a_benchmark_is_the_benchmarks_and_leaves_that_one_alone(cli, inline, no_charts):
    assert cli("benchmark", suite(METHODS, targets={"toys:Aim-v0": -1e6}), *SMALL)[0] == 0
    good = reports("results")
    assert cli("report", "results")[0] == 0
    assert reports("results") == reports("results/report") == good

    status, _, err = cli("report", "results", "--episodes", 1)
    assert (status, "teacher on Aim-v0 has no run to score" in err, reports("results")) == (0, True, good)

    Path("results/benchmark.json").unlink()  # as in the folder of an earlier Canter
    assert cli("report", "results", "--episodes", 2)[0] == 0
    assert (methods_in("results/report"), reports("results")) == (sorted(["hasty", "patient", "pupil"] * 2), good)


def test_a_report_has_the_methods_of_every_command_with_their_latest_settings(cli, inline, no_charts):
    for words in (["a2c", "--seeds", 2], ["ars", "--seeds", 1], ["a2c", "--seeds", 1, "-params", "gamma:0.5"]):
        assert cli("benchmark", "--envs", "toys:Aim-v0", *SMALL, "--algos", *words)[0] == 0
    assert "Left out: 2 runs of earlier settings" in cli("report", "results")[2]
    assert methods_in("results/report") == ["a2c", "ars"]
    assert cli("report", "results/runs", "-o", "all", "--episodes", 1)[0] == 0
    assert len(set(methods_in("all"))) == 3


def test_a_command_that_is_stopped_early_leaves_the_earlier_cells_to_report(cli, inline, no_charts, monkeypatch):
    words = "benchmark", suite([METHODS[0], "a2c"], seeds=1), *SMALL
    cli(*words)
    with monkeypatch.context() as patch:
        patch.setattr(LocalPool, "_attempt", lambda pool, *_: pool.stopping.set() or StoppedError())
        patch.setattr("canter.cli.report.finish", lambda *_: 130)
        cli(*words)
    assert cli("report", ".", "-o", "above", "--episodes", 2)[0] == 0
    assert methods_in("above") == ["teacher", "a2c"]


def test_any_name_of_a_method_works_and_is_found_again(cli, inline):
    names = ["Я" * 54, "Я" * 300, "../a/b", "..", "Big", "big", "nul"]
    words = "benchmark", suite([{"algo": "a2c", "name": name} for name in names], seeds=1), *SMALL
    assert cli(*words)[0] == 0
    rows = read_csv("results/results.csv")
    assert len({path.name.casefold() for path in Path("results/runs").iterdir()}) == len(names)
    suite([{"algo": "a2c", "name": name} for name in reversed(names)], seeds=1)
    assert (cli(*words)[0], read_csv("results/results.csv")) == (0, rows[::-1])
    assert (cli("report", "results/runs", "-o", "again")[0], methods_in("again")) == (0, sorted(names))


@given(st.lists(st.text(min_size=1, max_size=150) | st.sampled_from(["a", "A", "con", "a.", "a "]), unique=True))
def test_folder_names_fit_any_file_system_and_stay_as_they_are(names):
    folders = []
    for name in names:
        folders.append(folder_name(name, quoted(name), folders))
    assert len({folder.casefold() for folder in folders}) == len(names)
    assert all(len(folder.encode()) <= 100 and folder[-1] not in ". " and "/" not in folder for folder in folders)
    assert [folder_name(name, quoted(name), folders) for name in names] == folders


def test_a_long_folder_that_exists_is_kept():
    usual = quoted("Я" * 40)
    assert folder_name("Я" * 40, usual, [usual]) == usual


def test_the_clock_stands_still_while_jax_compiles_and_counts_nested_work_once(monkeypatch):
    now = [0.0]
    for name in ("time", "monotonic"):
        monkeypatch.setattr(time, name, lambda: now[0])

    def taking(seconds, function):
        def traced(x):
            now[0] += seconds
            return function(x)

        return jax.jit(traced)

    with (clock := ClockWithoutCompiling()).listening():
        now[0] += 1
        taking(20, taking(10, lambda x: x + 1))(np.ones(3))
        now[0] += 2
    assert (now[0], clock()) == (33, 3)


def test_a_runs_seconds_are_on_that_clock(cli, inline, no_charts, monkeypatch):
    monkeypatch.setattr(ClockWithoutCompiling, "__call__", lambda clock: 7.0)
    cli("benchmark", suite(["a2c"], seeds=1, targets={"toys:Aim-v0": -1e6}), *SMALL, "-n", 500)
    (row,) = read_csv("results/results.csv")
    assert (row["seconds"], row["seconds_to_target"]) == ("0.0", "0.0")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--seeds", "1e9"], "at most 1,000"),
        (["--seeds", 1000, "--envs", *"abcdefghijk"], "11,000 runs"),
        (["--episodes", "1e12"], "episodes: input should be less than or equal to 1000000"),
        (["--n-jobs", "1e9"], "--n-jobs should be from 1 to 4,096"),
        (["--n-jobs", 900, "--seeds", 900], "workers at the most"),
        (["--eval-episodes", 0], "eval_episodes cannot be 0"),
    ],
)
def test_what_cannot_be_done_is_refused_at_once(words, message, cli, monkeypatch):
    monkeypatch.setattr("canter.training.pools.jobs.usable_memory", lambda: 2**33)
    status, _, err = cli("benchmark", suite(["a2c"], targets={"toys:Aim-v0": 0}), *words)
    assert (status, message in err, Path("results/runs").exists()) == (2, True, False)
