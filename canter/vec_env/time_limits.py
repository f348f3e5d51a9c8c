"""Envs without a time limit, whose episodes may never end."""

import math
from typing import Any

from gymnasium.wrappers import TimeLimit

from canter.algos.registry import find_algo
from canter.config.spec import RunSpec
from canter.vec_env.monitor import monitor_of
from canter.wrappers.base import Env, Reset, Step, Wrapper

# Evaluation gives an episode this many steps, or this many times the longest that training saw end.
LEAST_PATIENCE, TIMES_THE_LONGEST = 50_000, 4
LONGEST_REAL_LIMIT = 10**7  # a higher one stands for none
LEAST_CANDIDATE_LIMIT, USUAL_N_DELTA = 1_000, 8


def has_time_limit(env: Any) -> bool:
    if isinstance(env, TimeLimit) and env._max_episode_steps <= LONGEST_REAL_LIMIT:
        return True
    return env is not env.unwrapped and has_time_limit(env.env)


def evaluation_limit(env: Env, longest_seen: int) -> float:
    """The steps after which an episode is taken to be endless."""
    return math.inf if has_time_limit(env) else max(LEAST_PATIENCE, TIMES_THE_LONGEST * longest_seen)


def candidate_limit(spec: RunSpec) -> float:
    """ARS updates only once each candidate has ended its episodes. None may take more than the whole run has."""
    if not find_algo(spec.algo).searches_weights:
        return math.inf
    n_delta = spec.hyperparams.get("n_delta")
    share = spec.n_timesteps // (2 * (n_delta if isinstance(n_delta, int) and n_delta > 0 else USUAL_N_DELTA))
    return max(LEAST_CANDIDATE_LIMIT, min(spec.n_timesteps, max(LEAST_PATIENCE, share)))


class CandidateLimit(Wrapper):
    """Not a TimeLimit, since it is lifted while an evaluation borrows the env."""

    def __init__(self, env: Env, limit: float) -> None:
        super().__init__(env)
        self.limit, self._steps = limit, 0

    def reset(self, **kwargs: Any) -> Reset:
        self._steps = 0
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        return observation, reward, terminated, truncated or self._steps >= self.limit, info


def with_candidate_limit(spec: RunSpec, env: Env) -> Env:
    """It goes inside the Monitor, whose episodes are the ones that ARS waits for."""
    if math.isfinite(limit := candidate_limit(spec)) and not has_time_limit(env):
        monitor = monitor_of(env)
        monitor.env = CandidateLimit(monitor.env, limit)
    return env


def longest_episode(model: Any, spec: RunSpec) -> int:
    """Of the recent training episodes that ended by themselves. 0 if none did."""
    limit = candidate_limit(spec)
    return max((int(episode["l"]) for episode in model.ep_info_buffer or () if episode["l"] < limit), default=0)
