import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import read_csv

from canter.benchmarking.analysis import Analysis
from canter.benchmarking.ledger import Ledger
from canter.benchmarking.results import Comparison, Result
from canter.benchmarking.scoring import Score
from canter.benchmarking.tables import to_the_target
from canter.common.errors import CanterError
from canter.common.machine import processor_name

SMALL = ["-n", 20, "--episodes", 3, "--eval-episodes", 1, "--eval-freq", 10, "--ledger", "kept/runs.jsonl"]


def result(seed=0, scores=(1, 5, 3), **fields):
    curve = np.array([[100, 200, 300], [10 + seed, 20 + seed, 30 + seed], scores], float)
    known = {"status": "finished", "score": Score(returns=[3]), "kept_curve": curve, "method": "m", "task": "E"}
    known |= fields
    return Result("a2c", "E", seed, {}, {}, None, final=known["score"], **known)


def test_runs_in_a_ledger_are_reported_alike_and_never_trained_again(cli, inline, no_charts, tmp_path):
    methods = ["a2c", {"algo": "a2c", "name": "wild", "hyperparams": {"learning_rate": 1e30}}, {"policy": "random"}]
    suite = {"algos": methods, "envs": "toys:Aim-v0", "targets": {"toys:Aim-v0": -1e6}}
    (tmp_path / "suite.yml").write_text(json.dumps(suite))
    assert cli("benchmark", "suite.yml", "--seeds", 1, *SMALL)[0] == 1
    rows, tables = read_csv("results/results.csv"), Path("results/results.md").read_text()
    assert [(row["status"], row["steps_to_target"]) for row in rows] == [
        ("finished", "10"),
        ("diverged", ""),
        ("finished", ""),
    ]
    assert rows[0]["processor"] == processor_name() != ""
    cli("benchmark", "suite.yml", "--seeds", 1, *SMALL)
    assert (read_csv("results/results.csv"), bool(rows[0]["run"])) == (rows, True)  # while its runs are there
    shutil.rmtree("results")

    assert cli("benchmark", "suite.yml", "--seeds", 1, *SMALL)[0] == 1
    assert read_csv("results/results.csv") == [row | {"run": ""} for row in rows]
    assert (Path("results/results.md").read_text(), Path("results/runs").exists()) == (tables, False)

    cli("benchmark", "suite.yml", "--algos", "a2c", "--seeds", 2, *SMALL)
    assert [bool(row["run"]) for row in read_csv("results/results.csv")] == [False, True]
    cli("benchmark", "suite.yml", "--algos", "a2c", "--seeds", 1, *SMALL, "-params", "gamma:0.5")
    assert read_csv("results/results.csv")[0]["run"]
    assert len(Path("kept/runs.jsonl").read_text().splitlines()) == 5


@pytest.mark.parametrize(
    "saved", [str.strip, lambda text: "\ufeff" + text, lambda text: f"\n{text}\n".replace("\n", "\r\n")]
)
def test_a_ledger_that_an_editor_saved_is_read_and_added_to(saved, tmp_path):
    path, comparison = tmp_path / "runs.jsonl", Comparison([], 1)
    Ledger(path).add(result(0), comparison)
    path.write_bytes(saved(path.read_text()).encode())
    Ledger(path).add(result(1), comparison)
    Ledger(path).add(result(1, score=Score(returns=[99])), comparison)
    Ledger(path).add(result(2, status="failed", score=None), comparison)
    asked = [result(seed, score=None) for seed in range(3)]
    assert [Ledger(path).recall(each, comparison) and each.score.mean for each in asked] == [3, 3, False]
    assert not Ledger(path).recall(result(0), Comparison([], 2))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("<<<<<<< HEAD", "line 2: it is not a run's result"),
        ("[1]", "line 2: it is not a run's result"),
        ('{"format_version": 1}', "line 2: method: field required"),
        ('{"format_version": 5}', "Upgrade Canter"),
    ],
)
def test_a_bad_line_is_named(line, message, tmp_path):
    (path := tmp_path / "runs.jsonl").write_text(f"\n{line}\n")
    with pytest.raises(CanterError, match=message):
        Ledger(path)


@pytest.mark.parametrize(
    ("measure", "curves", "expected"),
    [
        ("return", [(1, 5, 3), (4, 0, 0), (0, 0, 0)], ["2 of 3", "200", "20"]),
        ("return", [(1, 5, 3), (0, 0, 0), (0, 0, 0)], ["1 of 3", "never", "never"]),
        ("steps", [(9, 5, 3)], ["1 of 1", "300", "30"]),
    ],
)
def test_the_way_to_a_target_counts_the_seeds_that_never_arrive(measure, curves, expected):
    results = [result(seed, scores, target=4) for seed, scores in enumerate(curves)]
    (row,) = to_the_target(Analysis(Comparison(results, 1, measure))).rows
    assert row[3:] == expected
