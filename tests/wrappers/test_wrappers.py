import gymnasium as gym
import numpy as np
import pytest
import toys
from harness import zoo_wrapper

from canter import CanterError, wrappers
from canter.config.classes import find_class, instantiate
from canter.config.settings import ClassCall


def transcript(wrap):
    env = wrap(gym.wrappers.TimeLimit(toys.Aim(reports_success=True), 10))
    rows = []
    for seed in (0, 1):
        rows.append(env.reset(seed=seed)[0].tolist())
        for action in np.random.default_rng(seed).uniform(0, 2, (10, 1)).astype(np.float32):
            observation, *rest, _ = env.step(action)
            rows.append([*observation.tolist(), *rest])
            if any(rest[1:]):
                break
    return env.observation_space, rows


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("FrameSkip", {"skip": 3}),
        ("HistoryWrapper", {"horizon": 3}),
        ("ActionSmoothingWrapper", {"smoothing_coef": 0.7}),
        ("DelayedRewardWrapper", {"delay": 4}),
        ("TruncatedOnSuccessWrapper", {"reward_offset": 1.0, "n_successes": 2}),
    ],
)
def test_a_stand_in_does_what_rl_zoos_wrapper_does(name, kwargs):
    theirs = zoo_wrapper(name)
    ours = transcript(lambda env: getattr(wrappers, name)(env, **kwargs))
    assert ours == transcript(lambda env: theirs(env, **kwargs))
    assert ours != transcript(lambda env: env)


def test_a_goal_envs_history_leaves_its_goals_alone():
    space = gym.spaces.Dict(observation=gym.spaces.Box(-99, 99, (2,)), goal=gym.spaces.Box(0, 1, (1,)))
    inner = gym.wrappers.TransformObservation(
        toys.Aim(), lambda seen: {"observation": seen, "goal": np.ones(1, "f")}, space
    )
    env = wrappers.HistoryWrapperObsDict(inner, horizon=2)
    first = env.reset(seed=0)[0]["observation"]
    second = env.step(np.array([0.5]))[0]
    assert second in env.observation_space
    assert second["observation"][[0, 1, 4, 5]].tolist() == [*first[2:4], 0, 0.5]
    assert inner.observation_space["observation"].shape == (2,)


def test_action_noise_has_its_deviation_and_keeps_within_bounds():
    sent = []
    env = wrappers.ActionNoiseWrapper(
        gym.wrappers.TransformAction(toys.Aim(), lambda a: sent.append(a) or a, None), 0.3
    )
    env.reset(seed=0)
    for action in [1.0] * 500 + [3.0] * 50:
        env.step(np.array([action]))
    assert (np.std(sent[:500]), np.max(sent)) == pytest.approx((0.3, 3), abs=0.03)


def test_a_dead_zone_releases_the_entries_that_start_at_0():
    sent, space = [], gym.spaces.Box(np.float32([-1, 0, 0]), np.float32([1, 1, 3]))
    env = wrappers.DeadZone(gym.wrappers.TransformAction(toys.Aim(), lambda a: sent.append(a.tolist()) or a[:1], space))
    assert (env.action_space.low.tolist(), env.action_space.high.tolist()) == ([-1, -1, -3], [1, 1, 3])
    env.reset(seed=0)
    for action in ([-0.5, -0.5, 2], [0.5, 0.25, -2]):
        env.step(np.float32(action))
    assert sent == [[-0.5, 0, 2], [0.5, 0.25, 0]]
    with pytest.raises(CanterError, match="DeadZone needs Box actions"):
        wrappers.DeadZone(toys.Pick())


def test_masks_come_from_taxis_info():
    env = wrappers.ActionMaskFromInfo(gym.make("Taxi-v4"))
    env.reset(seed=0)
    assert env.step(0)[4]["action_mask"].tolist() == env.action_masks().tolist()


@pytest.mark.parametrize(
    ("name", "ours"),
    [
        ("rl_zoo3.wrappers.FrameSkip", wrappers.FrameSkip),
        ("utils.wrappers.HistoryWrapperObsDict", wrappers.HistoryWrapperObsDict),
        ("utils.wrappers.DoneOnSuccessWrapper", wrappers.TruncatedOnSuccessWrapper),
        ("gymnasium.wrappers.time_limit.TimeLimit", gym.wrappers.TimeLimit),
    ],
)
def test_rl_zoos_names_lead_to_ours(name, ours):
    assert find_class("env_wrapper", name, gym.Wrapper) is ours


def test_a_name_without_a_stand_in_is_refused():
    with pytest.raises(CanterError, match=r"no stand-in for RL Zoo's rl_zoo3\.wrappers\.MaskVelocityWrapper.*NoVel"):
        find_class("env_wrapper", "rl_zoo3.wrappers.MaskVelocityWrapper", gym.Wrapper)


def test_yaml_lists_and_numbers_become_what_a_wrapper_asks_for():
    pytest.importorskip("cv2")
    resize = ClassCall(path="rl_zoo3.wrappers.YAMLCompatResizeObservation", kwargs={"shape": [8, 6]})
    assert instantiate("env_wrapper", resize, gym.Wrapper, toys.AimInImage()).reset()[0].shape == (8, 6, 3)
    history = ClassCall(path="canter.wrappers.HistoryWrapper", kwargs={"horizon": "1e1"})
    assert instantiate("env_wrapper", history, gym.Wrapper, toys.Aim()).reset()[0].shape == (30,)
