"""From a URDF to legs, a stance and gains, or to a message."""

import math
import re

import numpy as np
import pybullet
import pytest
from urdfs import A1, LAIKAGO, MINI_CHEETAH, TETRAHEDRON, edited_aida

from canter import CanterError
from canter.envs.aida import model as aida
from canter.envs.bullet import Bullet
from canter.envs.quadruped.arguments import RobotArguments
from canter.envs.quadruped.description import find_urdf
from canter.envs.quadruped.setup import setup_of
from canter.envs.quadruped.stance import centre_of_mass


def setup(urdf="aida", **arguments):
    return setup_of(RobotArguments(urdf=urdf, **arguments))


def feet_of(found):
    return np.array(
        [leg.foot_at(each) for leg, each in zip(found.anatomy.legs, found.stance.reshape(4, 3), strict=True)]
    )


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my robot" / "urdf" / "robot.urdf"


def test_aidas_anatomy_is_that_of_her_model():
    found = setup()
    assert [joint.name for joint in found.anatomy.joints] == [
        f"{leg}_{joint}" for leg in aida.LEGS for joint in aida.JOINTS
    ]
    assert (found.anatomy.mass, found.anatomy.leg_length) == pytest.approx((37.2, 0.56))
    assert found.foot_radii == pytest.approx([aida.FOOT_RADIUS] * 4)
    assert found.torque_limit.tolist() == [aida.MAX_TORQUE] * 12


# Not the Mini Cheetah: its thighs' moments are slightly impossible, so PyBullet takes them as 0.
@pytest.mark.parametrize("urdf", [A1, LAIKAGO, "quadruped/spirit40.urdf"])
def test_the_kinematics_and_inertias_are_those_that_pybullet_reads(urdf):
    anatomy, bullet = setup(urdf).anatomy, Bullet()
    flags = pybullet.URDF_USE_INERTIA_FROM_FILE | pybullet.URDF_IGNORE_VISUAL_SHAPES
    body = bullet.loadURDF(str(find_urdf(urdf)), useFixedBase=True, flags=flags)
    infos = [bullet.getJointInfo(body, index) for index in range(bullet.getNumJoints(body))]
    moving = [info for info in infos if info[2] != pybullet.JOINT_FIXED]
    names, angles = [info[1].decode() for info in moving], np.random.default_rng(0).uniform(-1, 1, 12)
    for info, angle in zip(moving, angles, strict=True):
        bullet.resetJointState(body, info[0], angle)
    masses, shifts = np.array(bullet.calculateMassMatrix(body, angles.tolist())), []
    for leg in anatomy.legs:
        ids = [names.index(joint.name) for joint in leg.joints]
        np.testing.assert_allclose(leg.mass_matrix(angles[ids]), masses[np.ix_(ids, ids)], atol=2e-5)
        shifts.append(bullet.getLinkState(body, moving[ids[2]][0], False, True)[4] - leg.axes(angles[ids])[1][2])
    assert np.ptp(shifts, axis=0).max() < 1e-5  # the two frames differ only in their origin


@pytest.mark.parametrize("urdf", ["aida", A1, LAIKAGO, MINI_CHEETAH, "quadruped/vision60.urdf"])
def test_the_stance_is_level_and_balanced_with_the_knees_behind(urdf):
    found = setup(urdf)
    feet, stance = feet_of(found), found.stance.reshape(4, 3)
    assert np.sign(feet[:, :2]).tolist() == [[1, 1], [1, -1], [-1, 1], [-1, -1]]
    assert np.ptp(feet[:, 2]) < 0.002
    assert abs(feet[:, 0].mean() - centre_of_mass(found.anatomy, stance)[0]) < 0.005
    for leg, angles, foot in zip(found.anatomy.legs, stance, feet, strict=True):
        assert leg.axes(angles)[1][2, 0] < foot[0] - 0.05


