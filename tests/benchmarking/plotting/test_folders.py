"""`canter plot FOLDER`, on runs whose files the tests write, so that every mean is known."""

from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, python, small_spec
from PIL import Image

from canter.benchmarking.plotting import panels
from canter.benchmarking.plotting.averages import Trace, mean_of
from canter.benchmarking.plotting.runs import TRAINING, find_results, returns_of
from canter.runs.evaluations import Scores, write_evaluations
from canter.runs.folder import RunFolder
from canter.runs.record import Record


def write_run(seed, returns, status="finished", logs="logs", **fields):
    """A run that was evaluated every 100 steps, and whose loss is the negative of its return."""
    spec = small_spec(seed=seed, **fields)
    run, steps = RunFolder.create(Path(logs), spec.algo, spec.env), range(100, 100 * len(returns) + 1, 100)
    Record.start(spec, command="", status=status, step=100 * len(returns)).write(run.record)
    if returns:
        points = list(zip(steps, returns, strict=True))
        write_evaluations(run.evaluations, {step: Scores(returns=[value], lengths=[1]) for step, value in points})
        rows = "".join(f"{step},{-value}\n" for step, value in points)
        (run.path / "progress.csv").write_text(f"time/total_timesteps,train/loss\n{rows}")
    return run


@pytest.fixture
def plot(cli, monkeypatch):
    """Returns the values of the solid lines by each panel's title, the legend, and stderr."""
    figures, draw = [], panels.draw
    monkeypatch.setattr(panels, "draw", lambda *arguments: figures.append(draw(*arguments)) or figures[-1])

    def run(*words):
        status, out, err = cli("plot", *words)
        assert (status, out) == (0, "Wrote curves.png\n"), err
        lines = {
            axes.get_title(): [line.get_ydata().tolist() for line in axes.lines if line.get_alpha() is None]
            for axes in figures[-1].axes
        }
        return lines, [text.get_text() for text in figures[-1].legends[0].get_texts()], err

    return run


def test_only_runs_that_differ_in_their_seed_share_a_line(plot):
    write_run(0, [0, 10], hyperparams={"gamma": 0.9})
    write_run(1, [2, 30], hyperparams={"gamma": 0.9}, num_threads=2)
    write_run(0, [5, 5], hyperparams={"gamma": 0.5})
    single = write_run(2, [4, 20], hyperparams={"gamma": 0.9}, logs="elsewhere")
    write_run(0, [7, 8], env="toys:Pick-v0")
    lines, legend, err = plot("logs", single.path)
    algo = small_spec().algo
    assert (lines, err) == ({"Aim-v0": [[5, 5], [2, 20]], "Pick-v0": [[7, 8]]}, "")
    assert legend == [f"{algo} (gamma=0.5), 1 seed", f"{algo} (gamma=0.9), 3 seeds", f"{algo}, 1 seed"]
    assert plot("--metric", "train/*", "logs")[0] == {"Aim-v0": [[-5, -5], [-1, -20]], "Pick-v0": [[-7, -8]]}


def test_short_repeated_empty_and_damaged_runs(plot):
    write_run(0, [0, 10, 20])
    repeat, short = write_run(0, [99], "interrupted"), write_run(1, [2, 30], "failed")
    empty, damaged, unreadable = write_run(2, []), write_run(3, [99]), write_run(4, [99])
    damaged.evaluations.write_text("junk")
    unreadable.record.write_text("{")
    lines, legend, err = plot("logs")
    assert np.array_equal(lines["Aim-v0"], [[1, 20, np.nan]], equal_nan=True)  # the last step has only a faint line
    assert legend[0].endswith(", 2 seeds")
    assert f"{repeat.path} repeats the seed" in err
    assert f"{short.path} is not finished (failed), and counts only up to step 200." in err
    assert f"{empty.path} has nothing to plot" in err
    assert (f"Skipping a curve: {damaged.evaluations}" in err, f"Skipping a run: {unreadable.record}" in err) == (1, 1)


