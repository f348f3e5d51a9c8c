"""A trained agent: loading it, acting with it, scoring it and filming it."""

from canter.agent.agent import Agent, load

__all__ = ["Agent", "load"]