@pytest.mark.parametrize(
    ("rpy", "axes"),
    [((0, 0, 1), ("y", "z")), ((0, 0, 2), ("-x", "z")), ((1, 0, 0), ("x", "-y")), ((2, 0, 0), ("x", "-z"))],
)
def test_a_robot_that_is_turned_in_its_root_frame_is_the_same_robot(rpy, axes, path):
    with edited_aida(path) as robot:
        robot.add('<link name="world"/>')
        origin = f'<origin xyz="1 2 3" rpy="{" ".join(str(each * math.pi / 2) for each in rpy)}"/>'
        robot.add(f'<joint name="mount" type="floating"><parent link="world"/><child link="trunk"/>{origin}</joint>')
    found = setup(path)
    assert (found.anatomy.forward, found.anatomy.up) == axes
    np.testing.assert_allclose(feet_of(found), feet_of(setup()), atol=1e-3)


def test_knees_that_bend_only_forward_do_so(path):
    with edited_aida(path) as robot:
        for leg in ("rear_left", "rear_right"):
            robot.joint(f"{leg}_knee").find("limit").attrib.update(lower="0.2", upper="2.6")
            robot.joint(f"{leg}_hip").find("limit").attrib.update(lower="-1.8", upper="0.8")
    assert np.sign(setup(path).stance[2::3]).tolist() == [-1, -1, 1, 1]


def test_a_head_and_a_tail_are_held_and_count_as_the_trunks_mass(path):
    with edited_aida(path) as robot:
        robot.attach("neck", "trunk")
        robot.attach("head", "neck")
        robot.attach("tail", "trunk")
    anatomy = setup(path).anatomy
    assert (anatomy.locked, anatomy.trunk.mass) == (["neck_joint", "head_joint", "tail_joint"], pytest.approx(22.6))


@pytest.mark.parametrize(
    "name", ["../meshes/a.OBJ", "package://my robot/meshes/a.OBJ", "package://renamed/meshes/a.OBJ"]
)
def test_a_mesh_is_found_as_ros_would(name, path):
    with edited_aida(path) as robot:
        robot.add_mesh(name)
    (path.parents[1] / "meshes").mkdir()
    (path.parents[1] / "meshes/a.OBJ").write_text(TETRAHEDRON)
    np.testing.assert_allclose(np.ptp(setup(path).anatomy.hulls[name], axis=0), 0.1, 1e-5)


def test_a_mesh_in_millimetres_is_refused(path):
    with edited_aida(path) as robot:
        robot.add_mesh("a.obj")
    (path.parent / "a.obj").write_text(TETRAHEDRON.replace("0.1", "100"))
    with pytest.raises(CanterError, match=r"the mesh 'a\.obj' of the link 'trunk' is 100 m long"):
        setup(path)


def test_a_file_from_windows_reads_the_same(path):
    path.parent.mkdir(parents=True)
    text = f'\ufeff<?xml version="1.0" encoding="utf-8"?>\n<!-- für Aida -->\n{aida.urdf_text()}'
    path.write_text(text, "utf-8", newline="\r\n")
    assert setup(path).stance.tolist() == setup().stance.tolist()


def without(element, tag):
    element.remove(element.find(tag))


def wheel_for_a_calf(robot):
    robot.remove("rear_left_foot"), robot.remove("rear_left_ankle")
    robot.link("rear_left_calf").find("collision/origin").attrib.update(xyz="0 0 0", rpy="1.5708 0 0")
    robot.link("rear_left_calf").find("collision/geometry/*").tag = "cylinder"


def spine(robot):
    robot.attach("hips", "trunk")
    for side in ("left", "right"):
        robot.joint(f"rear_{side}_abduction").find("parent").set("link", "hips")


