"""One leg's kinematics, in the trunk's frame: x forward, y left and z up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from canter.envs.quadruped.bodies import Body
from canter.envs.quadruped.urdf import Joint


@dataclass(frozen=True)
class Leg:
    name: str
    joints: Sequence[Joint]  # from the trunk outward
    bodies: Sequence[Body]  # those that they move
    foot: np.ndarray  # with every joint at 0

    @property
    def pivots(self) -> np.ndarray:
        return np.array([joint.pose[:3, 3] for joint in self.joints])

    @property
    def lengths(self) -> np.ndarray:
        """Of the thigh and the calf, across the knee's axis."""
        _, hip, knee = self.pivots
        return np.asarray(np.linalg.norm(np.cross([knee - hip, self.foot - knee], self.joints[2].axis), axis=1))

    def motions(self, angles: np.ndarray) -> np.ndarray:
        """For each body, the 4x4 matrix that takes its points from where they are at angles of 0."""
        turns = Rotation.from_rotvec([joint.axis * angle for joint, angle in zip(self.joints, angles, strict=True)])
        motions, motion = [], np.eye(4)
        for turn, pivot in zip(turns.as_matrix(), self.pivots, strict=True):
            step = np.eye(4)
            step[:3, :3], step[:3, 3] = turn, pivot - turn @ pivot
            motions.append(motion := motion @ step)
        return np.array(motions)

    def point(self, angles: np.ndarray, body: int, at_zero: np.ndarray) -> np.ndarray:
        motion = self.motions(angles)[body]
        return np.asarray(at_zero @ motion[:3, :3].T + motion[:3, 3])

    def foot_at(self, angles: np.ndarray) -> np.ndarray:
        return self.point(angles, 2, self.foot)

    def axes(self, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each joint's direction, and a point on it."""
        turns, shifts = self.motions(angles)[:, :3, :3], self.motions(angles)[:, :3, 3]
        directions = np.einsum("jab,jb->ja", turns, [joint.axis for joint in self.joints])
        return directions, np.einsum("jab,jb->ja", turns, self.pivots) + shifts

    def jacobian(self, angles: np.ndarray) -> np.ndarray:
        """The foot's velocity for each joint's, as columns."""
        directions, pivots = self.axes(angles)
        return np.cross(directions, self.foot_at(angles) - pivots).T

    def mass_matrix(self, angles: np.ndarray) -> np.ndarray:
        """The inertia that the three motors feel while the foot is in the air and the trunk is held still."""
        return self.free_mass_matrix(angles)[6:, 6:]

    def free_mass_matrix(self, angles: np.ndarray) -> np.ndarray:
        """The leg's inertia for nine speeds: the trunk's velocity, its angular velocity, and the joints' speeds."""
        (directions, pivots), total = self.axes(angles), np.zeros((9, 9))
        for index, (body, motion) in enumerate(zip(self.bodies, self.motions(angles), strict=True)):
            spin = np.vstack([np.zeros((3, 3)), np.eye(3), directions * (np.arange(3) <= index)[:, None]])
            arms = self.point(angles, index, body.centre) - np.vstack([np.zeros((6, 3)), pivots])
            speed, turn = np.eye(9, 3) + np.cross(spin, arms), motion[:3, :3]
            total += body.mass * speed @ speed.T + spin @ turn @ body.inertia @ turn.T @ spin.T
        return total
