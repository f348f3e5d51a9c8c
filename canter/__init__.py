"""Canter trains, tunes, compares and replays Stable-Baselines3 agents."""

from typing import TYPE_CHECKING, Any

from canter.envs import register_envs
from canter.errors import CanterError

if TYPE_CHECKING:
    from canter.agent import Agent, load

__all__ = ["Agent", "CanterError", "load"]
__version__ = "0.1.0"

register_envs()


def __getattr__(name: str) -> Any:
    # Importing the agent imports torch, which env workers and `--help` must not wait for.
    if name in ("Agent", "load"):
        from canter import agent

        return getattr(agent, name)
    raise AttributeError(f"module 'canter' has no attribute {name!r}")
