import numpy as np
import pytest
from comparisons import FAILED, MISSING, comparison_of

from canter.benchmarking import tables
from canter.benchmarking.analysis import Analysis
from canter.benchmarking.statistics import estimate, share_above
from canter.common.errors import CanterError

REFERENCES = {"A": (-1200, -200), "B": (0, 500), "C": (-20, 20), "D": (10, 110), "E": (0, 3000)}
RETURNS = {
    "x": {
        "A": [-300, -548, -178, -126, -760, -347, -683],
        "B": [287, 258, 295, 82, 221, -65, 190],
        "C": [21, 37, 25, 19, 11, 19, 14],
        "D": [8, 18, 7, -18, 37, 29, 10],
        "E": [1459, 1335, 1778, 833, 1918, 1885, 2596],
    },
    "y": {
        "A": [-682, -452, -867, -289, -309, -429, -529],
        "B": [196, 208, 307, 50, 192, 142, 312],
        "C": [24, 3, 16, 16, 22, 16, 27],
        "D": [11, 28, 10, 40, 62, -4, -7],
        "E": [1356, 2459, 2940, 1298, 933, 1006, 844],
    },
}
# What rliable 1.2.0 gives for those returns, normalised by those references: each value and its interval.
# The aggregates are from 50,000 resamples, the probability from 5,000 and the profile from 20,000.
RLIABLE = {
    ("Median", "x"): (0.5620952380952381, 0.4445, 0.6834),
    ("IQM", "x"): (0.5680877192982456, 0.4871, 0.6454),
    ("Mean", "x"): (0.5511047619047618, 0.4833, 0.6171),
    ("Optimality gap", "x"): (0.46806666666666674, 0.4094, 0.5301),
    ("Median", "y"): (0.516, 0.3783, 0.6878),
    ("IQM", "y"): (0.5319824561403509, 0.4431, 0.6274),
    ("Mean", "y"): (0.5305428571428572, 0.463, 0.6006),
    ("Optimality gap", "y"): (0.47874285714285714, 0.4112, 0.5439),
}
RLIABLE_IMPROVEMENT = (0.5285714285714287, 0.3898, 0.6735)
RLIABLE_PROFILE = np.array([[30, 27, 20, 12, 5], [27, 24, 16, 9, 2], [33, 30, 24, 15, 9]]) / 35


@pytest.fixture(scope="module")
def analysis():
    return Analysis(comparison_of(RETURNS, references=REFERENCES))


def assert_agrees(ours, theirs):
    """Over 2,000 resamples, an end of an interval has a standard error of about 1.5% of the width."""
    assert ours.value == pytest.approx(theirs[0], abs=1e-12)
    assert ours[1:] == pytest.approx(theirs[1:], abs=0.05 * (theirs[2] - theirs[1]))


@pytest.mark.parametrize(("name", "method"), RLIABLE)
def test_the_aggregates_are_rliables(analysis, name, method):
    assert_agrees(analysis.aggregates[name][method], RLIABLE[name, method])


def test_the_probability_of_improvement_and_the_profile_are_rliables(analysis):
    assert_agrees(analysis.improvements["x", "y"], RLIABLE_IMPROVEMENT)
    profile = estimate(share_above(np.linspace(0, 1, 5)), analysis.complete["x"])
    assert profile.value == pytest.approx(RLIABLE_PROFILE[0])
    assert np.array(profile[1:]) == pytest.approx(RLIABLE_PROFILE[1:], abs=1.01 / 35)  # one run


def test_fixed_references_make_a_score_independent_of_the_other_methods(analysis):
    alone = Analysis(comparison_of({"y": RETURNS["y"]}, references=REFERENCES))
    assert alone.overall["y"] == analysis.overall["y"]
    assert Analysis(comparison_of({"y": RETURNS["y"]})).overall["y"] != Analysis(comparison_of(RETURNS)).overall["y"]


def test_an_env_with_more_seeds_weighs_no_more():
    references = {"A": (0, 1), "B": (0, 1)}
    few = Analysis(comparison_of({"x": {"A": [0, 0.2], "B": [0.9, 2]}}, references=references))
    many = Analysis(comparison_of({"x": {"A": [0, 0.2] * 3, "B": [0.9, 2]}}, references=references))
    for name, expected in {"Median": 0.775, "IQM": 0.55, "Mean": 0.775, "Optimality gap": 0.475}.items():
        assert [each.aggregates[name]["x"].value for each in (few, many)] == pytest.approx([expected] * 2)


