"""Decides which of the user's callbacks run in every learner, and which only in learner 0."""

from collections.abc import Iterator, Sequence
from typing import Any

import cloudpickle
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback, EventCallback

from canter.common.errors import CanterError

# The callbacks in these modules only watch, save or stop a run.
WATCHERS = ("stable_baselines3.common.callbacks", "sb3_contrib.common.maskable.callbacks", "canter.callbacks")


def pickled_for_other_learners(callbacks: Sequence[BaseCallback]) -> bytes:
    chosen = [part for callback in callbacks for part in _parts(callback) if _runs_everywhere(part)]
    try:
        return bytes(cloudpickle.dumps(chosen))
    except Exception as error:
        raise CanterError(f"each learner needs its own copy of a callback, which cannot be pickled: {error}.") from None


def _parts(callback: BaseCallback) -> Iterator[BaseCallback]:
    if type(callback) is CallbackList:
        for child in callback.callbacks:
            yield from _parts(child)
    else:
        yield callback


def _runs_everywhere(callback: BaseCallback) -> bool:
    """Neither answer is safe for all: a curriculum must reach every env, and a file must be written once."""
    own: Any = callback.callback if type(callback) is ConvertCallback else callback
    name = getattr(own, "__name__", type(own).__name__)
    if (choice := getattr(own, "on_every_learner", None)) is not None:
        return bool(choice)
    if own is callback and type(callback).__module__ in WATCHERS:
        children = [getattr(callback, "callback_on_new_best", None), *getattr(callback, "callbacks", ())]
        children.append(callback.callback if isinstance(callback, EventCallback) else None)
        if not any(_runs_everywhere(child) for child in children if child):
            return False
    raise CanterError(
        f"with several learners, the callback {name} must say where it runs. Give it the attribute "
        "on_every_learner = True if it changes the envs or the model, or False if it only logs, saves or stops the run."
    )
