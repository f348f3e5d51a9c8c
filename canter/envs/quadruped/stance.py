"""Finds the joint angles in which a robot stands, by inverse kinematics."""

import itertools
import math

import numpy as np
from scipy.optimize import least_squares

from canter.envs.quadruped.anatomy import Anatomy
from canter.envs.quadruped.bodies import Body, Hulls, outline
from canter.envs.quadruped.leg import Leg
from canter.envs.quadruped.urdf import UrdfError

GRAVITY = 9.81
# How far a leg is stretched, as a share of its length. Later ones are for narrow limits or weak motors.
STRETCHES = (0.83, 0.75, 0.9, 0.67, 0.6, 0.5)
ROOM = 0.2  # in rad, that a joint needs on each side of its stance
TROT_LOAD = 0.5  # the share of the weight on one foot


def find_stance(anatomy: Anatomy, efforts: np.ndarray) -> np.ndarray:
    """Return the angles of each leg. Feet are under their hips, around the centre of mass, and knees point back."""
    found, stuck = [], anatomy.legs[0]
    for stretch in STRETCHES:
        angles, shift = [], np.zeros(3)
        for _ in range(2):  # the first pass finds the centre of mass
            targets = _footholds(anatomy, stretch) + shift
            solutions = [_solve(leg, target) for leg, target in zip(anatomy.legs, targets, strict=True)]
            if len(angles := [each for each in solutions if each is not None]) < 4:
                stuck = anatomy.legs[[each is None for each in solutions].index(True)]
                break
            shift += (centre_of_mass(anatomy, np.array(angles)) - targets.mean(axis=0)) * (1, 0, 0)
        else:
            found.append(stance := np.array(angles))
            if (TROT_LOAD * abs(weight_torques(anatomy, stance)) < 0.8 * efforts).all():
                return stance
    if not found:
        names = ", ".join(f"'{joint.name}'" for joint in stuck.joints)
        raise UrdfError(
            f"within their limits, the joints {names} cannot put their foot under the hip. Set stance, or correct up."
        )
    return min(found, key=lambda stance: abs(weight_torques(anatomy, stance) / efforts).max())


def weight_torques(anatomy: Anatomy, stance: np.ndarray) -> np.ndarray:
    """Each joint's torque if its foot bore the whole weight."""
    heights = [leg.jacobian(angles)[2] for leg, angles in zip(anatomy.legs, stance, strict=True)]
    return np.asarray(np.negative(heights) * anatomy.mass * GRAVITY)


def centre_of_mass(anatomy: Anatomy, stance: np.ndarray) -> np.ndarray:
    moments = [
        body.mass * leg.point(angles, index, body.centre)
        for leg, angles in zip(anatomy.legs, stance, strict=True)
        for index, body in enumerate(leg.bodies)
    ]
    return np.asarray(np.sum(moments, axis=0) / anatomy.mass)


def lowest_point(body: Body, motion: np.ndarray, hulls: Hulls) -> float:
    outlines = [outline(shape._replace(pose=motion @ shape.pose), hulls) for shape in body.collisions]
    return min((float(points[:, 2].min()) - radius for points, radius in outlines), default=math.inf)


def _sprawls(leg: Leg) -> bool:
    """Whether the first joint swings the leg about the vertical, as a spider's does."""
    return bool(abs(leg.joints[0].axis[2]) > 0.7)


def _footholds(anatomy: Anatomy, stretch: float) -> np.ndarray:
    footholds = []
    for leg in anatomy.legs:
        (shoulder, hip, _), (thigh, calf), across = leg.pivots, leg.lengths, leg.joints[1].axis
        foothold = hip + across * ((leg.foot - hip) @ across)
        if _sprawls(leg):
            outward = np.cross(across, (0, 0, 1))
            outward *= math.copysign(1 / np.linalg.norm(outward), outward @ (hip - shoulder + 0.01 * shoulder))
            footholds.append(foothold + thigh * outward - (0, 0, stretch * calf))
        else:
            footholds.append(foothold - (0, 0, stretch * (thigh + calf)))
    level = np.array(footholds)
    level[:, 2] = level[:, 2].mean()
    return level


def _solve(leg: Leg, target: np.ndarray) -> np.ndarray | None:
    """A leg can reach a point in up to four ways, so try several starts."""
    lower, upper = np.array([(joint.lower, joint.upper) for joint in leg.joints]).T
    room = np.minimum(ROOM, (upper - lower) / 4)
    bounds = (
        np.maximum(lower + room, np.minimum(upper - math.tau, -math.pi)),
        np.minimum(upper - room, np.maximum(lower + math.tau, math.pi)),
    )
    solutions = []
    for shares in itertools.product((0.5,), (0.25, 0.5, 0.75), (0.25, 0.75)):
        start = bounds[0] + np.multiply(shares, bounds[1] - bounds[0])
        fit = least_squares(lambda angles: leg.foot_at(angles) - target, start, leg.jacobian, bounds, max_nfev=30)
        if np.linalg.norm(fit.fun) < 0.002 * leg.lengths.sum():
            solutions.append(fit.x)

    def awkwardness(angles: np.ndarray) -> float:
        ahead, _, above = leg.point(angles, 1, leg.pivots[2])
        return float(abs(angles[0]) + (-above if _sprawls(leg) else ahead) / leg.lengths.sum())

    return min(solutions, key=awkwardness, default=None)
