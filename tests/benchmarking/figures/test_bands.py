import shutil

import numpy as np
import pytest
from harness import ROOT
from made_up_runs import drawing_of, run

from canter.benchmarking import curves, statistics
from canter.benchmarking.figures.bands import Seeds, averaged
from canter.benchmarking.scoring import Score
from canter.runs.evaluations import Scores, write_evaluations
from canter.runs.folder import RunFolder


def band_of(*runs, worst=0.0, measure="return", most=200):
    return Seeds(runs, measure, worst, None).band("mean", most)


def column(drawing, name, method="ppo"):
    return [point.get(name) for point in drawing.points if point["method"] == method]


@pytest.mark.parametrize(("average", "statistic"), [("mean", statistics.mean), ("iqm", statistics.interquartile_mean)])
def test_a_band_is_the_estimate_that_the_tables_would_give_at_each_step(average, statistic, monkeypatch):
    monkeypatch.setattr(statistics, "RESAMPLES", 50_000)  # the two draw different ones
    scores = np.random.default_rng(1).exponential(size=(3, 14))
    band = averaged(np.arange(3), scores, np.zeros(3), average)
    expected = statistics.estimate(statistic, [scores])
    assert band.value == pytest.approx(expected.value)
    noise = 0.02 * (expected.high - expected.low)
    assert (abs(band.low - expected.low) < noise).all()
    assert (abs(band.high - expected.high) < noise).all()


def test_seeds_with_different_steps_are_interpolated_and_never_extrapolated():
    band = band_of(run([0, 10, 20], [100, 200, 300]), run([30, 50], [150, 350]))
    assert band.x.tolist() == [150, 200, 300]
    assert band.value.tolist() == [(5 + 30) / 2, (10 + 35) / 2, (20 + 45) / 2]
    assert band_of(run([1], [100]), run([1], [128])) is None


def test_a_failed_run_keeps_its_evaluations_and_then_counts_as_the_worst_score():
    band = band_of(run([10, 20, 30]), run([12], status="diverged"), run([], status="failed"), worst=2)
    assert band.value.tolist() == [(10 + 12 + 2) / 3, (20 + 2 + 2) / 3, (30 + 2 + 2) / 3]
    assert (band.seeds, band.failed.tolist()) == (3, [1, 2, 2])


@pytest.mark.parametrize(("measure", "sign"), [("return", 1), ("steps", -1)])
def test_a_failed_run_never_improves_the_average(measure, sign):
    band = band_of(run([sign * -50, sign * 30]), run([], status="failed"), worst=0, measure=measure)
    assert band.value.tolist() == [sign * -50, sign * 15]


def test_an_evaluation_that_is_not_a_number_counts_as_the_worst_score():
    band = band_of(run([10, np.nan, np.inf, 40]), run([10, 20, 30, 40]))
    assert (band.value.tolist(), band.failed.tolist()) == ([10, 10, 15, 40], [0, 1, 1, 0])


def test_a_run_that_lacks_only_its_final_score_is_no_failure():
    band = band_of(run([10, 20], score=None), run([20, 30], score=None), worst=None)
    assert (band.value.tolist(), band.failed.tolist()) == ([15, 25], [0, 0])


def test_a_long_curve_keeps_its_ends_and_only_steps_that_were_evaluated():
    band = band_of(run(np.arange(1000.0)), most=50)
    assert (len(band.x), band.x[0], band.x[-1], band.low) == (50, 100, 100_000, None)
    assert band.value.tolist() == (band.x / 100 - 1).tolist()


def test_the_caption_names_what_is_cut_short_or_left_out():
    runs = [run([1, 2, 3]), run([3]), run([]), run([], method="sac")]
    drawing = drawing_of("curves", runs)
    assert (column(drawing, "steps"), column(drawing, "value"), column(drawing, "seeds")) == ([100], [2], [2])
    assert "a seed stopped early: ppo on Env-v0." in drawing.caption
    assert "never evaluated are left out of: ppo on Env-v0." in drawing.caption
    assert "lack evaluations at shared steps: sac on Env-v0." in drawing.caption


def test_by_seconds_a_point_is_at_the_median_time_of_the_seeds_that_have_one():
    runs = [run([1, 2], seconds=times) for times in ([1, 2], [2, 4], [9, 18], [np.nan, np.nan])]
    drawing = drawing_of("curves_by_seconds", [*runs, run([1, 2], seconds=[np.nan] * 2, method="sac")])
    assert (column(drawing, "seconds"), column(drawing, "seeds")) == ([2, 4], [4, 4])
    assert column(drawing, "value", "sac") == []
    assert "or their times: sac on Env-v0." in drawing.caption


def test_the_iqm_over_envs_is_by_steps_only_where_they_have_one_budget():
    references = {"A": (0, 10), "B": (100, 200)}
    first = run([2, 6], task="A")
    same = drawing_of("iqm_curves", [first, run([140, 200], [100, 204], task="B")], references=references)
    assert column(same, "steps") == [100, 200]
    assert column(same, "value") == pytest.approx([0.3, (0.6 + 0.4 + 0.6 * 100 / 104) / 2])
    other = drawing_of("iqm_curves", [first, run([140, 200], [500, 1000], task="B")], references=references)
    assert (column(other, "share_of_steps"), column(other, "value")) == ([0.5, 1], pytest.approx([0.3, 0.8]))
    assert other.figure.axes[0].get_xlabel() == "Share of each env's steps"


def test_the_iqm_over_envs_counts_an_env_on_which_all_runs_failed_and_leaves_out_a_method_that_lacks_one():
    runs = [run([4, 8], task="A"), run([], task="B", status="failed"), run([1, 2], task="B", method="sac")]
    baselines = {"B": {"random": 0.0}}
    drawing = drawing_of("iqm_curves", runs, references={"A": (0, 10), "B": (0, 10)}, baselines=baselines)
    assert (column(drawing, "value"), column(drawing, "failed")) == (pytest.approx([0.2, 0.4]), [1, 1])
    assert column(drawing, "value", "sac") == []
    assert "lack a score on an env: sac." in drawing.caption
    assert [text.get_text() for text in drawing.figure.legends[0].get_texts()] == ["ppo†"]


def test_a_runs_evaluations_are_read_once_until_it_has_more(tmp_path, monkeypatch):
    folder = RunFolder(shutil.copytree(ROOT / "tests/fixtures/format-2", tmp_path / "run"), "Env-v0")
    result, reads, read = run([], run=folder), [], curves.read_evaluations
    monkeypatch.setattr(curves, "read_evaluations", lambda path: reads.append(path) or read(path))
    first = curves.curve_of(result, "return")
    assert (curves.curve_of(result, "return", time_limit=9).tolist(), len(reads)) == (first.tolist(), 1)
    write_evaluations(folder.evaluations, {7: Scores(returns=[3.0], lengths=[4], seconds=2)})
    assert curves.curve_of(result, "return").tolist() == [[7], [2], [3]]


def test_the_steps_to_finish_of_a_failed_run_use_the_time_limit_of_the_others(tmp_path):
    folder = RunFolder(tmp_path, "Env-v0")
    played = Scores(returns=[0, 0], lengths=[10, 20], successes=[True, False], seconds=1)
    write_evaluations(folder.evaluations, {100: played})
    finished = run([15, 5], score=Score(returns=[0], steps_to_finish=5, time_limit=200))
    drawing = drawing_of("curves", [finished, run([], status="diverged", run=folder)], measure="steps")
    assert column(drawing, "value")[0] == (15 + (10 + 200) / 2) / 2
