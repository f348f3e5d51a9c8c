"""Wrappers that change the rewards, or when an episode ends."""

from typing import Any

from canter.wrappers.base import Env, Reset, Step, Wrapper


class DelayedRewardWrapper(Wrapper):
    """Holds rewards back, and returns their sum at intervals and at the end of the episode.

    :param delay: The number of steps between rewards.
    """

    def __init__(self, env: Env, delay: int = 10) -> None:
        super().__init__(env)
        self.delay = delay
        self._steps, self._held = 0, 0.0

    def reset(self, **kwargs: Any) -> Reset:
        self._steps, self._held = 0, 0.0
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        self._held += float(reward)  # not sum(), which rounds differently since Python 3.12
        if not (self._steps >= self.delay or terminated or truncated):
            return observation, 0.0, terminated, truncated, info
        total, self._steps, self._held = self._held, 0, 0.0
        return observation, total, terminated, truncated, info


class TruncatedOnSuccessWrapper(Wrapper):
    """Truncates an episode once `info["is_success"]` has been true for several steps in a row.

    :param reward_offset: A constant that is added to every reward, including those of `compute_reward`.
    :param n_successes: The number of successful steps in a row.
    """

    def __init__(self, env: Env, reward_offset: float = 0.0, n_successes: int = 1) -> None:
        super().__init__(env)
        self.reward_offset, self.n_successes = reward_offset, n_successes
        self._streak = 0

    def reset(self, **kwargs: Any) -> Reset:
        self._streak = 0
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._streak = self._streak + 1 if info.get("is_success") else 0
        truncated = truncated or self._streak >= self.n_successes
        return observation, float(reward) + self.reward_offset, terminated, truncated, info

    def compute_reward(self, *goals_and_info: Any) -> Any:
        return self.env.get_wrapper_attr("compute_reward")(*goals_and_info) + self.reward_offset
