"""Sees to it that the learner is never paid for being taken over."""

from typing import Any

import numpy as np

from canter.wrappers.base import Step


class TakeoverGuard:
    """Ending an episode spares its further costs, and a takeover's reward may be too small to make up for them.

    The learner then gets it as a truncation: the penalty, plus the value of going on from there. This works on
    rewards as the learner gets them, so it holds for any discount and behind any wrapper.
    """

    def __init__(self, gamma: float, rewards_change_later: bool) -> None:
        """Normalisation clips a stored penalty, and HER replaces it, so with these none is sure to be enough."""
        self._gamma, self._rewards_change_later = gamma, rewards_change_later
        self._worst_step = self._worst_ending = 0.0

    def see(self, rewards: Any, terminated: Any) -> None:
        """Of steps in which nobody took over."""
        rewards, terminated = np.ravel(rewards), np.ravel(terminated).astype(bool)
        self._worst_step = float(np.min(rewards[~terminated], initial=self._worst_step))
        self._worst_ending = float(np.min(rewards[terminated], initial=self._worst_ending))

    def for_learner(self, step: Step, is_takeover: bool) -> Step:
        observation, reward, terminated, _, info = step
        if not is_takeover:
            self.see(float(reward), terminated)
        elif not self._outweighs_going_on(float(reward)):
            return observation, min(float(reward), self._worst_step), False, True, info
        return step

    def _outweighs_going_on(self, reward: float) -> bool:
        """The worst that going on can pay lies between the worst step for ever and the worst ending at once."""
        if self._rewards_change_later:
            return False
        return reward <= self._worst_ending and reward * (1 - self._gamma) <= self._worst_step
