"""The tasks. They differ in how an episode starts, and in what must come to the goal."""

from typing import Annotated, Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np
import pydantic
from gymnasium import spaces

from canter.envs.arguments import checked_arguments
from canter.envs.display import Screen
from canter.envs.gripper import view
from canter.envs.gripper.world import CONTROL_PERIOD, HALF_CUBE, HIGH, LOW, WIDEST_GAP, World

TOLERANCE = 0.03
# Where cubes, goals and the gripper are drawn from.
FIELD = np.array([-0.15, -0.15, HALF_CUBE]), np.array([0.15, 0.15, 0.22])
LIFT, CLEAR_OF_THE_CUBE = (0.05, 0.08), 0.07
NEAR_THE_CUBE = np.array([-0.035, -0.035, 0.045]), np.array([0.035, 0.035, 0.1])
# Parts of the key `observation`.
GRIPPER, CUBE = slice(0, 3), slice(3, 6)
Observation = dict[str, np.ndarray]


class Arguments(pydantic.BaseModel, frozen=True):
    in_hand: Annotated[float, pydantic.Field(ge=0, le=1)] = 0.0  # the share of episodes that start so


class Start(NamedTuple):
    gripper: np.ndarray
    cubes: list[np.ndarray]
    goal: np.ndarray


class PickPlace(gym.Env[Observation, np.ndarray]):
    """docs/skills.md describes it."""

    metadata: dict[str, Any] = {"render_modes": ["human", "rgb_array"], "render_fps": round(1 / CONTROL_PERIOD)}  # noqa: RUF012
    cubes, state_size, tolerance = 1, 19, TOLERANCE
    fingers: float | None = None  # their command, where it is no part of the action

    def __init__(self, render_mode: Literal["human", "rgb_array"] | None = None, **arguments: Any) -> None:
        name = f"{type(self).__name__}Bullet-v0"
        self.arguments, self.render_mode = checked_arguments(name, Arguments, render_mode, arguments), render_mode
        self.action_space = spaces.Box(-1, 1, (3 + (self.fingers is None),), np.float32)
        sizes = {"observation": self.state_size, "achieved_goal": 3, "desired_goal": 3}
        self.observation_space: Any = spaces.Dict(
            {key: spaces.Box(-np.inf, np.inf, (size,), np.float32) for key, size in sizes.items()}
        )
        self._screen = Screen(name, self.metadata["render_fps"]) if render_mode == "human" else None
        self.world = World(self.cubes)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        is_held, gap = self._starts_in_hand(), self.np_random.uniform(0, WIDEST_GAP)
        while True:
            gripper, cubes, self.goal = self._draw_start(is_held)
            self.world.reset(gripper, 2 * HALF_CUBE if is_held else gap, cubes)
            if np.linalg.norm(self._achieved() - self.goal) > 1.5 * self.tolerance:
                return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        action = np.asarray(action, float).reshape(self.action_space.shape or ()).clip(-1, 1)
        self.world.move(action[:3], float(action[3]) if self.fingers is None else self.fingers)
        observation = self._observe()
        reward = float(self.compute_reward(observation["achieved_goal"], observation["desired_goal"], None))
        return observation, reward, reward == 0, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> np.ndarray:
        """0 at the goal and -1 elsewhere, for one pair or a batch."""
        is_there = np.square(achieved_goal - desired_goal).sum(axis=-1) < self.tolerance**2
        return np.asarray(is_there, np.float32) - 1

    def render(self) -> Any:
        return view.draw(self.world, self.goal, self.tolerance) if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        self.world.bullet.close()
        if self._screen:
            self._screen.close()

    def _starts_in_hand(self) -> bool:
        return self.np_random.random() < self.arguments.in_hand

    def _draw_start(self, is_held: bool) -> Start:
        gripper, cube, goal = self.np_random.uniform(*FIELD, (3, 3))
        cube[2] = HALF_CUBE
        if not is_held:
            gripper[2] = self.np_random.uniform(CLEAR_OF_THE_CUBE, FIELD[1][2])
        return Start(gripper, [gripper if is_held else cube], goal)

    def _achieved(self) -> np.ndarray:
        return self.world.cubes[0]

    def _state(self) -> list[Any]:
        world, (cube, *others) = self.world, self.world.cubes
        poses = world.gripper, cube, cube - world.gripper, [world.gap], world.cube_angles
        return [*poses, world.velocity, world.cube_velocity, *others]

    def _observe(self) -> Observation:
        if self._screen:
            self._screen.show(view.draw(self.world, self.goal, self.tolerance))
        return {
            "observation": np.concatenate(self._state(), dtype=np.float32),
            "achieved_goal": self._achieved().astype(np.float32),
            "desired_goal": self.goal.astype(np.float32),
        }


class Reach(PickPlace):
    """The open gripper to the goal. The cube is out of its way, and is not observed."""

    fingers, state_size, tolerance = 1.0, 3, 0.015

    def _starts_in_hand(self) -> bool:
        return False

    def _draw_start(self, is_held: bool) -> Start:
        gripper, goal = self.np_random.uniform(LOW, HIGH, (2, 3))
        return Start(gripper, [np.array([-0.24, 0.24, HALF_CUBE])], goal)

    def _achieved(self) -> np.ndarray:
        return self.world.gripper

    def _state(self) -> list[Any]:
        return [self.world.gripper]


class Grasp(PickPlace):
    """From just above the cube, lift it."""

    def _draw_start(self, is_held: bool) -> Start:
        cube = super()._draw_start(False).cubes[0]
        gripper = cube if is_held else cube + self.np_random.uniform(*NEAR_THE_CUBE)
        return Start(gripper, [cube], cube + np.array([0, 0, self.np_random.uniform(*LIFT)]))


class Transfer(PickPlace):
    """Carry a cube that is in the closed gripper."""

    fingers, tolerance = -1.0, 0.015

    def _starts_in_hand(self) -> bool:
        return True

    def _draw_start(self, is_held: bool) -> Start:
        gripper, goal = self.np_random.uniform(LOW, HIGH, (2, 3))
        # A real grasp is never quite central.
        cube = np.maximum(gripper + self.np_random.uniform(-0.01, 0.01, 3) * (1, 0, 1), (-1, -1, HALF_CUBE))
        return Start(gripper, [cube], goal)


class Stack(PickPlace):
    """Put the cube on a second one. The goal is where that one's top was at the start."""

    cubes, state_size, tolerance = 2, 22, 0.015

    def _draw_start(self, is_held: bool) -> Start:
        while True:
            gripper, (cube,), base = super()._draw_start(is_held)
            base[2] = HALF_CUBE
            if np.abs(base - cube)[:2].max() > WIDEST_GAP:
                return Start(gripper, [cube, base], base + np.array([0, 0, 2 * HALF_CUBE]))
