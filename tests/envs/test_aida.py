import functools
import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env as gymnasium_check
from harness import python
from stable_baselines3.common.env_checker import check_env as sb3_check

from canter import CanterError
from canter.algos.buffers.mirror import Mirror
from canter.envs.aida import model, rewards
from canter.envs.aida.env import Config
from canter.envs.aida.robot import STANCE

STAND = np.zeros(12, np.float32)


def make(**kwargs):
    return gym.make("canter:AidaBullet-v0", **kwargs)


def episode(env, seed=0, steps=60, spread=0.5):
    """Observations and rewards, in one array, under actions that are the same each time."""
    rows = [[*env.reset(seed=seed)[0], 0]]
    for action in np.random.default_rng(1).uniform(-spread, spread, (steps, 12)):
        observation, reward, terminated, _, _ = env.step(action)
        rows.append([*observation, reward])
        if terminated:
            break
    return np.array(rows)


def place(env, x=0.0, y=0.0, z=model.STANCE_HEIGHT, roll=0.0, yaw=0.0, velocity=(0, 0, 0)):
    robot = env.unwrapped.robot
    robot.bullet.resetBasePositionAndOrientation(
        robot.body, (x, y, z), robot.bullet.getQuaternionFromEuler((roll, 0, yaw))
    )
    robot.bullet.resetBaseVelocity(robot.body, velocity, (0, 0, 0))


def test_it_is_made_without_torch_or_jax_and_prints_nothing():
    code = (
        "import sys, gymnasium as g; e = g.make('canter:AidaBullet-v0', render_mode='rgb_array'); e.reset(); e.render()"
    )
    assert python("-c", code + "; print({'torch', 'jax'} & set(sys.modules))").stdout == "set()\n"


@pytest.mark.filterwarnings("error")
def test_it_passes_both_env_checkers():
    gymnasium_check(make(render_mode="rgb_array").unwrapped, skip_render_check=True)
    sb3_check(make())


def test_the_body_has_the_stated_mass_motors_and_limits():
    robot = make().unwrapped.robot
    bullet, body = robot.bullet, robot.body
    dynamics = [bullet.getDynamicsInfo(body, link) for link in range(-1, bullet.getNumJoints(body))]
    assert sum(link[0] for link in dynamics) == pytest.approx(37.2)
    assert dynamics[0][2] == pytest.approx((0.1481, 0.7194, 0.7487), abs=1e-4)
    joints = [bullet.getJointInfo(body, motor) for motor in model.link_ids(bullet, body, *model.JOINTS)]
    assert [joint[8:11] for joint in joints] == [(joint.lower, joint.upper, 40) for joint in model.JOINTS.values()] * 4
    assert all(
        joint.lower < joint.stance - joint.reach < joint.stance + joint.reach < joint.upper
        for joint in model.JOINTS.values()
    )


def test_motors_give_no_more_than_their_torque():
    env = make(motor_kp=1)
    env.reset(seed=0)
    env.step(np.ones(12))
    assert np.abs(env.unwrapped.state.torques).max() == pytest.approx(40)


@pytest.mark.parametrize("area", ["flat", "step", "uneven"])
def test_zero_action_stands_until_the_time_limit_truncates(area):
    env = make(area=area)
    env.reset(seed=0)
    endings = [env.step(STAND)[2:4] for _ in range(1000)]
    assert endings == [(False, False)] * 999 + [(False, True)]
    state = env.unwrapped.state
    assert state.position[:2] == pytest.approx((0, 0), abs=0.1)
    assert state.height == pytest.approx(model.STANCE_HEIGHT, abs=0.01)
    assert [foot.clearance for foot in state.feet] == pytest.approx([0] * 4, abs=0.005)


def test_a_step_is_a_fiftieth_of_a_second():
    env = make()
    env.reset(seed=0)
    place(env, z=5)
    for _ in range(10):
        env.step(STAND)
    assert env.unwrapped.state.velocity[2] == pytest.approx(-9.81 * 0.2, rel=0.02)


def test_a_fall_terminates_and_costs():
    env = make()
    env.reset(seed=0)
    place(env, z=1, roll=1.2)
    _, _, terminated, truncated, info = env.step(STAND)
    assert (terminated, truncated, info["reward_fall"]) == (True, False, -rewards.WEIGHTS["fall"])


