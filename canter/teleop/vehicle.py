"""An env that can change hands without being put back at its start."""

from typing import Any

import numpy as np
from stable_baselines3.common.env_util import unwrap_wrapper

from canter.agent.frames import FrameConverter
from canter.agent.video import steps_per_second
from canter.config.spec import RunSpec
from canter.vec_env.single import can_render_frames, make_tapped_env
from canter.wrappers.base import IN_PLACE, Env, Reset, Step, Wrapper


class Seat(Wrapper):
    """Below the Monitor and all wrappers, so that each of them sees a change of hands as an episode's end."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.takeover_reward: float | None = None
        self.is_taken_over = self.is_cut_short = self.stays_in_place = False  # for the next step or reset
        self.paid_takeover_reward = False  # at the last step
        self.steps = 0
        self.action: Any = None  # the last, as the env got it
        self._latest: Reset | None = None  # None once the env itself has ended

    def reset(self, **kwargs: Any) -> Reset:
        if self.stays_in_place and self._latest:
            self._latest = self._latest[0], self._latest[1] | {IN_PLACE: True}
        else:
            self._latest = self.env.reset(**kwargs)
        self.is_taken_over = self.is_cut_short = self.stays_in_place = False
        return self._latest

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.steps, self.action = self.steps + 1, action
        self._latest = None if terminated or truncated else (observation, info)
        self.paid_takeover_reward = self.is_taken_over and not terminated and self.takeover_reward is not None
        if self.is_taken_over and not terminated:
            reward, terminated = min(self._failure_reward(), np.asarray(reward, float).item()), True
            info = {key: value for key, value in info.items() if not str(key).startswith("reward_")}
            info["reward_takeover"] = reward
        return observation, reward, terminated, truncated or self.is_cut_short, info

    def _failure_reward(self) -> float:
        if self.takeover_reward is not None:
            return self.takeover_reward
        return float(self.env.get_wrapper_attr("failure_reward")())


class Vehicle:
    """The spec's env, and what a person can see of it."""

    def __init__(self, spec: RunSpec) -> None:
        self._renders, self._converter = can_render_frames(spec), FrameConverter()
        self.env, self._tap = make_tapped_env(spec, {"render_mode": "rgb_array"} if self._renders else {}, Seat)
        seat = unwrap_wrapper(self.env, Seat)
        assert isinstance(seat, Seat)
        self.seat = seat
        self.has_encoder = self.env.has_wrapper_attr("reconstruct_frame")
        self.reconstruction_size = self.env.get_wrapper_attr("reconstruction_size") if self.has_encoder else None
        self.keeps_units = self.seat.action_space == self.env.action_space  # of actions, through the wrappers
        self.seconds_per_step = 1 / steps_per_second(self.env)

    def camera(self) -> np.ndarray | None:
        """What it observes, or else an image of it."""
        if self._tap.layout:
            return self._tap.frame()
        image: Any = self.env.render() if self._renders else None
        return None if image is None else self._converter.to_rgb(image)

    def reconstruction(self, camera: np.ndarray | None) -> np.ndarray | None:
        if not self.has_encoder or camera is None:
            return None
        return np.asarray(self.env.get_wrapper_attr("reconstruct_frame")(camera))
