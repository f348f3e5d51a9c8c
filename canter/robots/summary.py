"""What was found in a URDF, as text for a person and as the metadata of an ONNX file."""

import math
from typing import Any

from canter.envs.aida import model as aida
from canter.envs.legged.state import CONTROL_PERIOD
from canter.envs.quadruped import observation
from canter.envs.quadruped.description import AIDA, read_description
from canter.envs.quadruped.setup import Setup

PER_JOINT = {"stance": "rad", "action_range": "rad", "kp": "N m/rad", "kd": "N m s/rad", "torque_limit": "N m"}


def summary(setup: Setup) -> list[str]:
    anatomy = setup.anatomy
    rows = [["leg", "joint", *PER_JOINT]] + [
        [anatomy.legs[index // 3].name, joint.name, *(f"{getattr(setup, name)[index] + 0:.4g}" for name in PER_JOINT)]
        for index, joint in enumerate(anatomy.joints)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        f"The robot '{anatomy.name}' weighs {anatomy.mass:.3g} kg, has legs of {anatomy.leg_length:.3g} m and stands "
        f"{setup.height:.3g} m high. Its feet are on {', '.join(leg.bodies[2].name for leg in anatomy.legs)}.",
        f"forward: {anatomy.forward}, up: {anatomy.up}, gait_period: {setup.gait_period:g} s, "
        f"step_height: {setup.step_height:g} m. Override any of these, or a column below, in env_kwargs.",
        *("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows),
    ]
    if setup.assumed_limits:
        lines.append(f"The URDF has no effort for {setup.assumed_limits} joints, so their torque_limit is a guess.")
    if anatomy.locked:
        lines.append(f"These joints are held at 0: {', '.join(anatomy.locked)}.")
    return lines


def export_metadata(setup: Setup) -> dict[str, Any]:
    """All that a controller needs around the network. docs/own-robot.md explains it."""
    anatomy, sensors = setup.anatomy, observation.Sensors(setup, 0)
    return {
        "name": anatomy.name,
        "sha256": setup.sha256,
        "urdf": aida.urdf_text() if setup.sha256 == read_description(AIDA).sha256 else None,  # she has no file
        "control_rate": round(1 / CONTROL_PERIOD),
        "gait_period": setup.gait_period,
        "seconds_to_stop": observation.SECONDS_TO_STOP,
        "forward": anatomy.forward,
        "up": anatomy.up,
        "height": setup.height,
        "joints": [joint.name for joint in anatomy.joints],
        "locked_joints": anatomy.locked,
        **{name: getattr(setup, name).tolist() for name in PER_JOINT},
        "limits": [[joint.lower, joint.upper] if math.isfinite(joint.lower) else None for joint in anatomy.joints],
        "units": PER_JOINT | {"limits": "rad", "control_rate": "Hz", "gait_period": "s", "height": "m"},
        "observation": {
            "parts": [{"name": name, "size": part.size, "unit": part.unit} for name, part in observation.PARTS.items()],
            "offset": sensors.offset.tolist(),
            "scale": sensors.scale.tolist(),
            "clip": observation.LIMIT,
        },
    }