def test_a_seed_counts_only_between_its_own_values():
    def trace(steps, values):
        return Trace(np.array(steps, float), np.array(values, float))

    mean = mean_of([trace([0, 40, 100], [0, 4, 10]), trace([0, 20], [2, 4]), trace([0, 20, 40], [4, np.nan, 8])])
    assert mean.steps.tolist() == [0, 20, 40, 100]
    assert (mean.value.tolist(), mean.seeds.tolist()) == ([2, 3, 6, 10], [3, 2, 2, 1])
    assert np.array_equal([mean.low[1:], mean.high[1:]], [[2, 4, np.nan], [4, 8, np.nan]], equal_nan=True)
    ragged = mean_of([trace([1, 50, 97], [0, 0, 0]), trace([3, 100], [2, 2])])
    assert (ragged.steps.tolist(), ragged.value.tolist()) == ([3, 50, 97], [1, 1, 1])
    apart = mean_of([trace([90], [1]), trace([100], [5])])
    assert np.array_equal(apart.value, [1, np.nan, 5], equal_nan=True)


def test_episodes_that_end_together_all_count(cli):
    run = write_run(0, [], n_envs=2)
    for rank, score in enumerate([1, 5]):
        run.monitor(rank).write_text(f"#{{}}\nr,l,t\n{score},10,0.1\n{score + 1},10,0.2\n")
    trace = returns_of(*find_results([Path("logs")], []), with_terms=False, notes=[])[TRAINING]
    assert (trace.steps.tolist(), trace.values.tolist()) == ([20, 40], [3, 4])


def test_the_band_is_a_95_percent_interval_of_the_mean():
    values = np.random.default_rng(1).normal(size=400)
    mean = mean_of([Trace(np.zeros(1), np.array([value])) for value in values])
    assert mean.high[0] - mean.low[0] == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.05)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("empty", "there are no readable runs in empty."),
        ("logs empty", "there are no readable runs in empty."),
        ("logs missing", "missing is not a run: it does not exist."),
        ("unstarted", "there is nothing to plot"),
        ("unstarted --metric train/loss", "none of the runs has rows in a progress.csv"),
        ("logs --metric train/los", "Did you mean 'train/loss'?"),
        ("logs sb3.csv --metric train/loss", "sb3.csv is not a run, so it has no env or seed"),
        ("logs -o curves.txt", "should end in .png"),
    ],
)
def test_mistakes(words, message, cli):
    write_run(0, [1])
    write_run(0, [], logs="unstarted")
    Path("empty").mkdir()
    Path("sb3.csv").write_text("time/total_timesteps,train/loss\n1,1\n")
    status, _, err = cli("plot", *words.split())
    assert (status, message in err, err.count("\n"), Path("curves.png").exists()) == (2, True, 1, False)


@pytest.mark.slow
def test_a_benchmark_keeps_its_names(cli, plot, inline):
    suite = "{algos: [{name: $mine$, algo: a2c}], envs: ['toys:Aim-v0'], seeds: 2, n_timesteps: 20, episodes: 1}"
    Path("suite.yml").write_text(suite)
    assert cli("benchmark", "suite.yml", "--eval-episodes", 1, "--eval-freq", 10)[0] == 0
    assert plot("results")[1] == plot("results/runs")[1] == ["$mine$, 2 seeds"]


def test_neither_torch_nor_the_runs_own_code_is_imported(cli):
    Path("planted.py").write_text("raise SystemExit('it was imported')")
    run = write_run(0, [1, 2])
    run.record.write_text(run.record.read_text().replace("toys:", "planted:"))
    assert "planted:" in run.record.read_text()
    code = "import sys; from canter.cli import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    python("-c", code, "plot", "logs", ROOT / "tests/fixtures/format-1")
    assert Image.open("curves.png").width > 900
