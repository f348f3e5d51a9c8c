import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from canter import CanterError
from canter.envs.drive.env import MAX_ADVANCE
from canter.envs.drive.scenery import WHITE
from canter.envs.drive.track import HALF_WIDTH, LENGTH, SPACING, fixed_track, sample_track
from canter.envs.drivers import scripted_driver


def play(env, act, seed=0, steps=1000):
    env.reset(seed=seed)
    for _ in range(steps):
        _, reward, terminated, truncated, info = env.step(act())
        yield info | {"reward": reward, "terminated": terminated}
        if terminated or truncated:
            return


def test_it_keeps_gymnasiums_contract_with_no_display(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    env = gym.make("DriveBullet-v0", render_mode="rgb_array", level=1)
    check_env(env.unwrapped, skip_render_check=True)
    observation, _ = env.reset(seed=0)
    assert observation.shape == (120, 160, 3)
    image = env.render()
    assert np.array_equal(image[8:128, 8:168], observation)
    assert (image[205:335, 180:300, 0] > 2 * image[205:335, 180:300, 2].astype(int)).mean() > 0.1  # the red car
    with pytest.raises(CanterError, match="needs a display"):
        gym.make("DriveBullet-v0", render_mode="human")


def test_every_track_is_a_long_loop_that_bends_both_ways_and_never_meets_itself():
    rng = np.random.default_rng(0)
    assert LENGTH / MAX_ADVANCE > 400
    for track in [*map(fixed_track, (0, 1)), *(sample_track(rng, level) for level in (0, 1) * 5)]:
        assert np.abs(track.points - np.roll(track.points, 1)) == pytest.approx(SPACING, rel=0.01)
        assert track.curvature.min() < -1 / 12 < 1 / 12 < track.curvature.max()
        for along, across in itertools.product(range(1, 140, 3), (-HALF_WIDTH, HALF_WIDTH)):
            assert track.locate(track.pose_at(along, across)[0]) == pytest.approx((along, across), abs=0.01)
    assert np.abs(fixed_track(1).curvature).max() > 2 * np.abs(fixed_track(0).curvature).max()


def test_the_camera_shows_the_edge_lines_where_they_are():
    env = gym.make("DriveBullet-v0").unwrapped
    for seed, side in itertools.product(range(3), (-1, 1)):
        image, _ = env.reset(seed=seed)
        line = env.track.pose_at(env.place.along + 2.6, side * (HALF_WIDTH - 0.08))[0]
        ahead = (line - env.state.position) / env.state.heading - 0.3
        assert image[int(24 + 70 * 1.1 / ahead.real), int(80 - 70 * ahead.imag / ahead.real)] == pytest.approx(
            WHITE, abs=45
        )


def test_a_seed_fixes_an_episode_whatever_came_before():
    env, images = gym.make("DriveBullet-v0", random_track=True, level=1), []
    for seed in (0, 1, 0):
        env.reset(seed=seed)
        images.append([env.step(np.array([0.2, 1.0]))[0] for _ in range(10)][-1])
    assert np.array_equal(images[0], images[2])
    assert not np.array_equal(images[0], images[1])


@pytest.mark.parametrize("level", [0, 1])
def test_only_level_1_varies_the_light(level):
    env = gym.make("DriveBullet-v0", level=level)
    skies = [np.median(env.reset(seed=seed)[0][0], axis=0) for seed in range(8)]
    assert (np.ptp(skies, axis=0).min() > 30) == level


def test_the_scripted_driver_laps_and_is_paid_for_its_progress():
    env = gym.make("DriveBullet-v0", level=1)
    steps = list(play(env, scripted_driver(env, 0.1, np.random.default_rng(0)), steps=750))
    assert all(step["is_success"] == step["laps"] == (step["distance"] >= LENGTH) for step in steps)
    assert steps[-1]["laps"] == 1
    assert sum(step["reward"] for step in steps) == pytest.approx(steps[-1]["distance"] / MAX_ADVANCE)


def test_leaving_the_road_costs_more_at_speed():
    env = gym.make("DriveBullet-v0")
    slow, fast = (list(play(env, lambda: np.array([0.4, throttle])))[-1] for throttle in (-0.5, 1))  # noqa: B023
    assert slow["terminated"] == fast["terminated"] is True
    assert max(slow["cross_track_error"], fast["cross_track_error"]) < -HALF_WIDTH  # to the right
    assert slow["reward"] == pytest.approx(-12.5, abs=0.2)
    assert fast["reward"] < -16


def test_beyond_the_road_a_wider_limit_pays_nothing():
    steps = list(play(gym.make("DriveBullet-v0", max_cross_track_error=50), lambda: np.array([0, 1.0]), steps=150))
    assert {step["reward"] for step in steps if abs(step["cross_track_error"]) > HALF_WIDTH} == {0}


@pytest.mark.slow
@pytest.mark.parametrize("level", [0, 1])
def test_neither_random_nor_constant_actions_finish_a_lap(level):
    env = gym.make("DriveBullet-v0", level=level)
    env.action_space.seed(0)
    constants = itertools.product(np.linspace(-0.3, 0.1, 21), (0, 1))
    drivers = [env.action_space.sample] * 40 + [np.array(action).copy for action in constants]
    assert not any(list(play(env, act, seed))[-1]["is_success"] for seed, act in enumerate(drivers))


@pytest.mark.parametrize(
    ("kwargs", "message"), [({"level": 2}, "level: input should be 0 or 1"), ({"levl": 1}, "Did you mean 'level'")]
)
def test_a_wrong_argument_is_named(kwargs, message):
    with pytest.raises(CanterError, match=message):
        gym.make("DriveBullet-v0", **kwargs)