def test_an_env_with_one_seed_counts_but_gives_no_interval():
    analysis = Analysis(comparison_of({"x": {"A": [0, 1, 2], "B": [3]}}, references={"A": (0, 1), "B": (0, 1)}))
    assert analysis.aggregates["Mean"]["x"] == (2, None, None)
    assert "A single seed gives no interval." in tables.warnings_of(analysis)


@pytest.mark.parametrize(
    ("measure", "known", "expected"),
    [
        ("return", {"baselines": {"A": {"random": 0}}}, [0.5, 1]),
        ("return", {"baselines": {"A": {"random": 30}}}, [-1, -0.5]),  # no run beats random play
        ("return", {}, [0, 1]),
        ("return", {"references": {"A": (0, 5)}, "baselines": {"A": {"random": 3}}}, [2, 4]),
        ("steps", {"baselines": {"A": {"random": 30}}}, [1, 0.5]),
        ("steps", {"references": {"A": (110, 10)}}, [1, 0.9]),
    ],
)
def test_any_array_of_scores_is_normalised_so_that_higher_is_better(measure, known, expected):
    analysis = Analysis(comparison_of({"x": {"A": [10, 20]}}, measure=measure, **known))
    assert analysis.normalised["x"]["A"].tolist() == expected
    assert analysis.normalise("A", [[10, 20], [20, 10]]).tolist() == [expected, expected[::-1]]


def test_scores_on_two_scales_are_never_pooled():
    with pytest.raises(CanterError, match="B has none"):
        Analysis(comparison_of(RETURNS, references={"A": (0, 1)}))


def test_too_many_methods_are_set_only_against_the_leader():
    analysis = Analysis(comparison_of({f"m{index}": {"A": [-abs(index - 3)]} for index in range(16)}))
    assert list(analysis.improvements) == [("m3", f"m{index}") for index in range(16) if index != 3]
    assert "the pairs with m3." in tables.head_to_head(analysis).caption


def test_the_main_table_names_its_model_and_shows_the_other_apart():
    scores = {"steady": {"A": [(-300, -290)]}, "collapsed": {"A": [(-420, -230)]}}
    for model, other, ranking in (
        ("final", "best", ["steady", "collapsed"]),
        ("best", "final", ["collapsed", "steady"]),
    ):
        shown = tables.all_tables(Analysis(comparison_of(scores, model=model)))
        collapsed = dict(zip(shown["by_env"].headings, shown["by_env"].rows[1], strict=True))
        assert (collapsed["Mean return (final model)"], collapsed["Mean return (best model)"]) == ("-420.0", "-230.0")
        assert shown["by_env"].headings[4::4] == [f"Mean return ({each} model)" for each in (model, other)]
        assert [row[0] for row in shown["overall"].rows] == ranking
        assert shown["improvements"].rows == [[*ranking, "1.00"]]
        assert all(f"{model} model" in shown[name].caption for name in ("by_env", "overall", "improvements"))


def test_a_missing_score_is_no_failure_and_enters_no_statistic():
    scores = {"old": {"A": [MISSING]}, "mixed": {"A": [MISSING, 40]}, "broken": {"A": [FAILED, 30]}}
    analysis = Analysis(comparison_of(scores, baselines={"A": {"random": 10}}))
    shown = tables.all_tables(analysis)
    assert [[*row[1:5], row[-1]] for row in shown["by_env"].rows] == [
        ["old", "1 (1 missing)", "0", "missing", "1,000.0"],
        ["mixed", "2 (1 missing)", "0", "40.0", "520.0"],
        ["broken", "2", "1", "20.0 [10.0, 30.0]", "20.0"],
        ["random", "", "", "10.0", ""],
    ]
    assert [row[1:5] for row in shown["failures"].rows] == [["broken", "0", "failed", "10.0"]]
    assert analysis.ranking == ["mixed", "broken"]
    assert "missing for 2 finished runs" in tables.warnings_of(analysis)[0]


def test_a_report_says_how_it_normalised_and_lists_the_references(analysis):
    fixed, own = tables.all_tables(analysis), tables.all_tables(Analysis(comparison_of({"x": {"A": [1]}})))
    assert "fixed references" in fixed["overall"].caption
    assert "within this report" in own["overall"].caption
    assert (fixed["references"].rows[0], own["references"].rows) == (["A", "-1,200", "-200"], [])