@pytest.mark.parametrize("area", ["flat", "step", "uneven"])
def test_a_seed_gives_the_same_episode_however_the_env_was_used(area):
    settings = {
        "area": area,
        "push_speed": 0.5,
        "mass_range": 0.2,
        "friction_range": 0.3,
        "observation_noise_stdev": 0.01,
    }
    used, other = make(render_mode="rgb_array", **settings), make(**settings)
    episode(used, seed=5, steps=150, spread=1)
    used.render()
    used.reset()
    used.step(np.ones(12))
    np.testing.assert_array_equal(episode(used), episode(other))
    assert not np.array_equal(episode(used, seed=1), episode(other))


def test_instances_coexist_and_close_separately():
    alone = episode(make())
    first, second = make(), make(area="uneven")
    first.close()
    third = make()  # takes the first one's connection id
    first.close()
    with pytest.raises(RuntimeError, match="closed"):
        first.reset(seed=0)
    episode(second)
    np.testing.assert_array_equal(episode(third), alone)


def test_observations_are_in_the_body_frame():
    def observe(yaw):
        x, y = math.cos(yaw), math.sin(yaw)
        env = make(commands=[[3 - 2 * y, 4 + 2 * x]])  # 2 m to the robot's left
        env.reset(seed=0)
        place(env, 3, 4, z=0.8, roll=0.1, yaw=yaw, velocity=(x, y, 0))
        return env.step(STAND)[0]

    ahead = observe(0)
    np.testing.assert_allclose(observe(2.0), ahead, atol=1e-3)
    assert ahead[:3] == pytest.approx([0, 1, 1], abs=0.02)
    assert ahead[9] == pytest.approx(1, abs=0.02)


def test_mirrored_actions_give_the_mirror_image_and_the_same_reward():
    envs = [make(commands=[[1.0, side]]).unwrapped for side in (0.7, -0.7)]
    mirror = Mirror.of(envs[0].mirror, envs[0].observation_space, envs[0].action_space)
    for env, seconds in zip(envs, (0, rewards.TROT_PERIOD / 2), strict=True):
        env.reset(seed=0)
        env.robot.reset(STANCE, 1, 1)
        env.robot.bullet.setPhysicsEngineParameter(numSolverIterations=500)  # or the order of the legs matters
        env._seconds = seconds
    observations = []
    for action in np.random.default_rng(0).uniform(-1, 1, (12, 12)):
        (ours, reward, *_), (theirs, same, *_) = envs[0].step(action), envs[1].step(action[mirror.action.order])
        assert ours[mirror.observation.order] * mirror.observation.signs == pytest.approx(theirs, abs=0.02)
        assert reward == pytest.approx(same, abs=0.02)
        observations.append(ours)
    assert np.abs(observations).max(axis=0).min() > 0.02  # so a wrong sign would show in any entry


def test_commands_are_followed_in_order_and_wrap_round():
    env = make(commands=[[1, 0], [1, 2]])
    assert env.reset(seed=0)[1] == {"waypoints_reached": 0}
    counts = []
    for x, y in [(1, 2), (0.55, 0), (0.65, 0), (0.65, 0), (1, 2), (1, 0)]:
        place(env, x, y)
        counts.append(env.step(STAND)[4]["waypoints_reached"])
    assert counts == [0, 0, 1, 1, 2, 3]


def test_terms_add_up_to_the_reward():
    env = make()
    env.reset(seed=0)
    _, reward, _, _, info = env.step(np.full(12, 0.3))
    assert sum(info[f"reward_{term}"] for term in rewards.WEIGHTS) == pytest.approx(reward)


@pytest.mark.parametrize(
    ("yaw", "speed", "earned"),
    [(0, 0.5, (0.5, 1)), (0, -0.5, (-0.5, 1)), (0, 2, (1, 1)), (math.pi, 0.5, (0, -1)), (math.pi / 2, 0, (0, 0))],
)
def test_speed_and_direction_favour_heading_nose_first_for_the_target(yaw, speed, earned):
    env = make(commands=[[50, 0]], speed_weight=1, direction_weight=1)
    env.reset(seed=0)
    place(env, z=0.8, yaw=yaw, velocity=(speed * rewards.TOP_SPEED, 0, 0))
    info = env.step(STAND)[4]
    assert (info["reward_speed"], info["reward_direction"]) == pytest.approx(earned, abs=0.02)


def test_standing_earns_nothing_from_the_trot():
    env = make()
    env.reset(seed=0)
    assert np.mean([env.step(STAND)[4]["reward_mimic"] for _ in range(120)]) == pytest.approx(0, abs=0.03)