FAULTS = {
    "the mesh 'meshes/gone.stl' of the link 'rear_left_thigh' is missing": lambda robot: robot.add_mesh(
        "meshes/gone.stl", "rear_left_thigh", "visual"
    ),
    "the link 'rear_left_calf' has no inertia": lambda robot: without(robot.link("rear_left_calf"), "inertial"),
    "the link 'trunk' has no inertia, or one that no body": lambda robot: (
        robot.link("trunk").find("inertial/inertia").set("ixx", "0")
    ),
    "the joint 'wheel_joint' turns a wheel": lambda robot: robot.attach("wheel", "front_left_foot"),
    "the joint 'rear_left_knee' turns a wheel": wheel_for_a_calf,
    "the link 'trunk' has 3 legs, which start at the joints 'front_left_abduction'": lambda robot: robot.remove(
        "rear_left"
    ),
    "the joint 'hips_joint' carries several limbs": spine,
    "'rear_left_abduction' to 'rear_left_hip' has 2 that move": lambda robot: robot.joint("rear_left_knee").set(
        "type", "fixed"
    ),
    "the joint 'rear_left_knee' is prismatic": lambda robot: robot.joint("rear_left_knee").set("type", "prismatic"),
    "the joint 'rear_left_hip' cannot move": lambda robot: without(robot.joint("rear_left_hip"), "limit"),
    "the joint 'rear_left_knee' needs 1": lambda robot: robot.joint("rear_left_knee").find("limit").set("effort", "1"),
    "the joints 'rear_left_abduction', 'rear_left_hip', 'rear_left_knee' cannot put their foot": lambda robot: (
        robot.joint("rear_left_hip").find("limit").set("lower", "1.6")
    ),
    "the link 'trunk' has <mass value=\"2,5\">, which is not a number": lambda robot: (
        robot.link("trunk").find("inertial/mass").set("value", "2,5")
    ),
    "the joint 'rear_left_hip' names the link 'rear_left_thigh', which does not": lambda robot: robot.remove(
        "rear_left_thigh"
    ),
    "the joint 'rear_left_knee' has limits beyond a whole turn": lambda robot: (
        robot.joint("rear_left_knee").find("limit").attrib.update(lower="-150", upper="-10")
    ),
    "the joint 'rear_left_knee' has a damping of 500": lambda robot: robot.add(
        '<dynamics damping="500"/>', robot.joint("rear_left_knee")
    ),
    "no joint connects the link 'spare'": lambda robot: robot.add('<link name="spare"/>'),
    "it has xacro macros": lambda robot: robot.add('<x:leg xmlns:x="http://ros.org/wiki/xacro"/>'),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_urdf_that_will_not_do_gets_one_line_that_names_the_part(message, path):
    with edited_aida(path) as robot:
        FAULTS[message](robot)
    with pytest.raises(CanterError, match=f"^{re.escape(str(path))}: [^\n]*{re.escape(message)}[^\n]*$"):
        setup(path)


def test_a_spine_can_be_locked_and_a_missing_inertia_estimated(path):
    with edited_aida(path) as robot:
        spine(robot)
        robot.link("trunk").find("inertial/inertia").attrib.update(ixx="0", iyy="0", izz="0")
    trunk = setup(path, locked_joints=["hips_joint"], estimate_inertia=True).anatomy.trunk
    assert trunk.inertia.diagonal() == pytest.approx(np.add(aida.SOLIDS["trunk"].inertia, 1e-3))


def test_each_value_can_be_given_for_all_joints_each_leg_or_by_name():
    found = setup(
        kp=100, kd=[1, 2, 0.5], stance=[0.1, 0.6, -1.2] * 4, torque_limit={"rear_left_knee": 50}, gait_period=0.5
    )
    assert (found.kp.tolist(), found.kd.tolist()) == ([100] * 12, [1, 2, 0.5] * 4)
    assert (found.stance.tolist(), found.gait_period) == ([0.1, 0.6, -1.2] * 4, 0.5)
    assert found.torque_limit.tolist() == [40] * 8 + [50] + [40] * 3
    assert (found.mirror(), bool(setup().mirror())) == (None, True)
    assert setup(kd=30).substeps > 4 * setup().substeps


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kp": [1, 2]}, "kp has 2 numbers"),
        ({"kp": 0}, "kp must be positive"),
        ({"kd": {"rear_left_kne": 1}}, "no joint of a leg. Did you mean"),
        ({"stance": 0}, "puts the joint 'front_left_knee' at 0, outside its limits"),
        ({"stance": [0, -0.7, -1.5], "torque_limit": 200}, "in this stance the robot would fall"),
        ({"step_height": 5}, "step_height is 5 m"),
        ({"kd": 1e4}, "too little inertia"),
        ({"urdf": "gone.urdf"}, "gone.urdf: there is no such file"),
    ],
)
def test_a_bad_override_is_refused(given, message):
    with pytest.raises(CanterError, match=message):
        setup(**given)
