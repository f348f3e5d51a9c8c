"""Ends a candidate's episode in an env that has no time limit, since ARS updates only after every episode has ended."""

import math
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from canter.algos.registry import find_algo
from canter.config.spec import RunSpec
from canter.vec_env import time_limits
from canter.vec_env.monitor import monitor_of
from canter.wrappers.base import Env, Reset, Step, Wrapper

MIN_CANDIDATE_LIMIT, USUAL_N_DELTA = 1_000, 8


def candidate_limit(spec: RunSpec) -> float:
    """The most steps in a candidate's episode, which is never more than the run has. Only ARS has a limit."""
    if not find_algo(spec.algo).searches_weights:
        return math.inf
    n_delta = spec.hyperparams.get("n_delta")
    share = spec.n_timesteps // (2 * (n_delta if isinstance(n_delta, int) and n_delta > 0 else USUAL_N_DELTA))
    return max(MIN_CANDIDATE_LIMIT, min(spec.n_timesteps, max(time_limits.MIN_EVALUATION_STEPS, share)))


class CandidateLimit(Wrapper):
    """Truncates episodes. It is not a `TimeLimit`, since it is lifted while an evaluation uses the same env."""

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
    """Put the limit inside the Monitor, whose episodes are the ones that ARS waits for."""
    if math.isfinite(limit := candidate_limit(spec)) and not time_limits.has_time_limit(env):
        monitor = monitor_of(env)
        monitor.env = CandidateLimit(monitor.env, limit)
    return env


def longest_episode(model: BaseAlgorithm, spec: RunSpec) -> int:
    """The length of the longest recent training episode that ended by itself, or 0 if none did."""
    limit = candidate_limit(spec)
    return max((int(episode["l"]) for episode in model.ep_info_buffer or () if episode["l"] < limit), default=0)
