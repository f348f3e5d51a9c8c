"""Type aliases and `info` keys that the wrappers share."""

from typing import Any, SupportsFloat

import gymnasium as gym

Env = gym.Env[Any, Any]
Wrapper = gym.Wrapper[Any, Any, Any, Any]
Reset = tuple[Any, dict[str, Any]]
Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]
# In a reset's `info`: control only passed between the agent and a person, so wrappers keep their past actions.
IN_PLACE = "stays_in_place"
