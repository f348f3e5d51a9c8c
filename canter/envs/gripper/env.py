"""The gripper's tasks. They differ in how an episode starts, and in what must reach the goal."""

from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import pydantic
from gymnasium import spaces
from numpy.typing import ArrayLike

from canter.envs.base import ImageRenderingEnv, Info, RenderMode, env_metadata, parse_arguments
from canter.envs.gripper import view
from canter.envs.gripper.camera import Camera
from canter.envs.gripper.world import CONTROL_PERIOD, HALF_CUBE, HIGH, LOW, WIDEST_GAP, World

TOLERANCE = 0.03  # metres
# The box in which the gripper, the cubes and the goal start.
START_AREA = np.array([-0.15, -0.15, HALF_CUBE]), np.array([0.15, 0.15, 0.22])
LIFT = (0.05, 0.08)
CLEAR_OF_THE_CUBE = 0.07
NEAR_THE_CUBE = np.array([-0.035, -0.035, 0.045]), np.array([0.035, 0.035, 0.1])
GRIPPER, CUBE = slice(0, 3), slice(3, 6)  # where `observation` holds their coordinates
Observation = dict[str, np.ndarray]


class Config(pydantic.BaseModel, frozen=True):
    in_hand: Annotated[float, pydantic.Field(ge=0, le=1)] = 0.0
    reward: Literal["sparse", "dense"] = "sparse"
    camera: Literal["rgb", "depth"] | None = None
    camera_size: Annotated[int, pydantic.Field(ge=16, le=512)] = 64
    moving_camera: bool = False
    occluder: bool = False
    state: Literal["full", "robot"] = "full"

    @pydantic.model_validator(mode="after")
    def _has_its_camera(self) -> Self:
        if not self.camera and (self.moving_camera or self.occluder or self.state == "robot"):
            raise ValueError("moving_camera, occluder and state: robot need camera: rgb or depth")
        return self


class Start(NamedTuple):
    gripper: np.ndarray
    cubes: list[np.ndarray]
    goal: np.ndarray


class PickPlace(ImageRenderingEnv[Observation, np.ndarray]):
    """A goal env: carry the cube from the table to the goal. All gripper tasks take these arguments.

    :param render_mode: `rgb_array`, which needs no display, or `human` for a window in real time.
    :param in_hand: The fraction of episodes that start with the cube in the gripper.
    :param reward: `sparse` is 0 at the goal and -1 elsewhere. `dense` is minus the distance to the goal, in decimetres.
    :param camera: `rgb`, or `depth` in metres. It adds the key `image` to the observation.
    :param camera_size: The side of that image, in pixels.
    :param moving_camera: Add two actions that turn the camera by up to 15 degrees a step, and the key `camera`.
    :param occluder: Put a panel at a random place between the camera and the table.
    :param state: `full`, or `robot` to observe the cubes and the goal only through the image.
    """

    metadata = env_metadata(round(1 / CONTROL_PERIOD))
    cubes = 1
    state_size, robot_size = 19, 7  # the size of the key `observation` with `state: full`, and with `state: robot`
    tolerance = TOLERANCE
    ends_at_the_goal = True
    fingers: float | None = None  # a fixed command for the fingers, which leaves them out of the action
    starts_in_hand: bool | None = None  # a fixed start, which overrides `in_hand`

    def __init__(self, render_mode: RenderMode = None, **arguments: Any) -> None:
        name = f"{type(self).__name__}Bullet-v0"
        self.config = config = parse_arguments(name, Config, render_mode, arguments)
        super().__init__(name, render_mode)
        self.world = World(self.cubes)
        gripper_actions = 4 if self.fingers is None else 3
        camera_actions = 2 if config.moving_camera else 0
        self.action_space = spaces.Box(-1, 1, (gripper_actions + camera_actions,), np.float32)
        sizes = {"observation": self.state_size, "achieved_goal": 3, "desired_goal": 3}
        if config.state == "robot":
            sizes = {"observation": self.robot_size}
        if config.moving_camera:
            sizes["camera"] = 2
        parts: dict[str, Any] = {key: spaces.Box(-np.inf, np.inf, (size,), np.float32) for key, size in sizes.items()}
        self.camera = None
        if config.camera:
            self.camera = Camera(self.world.bullet, config.camera, config.camera_size, config.occluder)
            self.metadata = self.metadata | {"camera_actions": camera_actions}
            parts["image"] = self.camera.space
        self.observation_space: Any = spaces.Dict(parts)
        self.world.save_initial_state()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        is_held = self.starts_in_hand
        if is_held is None:
            is_held = self.np_random.random() < self.config.in_hand
        gap = self.np_random.uniform(0, WIDEST_GAP)
        while True:
            gripper, cubes, self.goal = self._sample_start(is_held)
            self.world.reset(gripper, 2 * HALF_CUBE if is_held else gap, cubes)
            if np.linalg.norm(self._achieved() - self.goal) > 1.5 * self.tolerance:
                break
        if self.camera:  # a goal that is in the observation stays out of the image, so that HER can relabel it
            self.camera.reset(self.np_random, self.goal if self.config.state == "robot" else None)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, Info]:
        action = np.asarray(action, float).reshape(self.action_space.shape or ()).clip(-1, 1)
        self.world.move(action[:3], float(action[3]) if self.fingers is None else self.fingers)
        if self.camera and self.config.moving_camera:
            self.camera.turn(action[-2:])
        goals = self._achieved().astype(np.float32), self.goal.astype(np.float32)
        is_success = bool(self._is_success(*goals))
        reward = float(self.compute_reward(*goals, None))
        return self._observe(), reward, is_success and self.ends_at_the_goal, False, {"is_success": is_success}

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: object) -> np.ndarray:
        """Return the reward for one pair of goals or a batch of them, as HER needs."""
        if self.config.reward == "dense":
            return np.asarray(-10 * np.linalg.norm(achieved_goal - desired_goal, axis=-1), np.float32)
        return np.asarray(self._is_success(achieved_goal, desired_goal), np.float32) - 1

    def close(self) -> None:
        self.world.bullet.close()
        super().close()

    def _is_success(self, achieved_goal: np.ndarray, desired_goal: np.ndarray) -> np.ndarray:
        return np.square(achieved_goal - desired_goal).sum(axis=-1) < self.tolerance**2

    def _draw(self) -> np.ndarray:
        return view.draw(self.world, self.goal, self.tolerance, self.camera)

    def _sample_start(self, is_held: bool) -> Start:
        gripper, cube, goal = self.np_random.uniform(*START_AREA, (3, 3))
        cube[2] = HALF_CUBE
        if not is_held:
            gripper[2] = self.np_random.uniform(CLEAR_OF_THE_CUBE, START_AREA[1][2])
        return Start(gripper, [gripper if is_held else cube], goal)

    def _achieved(self) -> np.ndarray:
        return self.world.cubes[0]

    def _state(self) -> list[ArrayLike]:
        world = self.world
        cube, *others = world.cubes
        poses = world.gripper, cube, cube - world.gripper, [world.gap], world.cube_angles
        return [*poses, world.velocity, world.cube_velocity, *others]

    def _observe(self) -> Observation:
        self._update_window()
        if self.config.state == "robot":
            own = self.world.gripper, [self.world.gap], self.world.velocity
            observation = {"observation": np.concatenate(own, dtype=np.float32)[: self.robot_size]}
        else:
            observation = {
                "observation": np.concatenate(self._state(), dtype=np.float32),
                "achieved_goal": self._achieved().astype(np.float32),
                "desired_goal": self.goal.astype(np.float32),
            }
        if self.camera and self.config.moving_camera:
            observation["camera"] = np.radians(self.camera.angles, dtype=np.float32)
        return observation | {"image": self.camera.render()} if self.camera else observation


