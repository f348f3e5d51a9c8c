"""Carries episodes from the main thread, which steps the env, to the thread that learns."""

import queue
from typing import Any, NamedTuple, cast

from canter.agent.agent import Agent
from canter.wrappers.base import Step


class Start(NamedTuple):
    observation: Any
    is_manual: bool


class Transition(NamedTuple):
    step: Step
    manual_action: Any = None  # as it was executed, in the env's units
    paid_takeover_reward: bool = False  # the key map's reward. An env's own `failure_reward` counts as a crash


class Channel:
    """The learner's episodes go step by step, since it supplies the actions. A person's go whole, at their end."""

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
    def has_unread_episodes(self) -> bool:
        return self._episodes_sent > self._episodes_asked_for

    def send(self, message: Start | Transition) -> None:
        if isinstance(message, Start):
            self._episodes_sent += 1
        else:
            self.steps_left -= 1
        self._messages.put(message)

    def close(self) -> None:
        self.is_closed = True
        self._messages.put(None)

    def next_start(self) -> Start | None:
        """Wait for an episode. Like `next_transition`, this returns None once the channel is closed and empty."""
        self._episodes_asked_for += 1
        while isinstance(message := self._messages.get(), Transition):  # the rest of an episode that a callback ended
            pass
        return message

    def next_transition(self) -> Transition | None:
        return cast("Transition | None", self._messages.get())
