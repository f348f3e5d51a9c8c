"""An env whose driver can change without the env going back to its start."""

import math
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.env_util import unwrap_wrapper

from canter.agent.agent import Agent
from canter.agent.frames import FrameConverter
from canter.agent.video import steps_per_second
from canter.config.spec import RunSpec
from canter.teleop.steering import Steered
from canter.vec_env.single import can_render_frames, make_tapped_env
from canter.wrappers.base import IN_PLACE, Env, Reset, Step, Wrapper


class Handover(Wrapper):
    """Sits below the Monitor and all other wrappers, so that they see a change of driver as an episode's end."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.takeover_reward: float | None = None
        self.is_taken_over = self.must_truncate = self.stays_in_place = False  # for the next step or reset
        self.paid_takeover_reward = False  # at the last step
        self.steps = 0
        self.action: Any = None  # the last one, as the bare env got it
        self._latest: Reset | None = None  # the last observation and info, or None after the env's own end

    def reset(self, **kwargs: Any) -> Reset:
        if self.stays_in_place and self._latest:
            self._latest = self._latest[0], self._latest[1] | {IN_PLACE: True}
        else:
            self._latest = self.env.reset(**kwargs)
        self.is_taken_over = self.must_truncate = self.stays_in_place = False
        return self._latest

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.steps, self.action = self.steps + 1, action
        self._latest = None if terminated or truncated else (observation, info)
        is_takeover = self.is_taken_over and not terminated
        self.paid_takeover_reward = is_takeover and self.takeover_reward is not None
        if is_takeover:
            penalty = self.takeover_reward
            if penalty is None:
                penalty = self.get_wrapper_attr("failure_reward")()
            reward, terminated = min(float(penalty), np.asarray(reward, float).item()), True
            info = {key: value for key, value in info.items() if not str(key).startswith("reward_")}
            info["reward_takeover"] = reward
        return observation, reward, terminated, truncated or self.must_truncate, info


class DrivenEnv:
    """The spec's env with a `Handover` inside, and the images of it that the window shows."""

    def __init__(self, spec: RunSpec) -> None:
        self._renders = can_render_frames(spec)
        self._converter = FrameConverter()
        self.env, self._tap = make_tapped_env(spec, {"render_mode": "rgb_array"} if self._renders else {}, Handover)
        handover = unwrap_wrapper(self.env, Handover)
        assert isinstance(handover, Handover)
        self.handover = handover
        has_encoder = self.env.has_wrapper_attr("reconstruct_frame")
        self.reconstruction_size = self.env.get_wrapper_attr("reconstruction_size") if has_encoder else None
        self.has_same_action_space = self.handover.action_space == self.env.action_space  # above the wrappers
        self.seconds_per_step = 1 / steps_per_second(self.env)

    def steer(self, agent: Agent) -> None:
        """From now on the actions are commands, which the agent follows for as long as the person likes."""
        if limit := unwrap_wrapper(self.env, TimeLimit):
            vars(limit)["_max_episode_steps"] = math.inf
        self.env, self.has_same_action_space = Steered(self.env, agent), False

    def camera(self) -> np.ndarray | None:
        """The frame that the env observes, or else its rendering."""
        if self._tap.layout:
            return self._tap.frame()
        image: Any = self.env.render() if self._renders else None
        return None if image is None else self._converter.to_rgb(image)

    def reconstruction(self, camera: np.ndarray | None) -> np.ndarray | None:
        if self.reconstruction_size is None or camera is None:
            return None
        return np.asarray(self.env.get_wrapper_attr("reconstruct_frame")(camera))
