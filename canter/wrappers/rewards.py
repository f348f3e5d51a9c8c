"""Wrappers that change rewards and endings."""

from typing import Any

from canter.wrappers.base import Env, Reset, Step, Wrapper


class DelayedRewardWrapper(Wrapper):
    """Holds rewards back, and pays their sum every `delay` steps and at the end."""

    def __init__(self, env: Env, delay: int = 10) -> None:
        super().__init__(env)
        self.delay = delay
        self._owed: list[float] = []

    def reset(self, **kwargs: Any) -> Reset:
        self._owed = []
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._owed.append(float(reward))
        paid = 0.0
        if len(self._owed) >= self.delay or terminated or truncated:
            paid, self._owed = sum(self._owed), []
        return observation, paid, terminated, truncated, info


class TruncatedOnSuccessWrapper(Wrapper):
    """Truncates after `n_successes` successful steps in a row, and adds `reward_offset` to every reward."""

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
        return (
            observation,
            float(reward) + self.reward_offset,
            terminated,
            truncated or self._streak >= self.n_successes,
            info,
        )

    def compute_reward(self, *goals_and_info: Any) -> Any:
        return self.env.get_wrapper_attr("compute_reward")(*goals_and_info) + self.reward_offset
