"""What the actor sees: only what a real robot's IMU and encoders sense, its command, and its own last actions."""

import math
from typing import Any, NamedTuple

import numpy as np

from canter.envs.legged.state import MOTORS, RobotState
from canter.envs.quadruped.commands import Command
from canter.envs.quadruped.setup import Setup

LIMIT = 10.0
REMEMBERED_ACTIONS = 2
SECONDS_TO_STOP = 1.0  # the gait's clock runs on after a command of 0, since stopping takes some steps
PRIVILEGED_SIZE = 3 + MOTORS  # for a critic: the trunk's velocity, and the reference trot's action


class Part(NamedTuple):
    size: int
    unit: str
    noise: float  # the standard deviation, in that unit


PARTS = {
    "gravity": Part(3, "unit vector", 0.02),
    "angular_velocity": Part(3, "rad/s", 0.1),
    "command": Part(3, "m/s, m/s, rad/s", 0),
    "gait_phase": Part(2, "cosine, sine", 0),
    "joint_angles": Part(MOTORS, "rad", 0.01),
    "joint_speeds": Part(MOTORS, "rad/s", 0.5),
    "last_actions": Part(REMEMBERED_ACTIONS * MOTORS, "-1 to 1, newest first", 0),
}
SIZE = sum(part.size for part in PARTS.values())


class Sensors:
    """The observation is (reading - offset) * scale, clipped to LIMIT."""

    def __init__(self, setup: Setup, noise: float) -> None:
        def joined(default: float, **by_part: Any) -> np.ndarray:
            return np.concatenate(
                [np.broadcast_to(by_part.get(name, default), part.size) for name, part in PARTS.items()]
            )

        speeds = setup.gait_period / math.tau / setup.action_range
        self.offset = joined(0, gravity=(0, 0, -1), joint_angles=setup.stance)
        self.scale = joined(
            1,
            gravity=5,
            angular_velocity=0.5,
            command=(2, 2, 1.5),
            joint_angles=2 / setup.action_range,
            joint_speeds=1.5 * speeds,
        )
        self._noise = noise * joined(0, **{name: part.noise for name, part in PARTS.items()})

    def observe(
        self, state: RobotState, command: Command, phase: float | None, actions: list[float], rng: np.random.Generator
    ) -> np.ndarray:
        clock = (0, 0) if phase is None else (math.cos(phase), math.sin(phase))
        readings = [
            *(-state.forward[2], -state.left[2], -state.up[2]),
            *state.in_body_frame(*state.angular_velocity),
            *command,
            *clock,
            *state.angles,
            *state.joint_speeds,
            *actions,
        ]
        scaled = (readings + self._noise * rng.standard_normal(SIZE) - self.offset) * self.scale
        return np.minimum(np.maximum(scaled, -LIMIT), LIMIT).astype(np.float32)


def mirror_of(setup: Setup) -> dict[str, list[int] | list[float]] | None:
    """Left and right change places, and the trot is half a period further."""
    if (joints := setup.mirror()) is None:
        return None
    (order, signs), trunk_signs = joints, [1.0, -1, 1, -1, 1, -1, 1, -1, -1, -1, -1]
    starts = range(len(trunk_signs), SIZE, MOTORS)
    return {
        "observation_order": [*range(len(trunk_signs)), *(start + joint for start in starts for joint in order)],
        "observation_signs": trunk_signs + signs * len(starts),
        "privileged_order": [0, 1, 2, *(3 + joint for joint in order)],
        "privileged_signs": [1.0, -1, 1, *signs],
        "action_order": order,
        "action_signs": signs,
    }