class Reach(PickPlace):
    """Move the open gripper to the goal. The cube is out of the way, and is not observed."""

    fingers = 1.0
    state_size = robot_size = 3
    tolerance = 0.015
    starts_in_hand = False

    def _sample_start(self, is_held: bool) -> Start:
        gripper, goal = self.np_random.uniform(LOW, HIGH, (2, 3))
        return Start(gripper, [np.array([-0.24, 0.24, HALF_CUBE])], goal)

    def _achieved(self) -> np.ndarray:
        return self.world.gripper

    def _state(self) -> list[ArrayLike]:
        return [self.world.gripper]


class Point(Reach):
    """Be at a mark on the table when the time is up. Terminating on arrival would reward a blind search."""

    tolerance = TOLERANCE
    ends_at_the_goal = False

    def _sample_start(self, is_held: bool) -> Start:
        gripper, goal = self.np_random.uniform(*START_AREA, (2, 3))
        gripper[2], goal[2] = START_AREA[1][2], HALF_CUBE
        return super()._sample_start(is_held)._replace(gripper=gripper, goal=goal)


class Grasp(PickPlace):
    """Lift the cube, starting from just above it."""

    def _sample_start(self, is_held: bool) -> Start:
        cube = super()._sample_start(False).cubes[0]
        gripper = cube if is_held else cube + self.np_random.uniform(*NEAR_THE_CUBE)
        return Start(gripper, [cube], cube + np.array([0, 0, self.np_random.uniform(*LIFT)]))


class Transfer(PickPlace):
    """Carry a cube that is in the closed gripper."""

    fingers = -1.0
    tolerance = 0.015
    starts_in_hand = True

    def _sample_start(self, is_held: bool) -> Start:
        gripper, goal = self.np_random.uniform(LOW, HIGH, (2, 3))
        # A real grasp is never quite central.
        cube = np.maximum(gripper + self.np_random.uniform(-0.01, 0.01, 3) * (1, 0, 1), (-1, -1, HALF_CUBE))
        return Start(gripper, [cube], goal)


class Stack(PickPlace):
    """Put the cube on a second one. The goal is where that one's top was at the start."""

    cubes = 2
    state_size = 22
    tolerance = 0.015

    def _sample_start(self, is_held: bool) -> Start:
        while True:
            gripper, (cube,), base = super()._sample_start(is_held)
            base[2] = HALF_CUBE
            if np.abs(base - cube)[:2].max() > WIDEST_GAP:
                return Start(gripper, [cube, base], base + np.array([0, 0, 2 * HALF_CUBE]))
