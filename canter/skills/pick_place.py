"""The functions of hyperparams/skillsets/pick_place.yml. They fit StackBullet-v0 too."""

import numpy as np

from canter.envs.gripper.env import CUBE, GRIPPER, TOLERANCE, Observation, PickPlace
from canter.envs.gripper.world import HALF_CUBE

CLOSE_ENOUGH = 0.015


def _with_goal(state: np.ndarray, part: slice, goal: np.ndarray) -> Observation:
    return {"observation": state[: PickPlace.state_size], "achieved_goal": state[part], "desired_goal": goal}


def _is_at(observation: Observation, part: slice, goal: np.ndarray, tolerance: float = CLOSE_ENOUGH) -> bool:
    return bool(np.square(observation["observation"][part] - goal).sum() < tolerance**2)


def above_the_cube(observation: Observation) -> list[float]:
    return [0, 0, 0.07]


def reach_observation(observation: Observation, parameters: np.ndarray, start: Observation) -> Observation:
    return _with_goal(observation["observation"][GRIPPER], GRIPPER, start["observation"][CUBE] + parameters)


def with_open_fingers(action: np.ndarray) -> np.ndarray:
    return np.append(action, 1)


def has_reached(observation: Observation, parameters: np.ndarray, start: Observation) -> bool:
    return _is_at(observation, GRIPPER, start["observation"][CUBE] + parameters)


def _lifted(parameters: np.ndarray, start: Observation) -> np.ndarray:
    return np.append(start["observation"][CUBE][:2], HALF_CUBE + parameters[0])


def grasp_observation(observation: Observation, parameters: np.ndarray, start: Observation) -> Observation:
    return _with_goal(observation["observation"], CUBE, _lifted(parameters, start))


def has_grasped(observation: Observation, parameters: np.ndarray, start: Observation) -> bool:
    return _is_at(observation, CUBE, _lifted(parameters, start), TOLERANCE)


def at_the_goal(observation: Observation) -> np.ndarray:
    return observation["desired_goal"]


def transfer_observation(observation: Observation, parameters: np.ndarray) -> Observation:
    return _with_goal(observation["observation"], CUBE, parameters)


def with_closed_fingers(action: np.ndarray) -> np.ndarray:
    return np.append(action, -1)


def has_transferred(observation: Observation, parameters: np.ndarray) -> bool:
    return _is_at(observation, CUBE, parameters)
