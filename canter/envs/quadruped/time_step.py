"""How much damping a time step can simulate, and how short it must be for given gains."""

import math

import numpy as np
from scipy.linalg import block_diag

from canter.envs.legged.state import CONTROL_PERIOD, MOTORS
from canter.envs.quadruped.anatomy import Anatomy
from canter.envs.quadruped.urdf import UrdfError

FEWEST_SUBSTEPS, MOST_SUBSTEPS_FOR_DAMPING, MOST_SUBSTEPS = 4, 12, 40
# Of kd * dt / inertia, with the trunk held and free. At 2, a joint buzzes. A free trunk averages the randomised legs.
STABLE_DAMPING, STABLE_FREE_DAMPING = 1.2, 1.8


def stable_damping(anatomy: Anatomy, stance: np.ndarray, least: np.ndarray) -> np.ndarray:
    """The most damping that the usual time step can simulate, or a shorter one if that gives less than `least`."""
    mobilities = _mobilities(anatomy, stance)
    inertias = [1 / np.sqrt(mobility.diagonal()) for mobility in mobilities]
    shares = [each / _fastest_rate(mobility, each) for mobility, each in zip(mobilities, inertias, strict=True)]
    usual = 0.99 * STABLE_DAMPING * FEWEST_SUBSTEPS / CONTROL_PERIOD * np.concatenate(shares)
    wanted = math.ceil(FEWEST_SUBSTEPS * max(least / usual))
    return np.asarray(usual * (np.clip(wanted, FEWEST_SUBSTEPS, MOST_SUBSTEPS_FOR_DAMPING) / FEWEST_SUBSTEPS))


def count_substeps(anatomy: Anatomy, stance: np.ndarray, kp: np.ndarray, kd: np.ndarray) -> int:
    """A light leg or trunk with stiff gains needs a shorter time step."""
    own = np.array([joint.damping for joint in anatomy.joints])
    legs = zip(_mobilities(anatomy, stance), kp.reshape(4, 3), (kd + own).reshape(4, 3), strict=True)
    rates = [
        max(math.sqrt(_fastest_rate(mobility, stiffness)), _fastest_rate(mobility, damping) / STABLE_DAMPING)
        for mobility, stiffness, damping in legs
    ]
    rates.append(_fastest_rate(_free_mobility(anatomy, stance), kd + own) / STABLE_FREE_DAMPING)
    if (count := math.ceil(CONTROL_PERIOD * max(rates))) <= MOST_SUBSTEPS:
        return max(count, FEWEST_SUBSTEPS)
    if (own > kd).any():
        joint = anatomy.joints[int((own - kd).argmax())]
        raise UrdfError(f"the joint '{joint.name}' has a damping of {joint.damping:g}, too much to simulate. Lower it.")
    lightest = [*(leg.bodies[2] for leg in anatomy.legs), anatomy.trunk][rates.index(max(rates))]
    raise UrdfError(f"the link '{lightest.name}' has too little inertia to simulate with this kp and kd. Lower them.")


def _fastest_rate(mobility: np.ndarray, gains: np.ndarray) -> float:
    return float(np.abs(np.linalg.eigvals(mobility * gains)).max())


def _mobilities(anatomy: Anatomy, stance: np.ndarray) -> list[np.ndarray]:
    """For each leg, its joints' accelerations by their torques, while the trunk is held."""
    return [np.linalg.inv(leg.mass_matrix(each)) for leg, each in zip(anatomy.legs, stance.reshape(4, 3), strict=True)]


def _free_mobility(anatomy: Anatomy, stance: np.ndarray) -> np.ndarray:
    """The same for all joints, while the trunk is free and so shakes with them."""
    total = block_diag(anatomy.trunk.mass * np.eye(3), anatomy.trunk.inertia, np.zeros((MOTORS, MOTORS)))
    for index, (leg, angles) in enumerate(zip(anatomy.legs, stance.reshape(4, 3), strict=True)):
        speeds = [*range(6), *range(6 + 3 * index, 9 + 3 * index)]
        total[np.ix_(speeds, speeds)] += leg.free_mass_matrix(angles)
    return np.asarray(np.linalg.inv(total)[6:, 6:])
