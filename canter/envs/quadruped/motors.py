"""The motors of both simulators: a PD controller for each joint, with a torque limit."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from canter.envs.legged.state import PerMotor, RobotState
from canter.envs.quadruped.setup import Setup


class Simulator(Protocol):
    def rebuild_world(self) -> None: ...

    def reset(self, angles: PerMotor, mass_scales: np.ndarray, friction: float) -> None:
        """`mass_scales` has a factor for each of `model.LINKS`."""

    def drive(self, motors: "Motors") -> None:
        """Simulate one control period."""

    def push(self, along_x: float, along_y: float) -> None: ...

    def measure(self) -> RobotState: ...

    def close(self) -> None: ...


class Gains(NamedTuple):
    kp: float
    kd: float
    limit: float


class Motors:
    """One episode's motors. `strength` scales each one's gains, and `delay` is in substeps."""

    def __init__(self, setup: Setup, strength: np.ndarray, delay: int) -> None:
        limits = setup.torque_limit * np.minimum(strength, 1)
        self._gains = list(map(Gains, (setup.kp * strength).tolist(), (setup.kd * strength).tolist(), limits.tolist()))
        self._bounds = np.array([(joint.lower, joint.upper) for joint in setup.anatomy.joints]).T
        self._setup, self._delay = setup, delay
        self._earlier = self.targets = setup.stance.tolist()

    def aim(self, action: np.ndarray) -> None:
        targets = self._setup.stance + self._setup.action_range * action
        self._earlier, self.targets = (
            self.targets,
            np.minimum(np.maximum(targets, self._bounds[0]), self._bounds[1]).tolist(),
        )

    def substeps(self) -> Iterator[PerMotor]:
        """Yield the target angles that hold in each substep of a control period."""
        for substep in range(self._setup.substeps):
            yield self._earlier if substep < self._delay else self.targets

    def torques(self, targets: PerMotor, angles: PerMotor, speeds: PerMotor) -> PerMotor:
        return [
            limit if (torque := kp * (target - angle) - kd * speed) > limit else -limit if torque < -limit else torque
            for (kp, kd, limit), target, angle, speed in zip(self._gains, targets, angles, speeds, strict=True)
        ]
