"""A trained agent: loading it, acting with it, scoring it and recording videos of it."""

from canter.agent.agent import Agent

__all__ = ["Agent"]
