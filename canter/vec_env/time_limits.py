"""Bounds the evaluation of envs that have no time limit, whose episodes may never end."""

import math
from typing import Any

from gymnasium.wrappers import TimeLimit

from canter.wrappers.base import Env

# Evaluation gives an episode this many steps, or this many times the longest that training saw end.
MIN_EVALUATION_STEPS, TIMES_THE_LONGEST = 50_000, 4
LONGEST_REAL_LIMIT = 10**7  # a higher time limit counts as none


def has_time_limit(env: Any) -> bool:
    return time_limit_of(env) is not None


def time_limit_of(env: Any) -> int | None:
    """The env's own time limit, which is the innermost one, since a Monitor counts the env's own steps."""
    inner = None if env is env.unwrapped else time_limit_of(env.env)
    is_limit = isinstance(env, TimeLimit) and env._max_episode_steps <= LONGEST_REAL_LIMIT
    return inner or (env._max_episode_steps if is_limit else None)


def evaluation_limit(env: Env, longest_seen: int) -> float:
    """Return the steps after which to truncate an episode, given the longest that ended in training."""
    return math.inf if has_time_limit(env) else max(MIN_EVALUATION_STEPS, TIMES_THE_LONGEST * longest_seen)
