"""Canter trains, tunes, compares and evaluates Stable-Baselines3 agents."""

import importlib
from typing import TYPE_CHECKING, Any

from canter.common.errors import CanterError, RunError
from canter.common.stored_names import resolve_stored_names
from canter.common.version import __version__
from canter.envs import register_envs

if TYPE_CHECKING:
    from canter.agent import Agent
    from canter.api import (
        Benchmark,
        Evaluation,
        Run,
        Study,
        benchmark,
        evaluate,
        export,
        load,
        record_video,
        resume,
        train,
        tune,
    )

__all__ = ["Agent", "Benchmark", "CanterError", "Evaluation", "Run", "RunError", "Study", "__version__"]
__all__ += ["benchmark", "evaluate", "export", "load", "record_video", "resume", "train", "tune"]

register_envs()
resolve_stored_names()


def __getattr__(name: str) -> Any:
    """Import the public names at first use. They bring torch, which env workers and `--help` must not wait for."""
    if name not in __all__:
        raise AttributeError(f"module 'canter' has no attribute {name!r}")
    return getattr(importlib.import_module("canter.agent" if name == "Agent" else "canter.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})  # so that a notebook can complete the names
