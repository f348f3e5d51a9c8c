"""Makes sure that the learner never gains from being taken over."""

import numpy as np
from numpy.typing import ArrayLike

from canter.wrappers.base import Step


class TakeoverGuard:
    """A takeover ends the episode, which avoids all later penalties, and its own penalty may not make up for that.

    The guard then turns it into a truncation, so that its value is the penalty plus the value of going on. It works on
    the rewards that the learner gets, so it holds for any discount and behind any wrapper.
    """

    def __init__(self, gamma: float, rewards_change_later: bool) -> None:
        """With `rewards_change_later`, as under HER or reward normalisation, every takeover is a truncation."""
        self._gamma, self._rewards_change_later = gamma, rewards_change_later
        self._worst_step = self._worst_ending = 0.0

    def note_rewards(self, rewards: ArrayLike, terminated: ArrayLike) -> None:
        """Note the worst rewards of steps in which nobody took over."""
        rewards, terminated = np.ravel(rewards), np.ravel(terminated).astype(bool)
        self._worst_step = float(np.min(rewards[~terminated], initial=self._worst_step))
        self._worst_ending = float(np.min(rewards[terminated], initial=self._worst_ending))

    def for_learner(self, step: Step, is_takeover: bool) -> Step:
        observation, reward, terminated, _, info = step
        if not is_takeover:
            self.note_rewards(float(reward), terminated)
        elif not self._is_worse_than_going_on(float(reward)):
            return observation, min(float(reward), self._worst_step), False, True, info
        return step

    def _is_worse_than_going_on(self, reward: float) -> bool:
        """Whether `reward` is below both worst cases: the worst step for ever, and the worst ending at once."""
        if self._rewards_change_later:
            return False
        return reward <= self._worst_ending and reward * (1 - self._gamma) <= self._worst_step
