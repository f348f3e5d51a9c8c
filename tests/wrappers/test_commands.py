import itertools

import gymnasium as gym
import numpy as np
import pytest
import toys
from harness import small_spec, train_in
from lanes import Lane

import canter
from canter.wrappers import CommandHistory, JerkPenalty, SteeringRateLimit

LAYERS = [
    lambda env: SteeringRateLimit(env, max_change=0.25),
    lambda env: JerkPenalty(env, weight=100, tolerance=0.05),
    lambda env: CommandHistory(env, n_commands=3),
]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_in_any_order_all_three_go_by_the_executed_action(order):
    env = lane = Lane()
    for index in order:
        env = LAYERS[index](env)
    for _ in range(2):
        observation, _ = env.reset(seed=0)
        assert observation["commands"].tolist() == [0, 0, 0]
        penalties = []
        for asked in np.array([[9], [9], [9], [5.5], [2]], np.float32):
            place = lane.place
            observation, reward, *_ = env.step(asked)
            penalties.append(-abs(lane.actions[-1] - 2 - 4 * place) - reward)
        assert lane.actions[-5:] == [5, 6, 6, 5.5, 4.5]
        assert observation["commands"].tolist() == [6, 5.5, 4.5]
        assert penalties == pytest.approx([4, 4, 0, 0.5625, 4])
        assert observation in env.observation_space


def test_history_keeps_its_own_units_outside_a_rescaling():
    env = CommandHistory(gym.wrappers.RescaleAction(SteeringRateLimit(Lane()), np.float32(-1), np.float32(1)), 1)
    env.reset(seed=0)
    assert env.step(np.ones(1, np.float32))[0]["commands"] == 1


def test_choices_are_appended_to_a_vector_one_hot():
    env = CommandHistory(toys.Pick())
    env.reset(seed=0)
    assert env.step(2)[0][3:].tolist() == [0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda: SteeringRateLimit(toys.Pick()), "needs bounded vectors as actions"),
        (lambda: SteeringRateLimit(Lane(), 0), "max_change above 0"),
        (lambda: JerkPenalty(Lane(), index=1), "index from 0 to 0"),
        (lambda: CommandHistory(CommandHistory(Lane())), "already have"),
    ],
)
def test_what_does_not_fit_is_named(wrap, message):
    with pytest.raises(canter.CanterError, match=message):
        wrap()


@pytest.mark.parametrize("wrappers", [[], [{"rl_zoo3.wrappers.FrameSkip": {"skip": 2}}]])
@pytest.mark.parametrize("command", [["eval", "--episodes", 1], ["enjoy", "-n", 2]])
def test_playing_may_use_another_frame_skip(command, wrappers, tmp_path, cli):
    spec = small_spec(env="lanes:Lane-v0", n_timesteps=1, random_features=True, env_wrapper=wrappers)
    assert cli(*command, train_in(tmp_path, spec).run.path, "--frame-skip", 5)[0] == 0
    assert [len(list(held)) for _, held in itertools.groupby(Lane.made[-1].actions)] == [5, 5]
