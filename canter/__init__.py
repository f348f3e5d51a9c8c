"""Canter trains, tunes, compares and replays Stable-Baselines3 agents."""

import importlib
from typing import TYPE_CHECKING, Any

from canter.common.errors import CanterError, RunError
from canter.common.stored_names import resolve_stored_names
from canter.common.version import __version__
from canter.envs import register_envs

if TYPE_CHECKING:
    from canter.agent import Agent, load
    from canter.api import Run, resume, train

__all__ = ["Agent", "CanterError", "Run", "RunError", "__version__", "load", "resume", "train"]

register_envs()
resolve_stored_names()


# Imported at first use: torch comes with them, which env workers and `--help` must not wait for.
_HOMES = dict.fromkeys(("Agent", "load"), "canter.agent") | dict.fromkeys(("Run", "resume", "train"), "canter.api")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'canter' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
