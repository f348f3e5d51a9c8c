import json
from pathlib import Path

import pytest
from harness import load, read_csv, record_of, small_spec

from canter.benchmarking.analysis import Analysis
from canter.benchmarking.results import Comparison, Result
from canter.benchmarking.scoring import Score, steps_to_finish

METHODS = [
    {"policy": "random"},
    {"policy": "greedy"},
    {"name": "teacher", "policy": "greedy", "epsilon": 0.25},
    {"algo": "marwil", "data_from": "teacher", "data_episodes": 4},
    {"algo": "bc", "data_from": "teacher", "data_episodes": 4},
    {"name": "tuned", "algo": "a2c", "init_from": "marwil", "engine": "sb3"},
    {"name": "cloned", "algo": "bc", "data_from": "tuned", "data_episodes": 2},
]
SMALL = ["-n", 10, "--episodes", 3, "--eval-episodes", 1, "--eval-freq", 5, "--seeds", 1]


def suite(methods, **more):
    Path("suite.yml").write_text(json.dumps({"algos": methods, "envs": "SensorTasking-v0"} | more))
    return "suite.yml"


def test_heuristics_data_and_hand_overs_are_compared_on_common_episodes(cli, inline, no_charts):
    words = ["benchmark", suite(METHODS, score="steps", env_kwargs={"max_episode_steps": 30}), *SMALL]
    assert cli(*words)[0] == 0
    rows = {row["method"]: row for row in read_csv("results/results.csv")}
    marwil, bc, tuned, cloned = (record_of(rows[name]["run"]) for name in ("marwil", "bc", "tuned", "cloned"))
    assert marwil["spec"]["dataset"] == bc["spec"]["dataset"] != cloned["spec"]["dataset"]
    assert len(load(small_spec(env="SensorTasking-v0"), *marwil["spec"]["dataset"]).lengths) == 4
    assert Path(tuned["spec"]["init_from"]).parent.samefile(rows["marwil"]["run"])

    greedy = ["--env", "SensorTasking-v0", "--policy", "greedy", "--episodes", 3, "--seed", tuned["seeds"]["test"]]
    steps = float(rows["greedy"]["steps_to_finish"])
    assert f"steps {steps:.1f}, success 100%" in cli("eval", *greedy)[1]
    markdown = Path("results/results.md").read_text()
    assert f"| SensorTasking-v0 | greedy | 1 | 0 | {steps:.1f} |" in markdown
    scores = markdown.partition("## Protocol")[0]
    assert ("| do nothing |  |  | 30.0 |" in scores, scores.count("| SensorTasking-v0 | random |")) == (True, 1)

    Path("results").rename("moved")
    written = {path: path.stat().st_mtime_ns for path in Path("moved").glob("*/**/*.*")}
    assert cli(*words, "-o", "moved")[0] == 0
    assert written == {path: path.stat().st_mtime_ns for path in Path("moved").glob("*/**/*.*")}


def test_a_method_fails_with_the_one_that_it_needs(cli, inline):
    methods = [{"name": "teacher", "policy": "gredy"}, *METHODS[3:6]]
    assert cli("benchmark", suite(methods), *SMALL, "--policies", "greedy")[0] == 1
    errors = [row["error"] for row in read_csv("results/results.csv")]
    assert "no policy 'gredy'" in errors[0]
    assert errors[1:] == [*(f"it needs {name}, which has no score." for name in ("teacher", "teacher", "marwil")), ""]


def test_steps_need_an_env_that_reports_success(cli, inline):
    status, _, err = cli("benchmark", "--policies", "random", "--envs", "toys:Aim-v0", "--score", "steps", *SMALL)
    assert (status, "needs is_success" in err) == (1, True)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ([{"name": "nobody"}], "an algo or a policy"),
        ([{"algo": "ppo", "epsilon": 0.1}], "epsilon is only for a method with a policy"),
        ([{"policy": "greedy", "hyperparams": {"gamma": 1}}], "hyperparams is only for a method with an algo"),
        ([METHODS[3], METHODS[2]], "marwil needs 'teacher', which is not a method above it"),
        ([METHODS[1], {"algo": "ppo", "init_from": "greedy"}], "greedy has no network"),
        (["bc"], "bc needs"),
    ],
)
def test_a_suites_mistakes_are_found_first(cli, methods, message):
    status, _, err = cli("benchmark", suite(methods))
    assert (status, message in err) == (2, True)


def test_fewer_steps_are_better_and_failing_early_is_not():
    assert steps_to_finish([10, 3], [True, False], time_limit=50) == 30
    scores = {
        "quick": Score(returns=[1], steps_to_finish=10),
        "slow": Score(returns=[1], steps_to_finish=25),
        "lost": None,
    }
    results = [
        Result("ppo", "E", 0, {}, {}, None, score=score, method=name, task="E") for name, score in scores.items()
    ]
    comparison = Comparison(results, 1, "steps", {"E": {"random": 40}})
    assert [comparison.counted(result) for result in results] == [10, 25, 40]
    assert [Analysis(comparison).normalised[name]["E"][0] for name in scores] == [1, 0.5, 0]
