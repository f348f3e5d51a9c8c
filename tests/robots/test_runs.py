"""A run keeps its robot, says what was found in it, and exports it."""

import json
import shutil
from pathlib import Path

import onnxruntime
import pytest
from harness import SMALL_FLAGS
from urdfs import A1, TETRAHEDRON, edited_aida

import canter
from canter.config.env_overrides import with_env_overrides
from canter.config.features import load_files
from canter.vec_env.single import make_env

TRAIN = ["train", "--algo", "td3", "--env", "QuadrupedBullet-v0", "-n", 64, "--eval-episodes", 1, "--engine", "sb3"]
ROBOT = ["--env-kwargs", "urdf:robot/my.urdf", "max_episode_steps:20", "kp:150"]
RUN = "logs/td3/QuadrupedBullet-v0_1"


def write_robot(trunk_mass=20):
    with edited_aida(Path("robot/my.urdf")) as robot:
        robot.link("trunk").find("inertial/mass").set("value", str(trunk_mass))
        robot.add_mesh("hump.obj")
        robot.add_mesh("hump.obj", tag="visual")
    Path("robot/hump.obj").write_text(TETRAHEDRON)


@pytest.fixture
def output(cli):
    write_robot()
    status, output, _ = cli(*TRAIN, *ROBOT, *SMALL_FLAGS, "n_envs:1")
    assert status == 0
    return output


def mass_in(run):
    return canter.load(run).make_env().unwrapped.setup.anatomy.mass


def test_training_and_the_zero_policy_print_what_was_found(cli, output):
    status, standing, _ = cli(
        "enjoy", "--env", "QuadrupedBullet-v0", "--policy", "zero", *ROBOT, "-n", 20, "--gif", "a.gif"
    )
    assert (status, Path("a.gif").is_file(), "fell 0" in standing) == (0, True, True)
    for text in (output, standing):
        assert "weighs 35.2 kg, has legs of 0.56 m" in text
        assert [line.split()[4::2] for line in text.splitlines() if "rear_right_knee" in line] == [["150", "40"]]


def test_a_run_keeps_its_robot_when_the_files_change_or_go(cli, output):
    score = cli("eval", RUN)[1]
    write_robot(trunk_mass=30)
    assert cli("eval", RUN)[1] == score != cli("eval", RUN, "--env-kwargs", "urdf:robot/my.urdf")[1]
    assert cli("train", "-i", RUN, "-n", 8)[0] == 0
    assert mass_in(RUN[:-1] + "2") == pytest.approx(45.2)

    shutil.rmtree("robot")
    assert cli("eval", RUN)[1] == score
    assert cli("train", "-i", RUN, "-n", 8)[0] == 0
    assert mass_in(RUN[:-1] + "3") == pytest.approx(35.2)
    with pytest.warns(UserWarning, match="robot/my.urdf: the file is missing. The robot is drawn with its collision"):
        assert cli("enjoy", RUN, "--gif", "-n", 4)[0] == 0


def test_a_run_with_a_description_of_version_1_keeps_the_motors_that_it_had(cli):
    """Version 1 did not store its proportions. The figures are those that it printed for the A1."""
    arguments = ["--env-kwargs", f"urdf:{A1}", "max_episode_steps:20"]
    assert cli(*TRAIN, *arguments, *SMALL_FLAGS, "n_envs:1")[0] == 0
    agent = canter.load(RUN)
    first = {name: agent._spec.robots[A1][name] for name in ("urdf", "hulls", "digests")} | {"format_version": 1}
    stored = agent._spec.model_copy(update={"robots": {A1: first}})
    for spec in (stored, load_files(stored, stored), with_env_overrides(stored, {"urdf": A1}, None)):
        setup = make_env(spec).unwrapped.setup
        found = [*setup.kp[:3], *setup.kd[:3], *setup.action_range[:3], setup.gait_period]
        assert found == pytest.approx([63.55, 63.55, 63.55, 1.59, 1.3, 0.69, 0.36, 0.38, 0.62, 0.28], abs=0.006)
    assert agent.make_env().unwrapped.setup.kp[0] < 55


def test_an_edited_robot_does_not_get_the_earlier_ones_replay_buffer(cli):
    write_robot()
    assert cli(*TRAIN, *ROBOT, "--save-replay-buffer", *SMALL_FLAGS, "n_envs:1")[0] == 0
    again = "train", "-i", RUN, "-n", 8, "--engine", "sb3", *SMALL_FLAGS, "n_envs:1"
    assert "statistics, replay buffer of" in cli(*again)[1]
    write_robot(trunk_mass=30)
    assert "not the replay buffer, since the robot differs" in cli(*again)[1]


def test_a_trial_is_not_repeated_on_an_edited_robot(cli):
    write_robot()
    assert cli("tune", *TRAIN[1:], *ROBOT, "--study-name", "s", "--n-trials", 1, *SMALL_FLAGS, "n_envs:1")[0] == 0
    assert cli("train", "--study-name", "s", "--trial-id", 0)[0] == 0
    write_robot(trunk_mass=30)
    assert (
        "robot/my.urdf is no longer the robot that trial 0 had" in cli("train", "--study-name", "s", "--trial-id", 0)[2]
    )


def test_a_changed_mesh_is_named(cli, output):
    Path("robot/hump.obj").write_text(TETRAHEDRON.replace("0.1", "0.2"))
    with pytest.warns(UserWarning, match="the mesh 'hump.obj' has changed"):
        assert cli("enjoy", RUN, "--gif", "-n", 4)[0] == 0


def test_the_second_simulator_gets_the_same_robot(cli):
    pytest.importorskip("mujoco")
    write_robot()
    assert cli(*TRAIN, *ROBOT, "--eval-env", "QuadrupedMujoco-v0", *SMALL_FLAGS, "n_envs:1")[0] == 0
    shutil.rmtree("robot")
    assert "on QuadrupedMujoco-v0" in cli("eval", RUN)[1]


def test_the_onnx_file_says_how_to_drive_the_robot(cli, output):
    assert cli("export", RUN, "-o", "policy.onnx")[0] == 0
    robot = json.loads(onnxruntime.InferenceSession("policy.onnx").get_modelmeta().custom_metadata_map["canter"])[
        "robot"
    ]
    assert robot["joints"][2:4] == ["front_left_knee", "front_right_abduction"]
    assert (robot["control_rate"], robot["kp"], robot["units"]["kp"]) == (50, [150] * 12, "N m/rad")
    assert sum(part["size"] for part in robot["observation"]["parts"]) == len(robot["observation"]["scale"]) == 59


def test_a_bad_urdf_leaves_no_run(cli):
    with edited_aida(Path("robot/my.urdf")) as robot:
        robot.remove("rear_left")
    status, _, error = cli(*TRAIN, *ROBOT)
    assert (status, len(error.splitlines()), Path("logs").exists()) == (2, 1, False)
    assert "has 3 legs" in error
