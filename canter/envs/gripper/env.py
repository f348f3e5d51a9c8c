"""The tasks. They differ in how an episode starts, and in what must come to the goal."""

from typing import Annotated, Any, Literal, NamedTuple, Self

import gymnasium as gym
import numpy as np
import pydantic
from gymnasium import spaces

from canter.envs.arguments import checked_arguments
from canter.envs.display import Screen
from canter.envs.gripper import view
from canter.envs.gripper.camera import Camera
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
    reward: Literal["sparse", "dense"] = "sparse"
    camera: Literal["rgb", "depth"] | None = None
    camera_size: Annotated[int, pydantic.Field(ge=16, le=512)] = 64
    moving_camera: bool = False
    occluder: bool = False
    state: Literal["full", "robot"] = "full"  # with robot, only the image shows the cubes and the goal

    @pydantic.model_validator(mode="after")
    def _has_its_camera(self) -> Self:
        if not self.camera and (self.moving_camera or self.occluder or self.state == "robot"):
            raise ValueError("moving_camera, occluder and state: robot need camera: rgb or depth")
        return self


class Start(NamedTuple):
    gripper: np.ndarray
    cubes: list[np.ndarray]
    goal: np.ndarray


class PickPlace(gym.Env[Observation, np.ndarray]):
    """docs/skills.md describes it."""

    metadata: dict[str, Any] = {"render_modes": ["human", "rgb_array"], "render_fps": round(1 / CONTROL_PERIOD)}  # noqa: RUF012
    cubes, state_size, tolerance = 1, 19, TOLERANCE
    robot_size = 7
    ends_at_the_goal = True
    fingers: float | None = None  # their command, where it is no part of the action

    def __init__(self, render_mode: Literal["human", "rgb_array"] | None = None, **arguments: Any) -> None:
        name = f"{type(self).__name__}Bullet-v0"
        self.arguments, self.render_mode = checked_arguments(name, Arguments, render_mode, arguments), render_mode
        given, camera_actions = self.arguments, 2 * self.arguments.moving_camera
        self._screen = Screen(name, self.metadata["render_fps"]) if render_mode == "human" else None
        self.world = World(self.cubes)
        self.action_space = spaces.Box(-1, 1, (3 + (self.fingers is None) + camera_actions,), np.float32)
        sizes = {"observation": self.state_size, "achieved_goal": 3, "desired_goal": 3}
        sizes = sizes if given.state == "full" else {"observation": self.robot_size}
        sizes |= {"camera": 2} if given.moving_camera else {}
        parts: dict[str, Any] = {key: spaces.Box(-np.inf, np.inf, (size,), np.float32) for key, size in sizes.items()}
        self.camera = None
        if given.camera:
            self.camera = Camera(self.world.bullet, given.camera, given.camera_size, given.occluder)
            self.metadata, parts["image"] = self.metadata | {"camera_actions": camera_actions}, self.camera.space
        self.observation_space: Any = spaces.Dict(parts)
        self.world.remember_untouched()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        is_held, gap = self._starts_in_hand(), self.np_random.uniform(0, WIDEST_GAP)
        while True:
            gripper, cubes, self.goal = self._draw_start(is_held)
            self.world.reset(gripper, 2 * HALF_CUBE if is_held else gap, cubes)
            if np.linalg.norm(self._achieved() - self.goal) > 1.5 * self.tolerance:
                break
        if self.camera:  # a goal that the state gives is not drawn, so that HER can replace it
            self.camera.reset(self.np_random, self.goal if self.arguments.state == "robot" else None)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        action = np.asarray(action, float).reshape(self.action_space.shape or ()).clip(-1, 1)
        self.world.move(action[:3], float(action[3]) if self.fingers is None else self.fingers)
        if self.camera and self.arguments.moving_camera:
            self.camera.turn(action[-2:])
        goals = self._achieved().astype(np.float32), self.goal.astype(np.float32)
        is_there, reward = bool(self._is_there(*goals)), float(self.compute_reward(*goals, None))
        return self._observe(), reward, is_there and self.ends_at_the_goal, False, {"is_success": is_there}

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> np.ndarray:
        """For one pair or a batch: 0 at the goal and -1 elsewhere, or if it is dense, minus the distance in dm."""
        if self.arguments.reward == "dense":
            return np.asarray(-10 * np.linalg.norm(achieved_goal - desired_goal, axis=-1), np.float32)
        return np.asarray(self._is_there(achieved_goal, desired_goal), np.float32) - 1

    def render(self) -> Any:
        return self._draw() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        self.world.bullet.close()
        if self._screen:
            self._screen.close()

    def _is_there(self, achieved_goal: np.ndarray, desired_goal: np.ndarray) -> Any:
        return np.square(achieved_goal - desired_goal).sum(axis=-1) < self.tolerance**2

    def _draw(self) -> np.ndarray:
        return view.draw(self.world, self.goal, self.tolerance, self.camera)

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
            self._screen.show(self._draw())
        if self.arguments.state == "robot":
            own = self.world.gripper, [self.world.gap], self.world.velocity
            observation = {"observation": np.concatenate(own, dtype=np.float32)[: self.robot_size]}
        else:
            observation = {
                "observation": np.concatenate(self._state(), dtype=np.float32),
                "achieved_goal": self._achieved().astype(np.float32),
                "desired_goal": self.goal.astype(np.float32),
            }
        if self.camera and self.arguments.moving_camera:
            observation["camera"] = np.radians(self.camera.angles, dtype=np.float32)
        return observation | {"image": self.camera.look()} if self.camera else observation


class Reach(PickPlace):
    """The open gripper to the goal. The cube is out of its way, and is not observed."""

    fingers, state_size, robot_size, tolerance = 1.0, 3, 3, 0.015

    def _starts_in_hand(self) -> bool:
        return False

    def _draw_start(self, is_held: bool) -> Start:
        gripper, goal = self.np_random.uniform(LOW, HIGH, (2, 3))
        return Start(gripper, [np.array([-0.24, 0.24, HALF_CUBE])], goal)

    def _achieved(self) -> np.ndarray:
        return self.world.gripper

    def _state(self) -> list[Any]:
        return [self.world.gripper]


class Point(Reach):
    """Be at a mark on the table when the time is up. Ending sooner would reward a blind search."""

    tolerance, ends_at_the_goal = TOLERANCE, False

    def _draw_start(self, is_held: bool) -> Start:
        gripper, goal = self.np_random.uniform(*FIELD, (2, 3))
        gripper[2], goal[2] = FIELD[1][2], HALF_CUBE
        return super()._draw_start(is_held)._replace(gripper=gripper, goal=goal)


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