@pytest.mark.parametrize("term", rewards.WEIGHTS)
def test_each_weight_scales_its_own_term_only(term):
    def totals(weight):
        env = make(**{f"{term}_weight": weight})
        env.reset(seed=0)
        infos = [env.step(np.full(12, 0.2))[4] for _ in range(5)]
        place(env, z=0.15, roll=1.5)
        infos.append(env.step(STAND)[4])
        return {key: sum(info[key] for info in infos) for key in infos[0]}

    single, key = totals(1), f"reward_{term}"
    assert single[key] != 0
    assert totals(3) == pytest.approx(single | {key: 3 * single[key]})


CHANGES = {
    "commands": [[0, 3]],
    "on_rack": True,
    "action_repeat": 2,
    "motor_kp": 0.4,
    "motor_kd": 0.5,
    "observation_noise_stdev": 0.1,
    "push_speed": 0.5,
    "mass_range": 0.3,
    "friction_range": 0.8,
}


@functools.cache
def default_episode():
    return episode(make(), steps=400, spread=0.3)


@pytest.mark.parametrize("name", [name for name in Config.model_fields if name != "area"])
def test_each_argument_changes_the_episode(name):
    assert not np.array_equal(episode(make(**{name: CHANGES[name]}), steps=400, spread=0.3), default_episode())


@pytest.mark.parametrize(("area", "is_level"), [("flat", True), ("step", False), ("uneven", False)])
def test_the_simulated_ground_has_the_terrains_height(area, is_level):
    robot = make(area=area).unwrapped.robot
    points = np.random.default_rng(0).uniform(1.5, 8, (40, 2)) * np.tile([[1, 1], [-1, 1], [1, -1], [-1, -1]], (10, 1))
    simulated = [robot.bullet.rayTest((x, y, 1), (x, y, -1))[0][3][2] for x, y in points]
    assert simulated == pytest.approx([robot._terrain.height(x, y) for x, y in points], abs=0.003)
    assert (np.ptp(simulated) < 0.01) == is_level


def test_on_the_rack_only_the_legs_move():
    env = make(on_rack=True)
    observations = episode(env, spread=1)
    assert env.unwrapped.state.position == (0, 0, 1)
    assert np.ptp(observations[:, 15:27], axis=0).min() > 0.2


def test_a_repeated_action_is_that_many_steps():
    single, double = make(), make(action_repeat=2)
    single.reset(seed=0)
    double.reset(seed=0)
    first, second, both = single.step(np.full(12, 0.4)), single.step(np.full(12, 0.4)), double.step(np.full(12, 0.4))
    np.testing.assert_array_equal(both[0], second[0])
    assert both[1] == pytest.approx(first[1] + second[1])
    assert double.metadata["render_fps"] == 25


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sped_weight": 1}, "Did you mean 'speed_weight'"),
        ({"area": "moon"}, "area: .*'flat', 'step' or 'uneven'"),
        ({"commands": []}, "commands: .*at least 1"),
        ({"commands": [1, 2]}, "commands.0"),
        ({"action_repeat": 0}, "action_repeat: .*greater than 0"),
        ({"speed_weight": math.nan}, "speed_weight: .*finite"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(CanterError, match=message):
        make(**arguments)


@pytest.mark.parametrize("action", [np.zeros(3), np.full(12, np.nan), 0.5])
def test_a_bad_action_is_refused(action):
    env = make()
    env.reset(seed=0)
    with pytest.raises(CanterError, match="12 finite numbers"):
        env.step(action)


def test_the_camera_follows_the_robot_over_a_floor_that_shows_motion():
    env = make(render_mode="rgb_array", commands=[[41, 0.5]])
    env.reset(seed=0)
    frames = []
    for x in (40, 40.25):
        place(env, x)
        env.step(STAND)
        frames.append(env.render())
    assert (frames[0].shape, frames[0].dtype) == ((360, 480, 3), np.uint8)
    red, green, blue = np.moveaxis(frames[0].astype(int), -1, 0)
    assert np.argwhere(red > blue + 100).mean(axis=0) == pytest.approx((165, 240), abs=30)  # her orange back
    assert (green > red + 120).sum() > 200  # the target
    assert (frames[0][300:] != frames[1][300:]).mean() > 0.3


def test_a_window_without_a_display_is_an_error_not_an_exit(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setattr("sys.platform", "linux")
    with pytest.raises(CanterError, match="needs a display"):
        make(render_mode="human")
