import json

import numpy as np
import pytest
from gymnasium import spaces
from harness import python, record_of, small_spec, train_in

from canter.agent.stuck import StuckDetector, StuckRule
from canter.runs.evaluations import Scores, read_evaluations
from canter.runs.monitor_file import read_monitor

ARM = spaces.Box(-9, 9, (2,))
STILL = "--env", "toys:Aim-v0", "--policy", "toys:hold_still"


def verdicts(space, actions, tolerance=0.1):
    watch = StuckDetector(StuckRule(3, tolerance), space)
    return [watch.is_stuck_after(action) for action in actions]


def test_the_last_actions_must_be_the_same_whole_and_within_the_tolerance():
    assert verdicts(ARM, [[5, 5], [1, 2], [1.05, 2], [1, 1.95], [1, 3]]) == [False, False, False, True, False]
    assert not any(verdicts(ARM, [[1, 0], [1, 1], [1, 0], [1, 1]]))
    assert not any(verdicts(ARM, [[1, 0.08 * step] for step in range(9)]))  # a slow drift


def test_choices_must_be_equal_whatever_the_tolerance():
    space = spaces.Dict(arm=ARM, tool=spaces.Discrete(3))
    assert verdicts(space, [{"arm": [0, tool], "tool": tool} for tool in (0, 1, 1, 1)], 5)[2:] == [False, True]


def test_it_is_off_until_asked_for_and_then_counts_each_episode_anew(cli):
    assert "stuck" not in cli("eval", *STILL)[1]
    cut = json.loads(python("-m", "canter", "eval", *STILL, "--json", "--stuck-after", 4).stdout)
    assert (cut["lengths"], cut["stuck"]) == ([4] * 5, [True] * 5)
    assert "stuck in 0 of 5" in cli("eval", *STILL, "--stuck-after", 10)[1]  # they were over anyway
    assert "stuck in 0 of 5" in cli("eval", *STILL[:3], "toys:aim_well", "--stuck-after", 2)[1]
    assert "needs --stuck-after" in cli("eval", *STILL, "--stuck-tolerance", 1)[2]


def test_playing_says_so_and_logs_those_episodes(cli, tmp_path):
    out = cli("enjoy", *STILL, "--stuck-after", 3, "-n", 6, "--reward-log", "log")[1]
    assert (out.count("in 3 steps, stuck"), "stuck in 2 of 2" in out) == (2, True)
    assert [episode.step for episode in read_monitor(tmp_path / "log/0.monitor.csv")] == [3, 6]


def test_a_run_keeps_the_rule_for_its_evaluations_and_not_for_its_training(cli, tmp_path):
    run = train_in(tmp_path, small_spec(algo="ppo", stuck_after=2, stuck_tolerance=9, n_timesteps=32)).run
    (scores,) = read_evaluations(run.evaluations).values()
    assert (scores.lengths, scores.stuck) == ([2, 2], [True, True])
    assert max(np.diff([episode.step for episode in read_monitor(run.monitor(0))])) > 2
    assert f"return {record_of(run.path)['best_score']:.1f} " in (
        out := cli("eval", run.path, "--seed", "evaluation")[1]
    )
    assert "stuck in 2 of 2" in out
    assert "stuck" not in cli("eval", run.path, "--stuck-after", 0)[1]


@pytest.mark.parametrize(("whole", "cut", "cut_wins"), [(-50, -2, False), (5, 40, True)])
def test_costs_that_were_cut_short_do_not_make_the_best_model(whole, cut, cut_wins):
    merits = [Scores(returns=[score], lengths=[9], stuck=[score == cut]).merit for score in (whole, cut)]
    assert (merits[1] > merits[0]) == cut_wins
