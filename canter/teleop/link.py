"""Carries episodes from the thread that drives to the thread that learns."""

import queue
from typing import Any, NamedTuple

from canter.agent.agent import Agent
from canter.wrappers.base import Step


class Start(NamedTuple):
    observation: Any
    is_manual: bool


class Transition(NamedTuple):
    step: Step
    manual_action: Any = None  # as it was executed, in the env's units
    paid_takeover_reward: bool = False  # the key map's. With the env's own `failure_reward`, a takeover is a crash.


class Link:
    """A learner's own episode goes step by step, for its actions. A person's arrives whole, once it has ended."""

    def __init__(self) -> None:
        self.actions: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.snapshot: Agent | None = None  # of the learner, for testing
        self.steps_left = 0  # of the run's budget
        self.is_closed = False
        self._messages: queue.SimpleQueue[Start | Transition | None] = queue.SimpleQueue()
        # Each thread writes only its own count.
        self._episodes_sent = self._episodes_asked_for = 0

    @property
    def learner_is_waiting(self) -> bool:
        return self._episodes_asked_for > self._episodes_sent

    @property
    def has_episodes_in_store(self) -> bool:
        return self._episodes_sent > self._episodes_asked_for

    def send(self, message: Start | Transition) -> None:
        self._episodes_sent += isinstance(message, Start)
        self.steps_left -= isinstance(message, Transition)
        self._messages.put(message)

    def close(self) -> None:
        self.is_closed = True
        self._messages.put(None)

    def next_start(self) -> Any:
        """None, here and below, once the link is closed and all that was sent has been taken."""
        self._episodes_asked_for += 1
        while isinstance(message := self._messages.get(), Transition):  # of an episode that a callback broke off
            pass
        return message

    def next_transition(self) -> Any:
        return self._messages.get()
