"""The task, in both simulators."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from urdfs import A1, LAIKAGO, MINI_CHEETAH, write_spider

from canter.envs.bullet import Bullet
from canter.envs.quadruped.commands import sample_command

STAND = np.zeros(12, np.float32)
in_both_simulators = pytest.mark.parametrize("simulator", ["Bullet", "Mujoco"])


def make(simulator="Bullet", **kwargs):
    if simulator == "Mujoco":
        pytest.importorskip("mujoco")
    return gym.make(f"canter:Quadruped{simulator}-v0", **kwargs).unwrapped


def play(env, actions, seed=0):
    env.reset(seed=seed)
    return [env.step(action) for action in actions]


def trot(env, steps, seed=0):
    """Play the reference trot."""
    env.reset(seed=seed)
    return [env.step(env.reference) for _ in range(steps)]


@in_both_simulators
@pytest.mark.filterwarnings("error")
def test_it_passes_gymnasiums_checks(simulator):
    check_env(make(simulator), skip_render_check=True)


@in_both_simulators
@pytest.mark.parametrize("urdf", ["aida", A1, LAIKAGO, MINI_CHEETAH, "quadruped/spirit40.urdf"])
def test_with_zero_actions_it_stands_still_and_silently(urdf, simulator, capfd):
    env = make(simulator, urdf=urdf, randomize=False, command=[0, 0, 0])
    *_, info = play(env, [STAND] * 150)[-1]
    state = env.state
    assert info["is_success"]
    assert 0.88 < state.height / env.setup.height < 1
    assert all(foot.touching and abs(foot.clearance) < 0.005 for foot in state.feet)
    assert not state.body_touches_ground
    assert max(map(abs, state.joint_speeds)) < 0.3
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("urdf", ["aida", LAIKAGO])
def test_both_simulators_move_alike(urdf):
    envs = [make(simulator, urdf=urdf, randomize=False, command=(0.4, 0.1, 0.5)) for simulator in ("Bullet", "Mujoco")]
    first, second = ([step[0] for step in trot(env, 40)] for env in envs)
    assert np.abs(np.subtract(first, second)).mean() < 0.15 * np.abs(first).mean()


@pytest.mark.parametrize(
    "urdf", ["aida", A1, LAIKAGO, MINI_CHEETAH, "quadruped/spirit40.urdf", "quadruped/vision60.urdf"]
)
@pytest.mark.parametrize("command", [(0.8, 0, 0), (-0.4, 0.4, -0.8)])
def test_the_reference_trot_follows_a_command_and_lifts_its_feet(urdf, command):
    infos = [step[4] for step in trot(make(urdf=urdf, randomize=False, command=command), 200)]
    assert infos[-1]["is_success"]
    assert np.mean([info["reward_foot_lift"] for info in infos]) > 0.4
    assert {info["reward_mimic"] for info in infos} == {8}


def test_a_sprawling_robot_stands_without_shaking_and_trots(tmp_path):
    env = make(urdf=write_spider(tmp_path / "spider.urdf"), command=(0, 0, 0), push_speed=0)
    for seed in range(4):
        play(env, [STAND] * 50, seed)
        assert max(map(abs, env.state.joint_speeds)) < 0.3
    env.hold_command((0.4, 0, 0))
    assert trot(env, 200)[-1][4]["speed_error"] < 0.2


def test_the_window_keeps_its_camera_until_it_has_drawn_a_frame(monkeypatch):
    """A connection without a window reports a camera of zeros, as a new window does."""
    cameras = []
    monkeypatch.setattr("canter.envs.legged.window.Bullet", lambda window: Bullet())
    monkeypatch.setattr("pybullet.resetDebugVisualizerCamera", lambda *camera, **_: cameras.append(camera[:3]))
    make(render_mode="human").reset(seed=0)
    assert cameras == [pytest.approx((1.8, 25, -22))] * 2


def test_the_clock_runs_for_a_second_after_a_command_to_stand_so_that_the_robot_can_stop():
    env = make(urdf=LAIKAGO, randomize=False, command=(0, 0.8, 0))
    trot(env, 100)
    env.hold_command((0, 0, 0))
    steps = [env.step(env.reference) for _ in range(150)]
    assert [bool(step[0][9:11].any()) for step in steps] == [True] * 50 + [False] * 100
    assert not any(step[2] for step in steps)
    assert np.abs(env.state.velocity).max() < 0.05


def test_only_the_privileged_observation_has_the_trunks_velocity():
    env = make(randomize=False, command=(0.5, 0, 0))
    seen, _ = env.reset(seed=0)
    env.robot.push(0.3, -0.2)
    env.state = env.robot.measure()
    np.testing.assert_equal(env._observe(), seen)
    assert env.privileged_observation()[:3] == pytest.approx([0.3, -0.2, 0])


@pytest.mark.parametrize("urdf", ["aida", LAIKAGO])  # their axes have different signs
def test_mirrored_actions_give_mirrored_observations(urdf, monkeypatch):
    monkeypatch.setattr("canter.envs.quadruped.env.START_ANGLE_SPREAD", 0)
    envs = [make(urdf=urdf, randomize=False, command=(0.3, 0.2 * side, 0.5 * side)) for side in (1, -1)]
    mirror, actions = envs[0].mirror, np.random.default_rng(0).uniform(-0.7, 0.7, (6, 12))
    seen = play(envs[0], actions)[-1][0]
    other = play(envs[1], mirror["action_signs"] * actions[:, mirror["action_order"]])[-1][0]
    other[9:11] *= -1  # its trot would be half a period further
    np.testing.assert_allclose(mirror["observation_signs"] * seen[mirror["observation_order"]], other, atol=0.15)
    assert np.abs(seen[:6]).max() > 0.3
    envs[1].reference = envs[1]._trot.action(envs[1].state, envs[1].command, envs[1]._phase() + np.pi)
    hidden, others = (np.array(env.privileged_observation()) for env in envs)
    np.testing.assert_allclose(mirror["privileged_signs"] * hidden[mirror["privileged_order"]], others, atol=0.15)


@in_both_simulators
def test_a_seed_repeats_and_each_kind_of_randomisation_has_an_effect(simulator, monkeypatch):
    monkeypatch.setattr("canter.envs.quadruped.env.SECONDS_BETWEEN_PUSHES", 0.2)

    def observations(**kwargs):
        env = make(simulator, **kwargs)
        return np.array([step[0] for step in trot(env, 120, seed=3)])

    kinds = {
        "mass_range": 0.2,
        "friction_range": 0.9,
        "strength_range": 0.2,
        "max_delay": 1,
        "sensor_noise": 1,
        "push_speed": 1,
    }
    nominal, none = observations(randomize=False), dict.fromkeys(kinds, 0)
    np.testing.assert_equal(observations(**none), nominal)
    np.testing.assert_equal(observations(), observations())
    for kind, amount in kinds.items():
        varied = observations(**none | {kind: amount})
        assert np.abs(varied - nominal).max() > 0.05, kind
        np.testing.assert_equal(varied[:, 6:11], nominal[:, 6:11])  # the commands


def test_motors_never_exceed_their_limits():
    env, largest = make(torque_limit=30), 0
    env.reset(seed=0)
    for action in np.random.default_rng(0).choice([-1.0, 1.0], (20, 12)):
        env.step(action)
        largest = max(largest, *map(abs, env.state.torques))
    assert largest == 30


def test_commands_change_within_an_episode_and_fill_their_ranges():
    commands = np.array([sample_command(np.random.default_rng(seed), 1, 1) for seed in range(1000)])
    assert np.hypot(commands[:, 0], commands[:, 1]).max() <= 1
    assert (commands.min(axis=0) < -0.95).all() & (commands.max(axis=0) > 0.95).all()
    assert 2 < len({tuple(step[0][6:9]) for step in play(make(randomize=False), [STAND] * 650)}) < 6


@pytest.mark.parametrize(
    ("command", "is_success"), [((0.12, 0.12, 0.25), True), ((0.15, 0.15, 0), False), ((0, 0, 0.31), False)]
)
def test_success_needs_both_mean_errors_to_be_small(command, is_success):
    assert play(make(randomize=False, command=command), [STAND] * 300)[-1][4]["is_success"] == is_success


@in_both_simulators
def test_a_fall_ends_the_episode_without_success(simulator):
    env = make(simulator, randomize=False, command=(0, 0, 0))
    play(env, [STAND] * 900)
    env.robot.push(0, 8)
    *_, info = next(step for step in (env.step(STAND) for _ in range(100)) if step[2])
    assert (info["fell"], info["is_success"], info["reward_fall"]) == (True, False, -2)
    assert info["speed_error"] < 0.2


@in_both_simulators
def test_a_frame_shows_the_robot(simulator):
    env = make(simulator, urdf=A1, render_mode="rgb_array")
    env.reset(seed=0)
    red, _, blue = env.render().transpose(2, 0, 1).astype(int)
    assert 1000 < (red > blue + 60).sum() < 20_000  # it is orange
