"""Scores an agent on whole episodes."""

import contextlib
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.utils import set_random_seed

from canter.agent.rollout import Episode, Player, play
from canter.agent.stuck import StuckRule, stuck_rule
from canter.config.spec import RunSpec
from canter.envs.lookup import family_of, find_env


@dataclass(frozen=True)
class Evaluation:
    episodes: list[Episode]

    @property
    def returns(self) -> list[float]:
        return [episode.score for episode in self.episodes]

    @property
    def lengths(self) -> list[int]:
        return [episode.length for episode in self.episodes]

    @property
    def successes(self) -> list[bool]:
        return [bool(episode.success) for episode in self.episodes]

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    @property
    def success_rate(self) -> float | None:
        """None where the env reports no `is_success`."""
        is_reported = any(episode.success is not None for episode in self.episodes)
        return float(np.mean(self.successes)) if is_reported else None

    @property
    def stuck(self) -> list[bool] | None:
        """None where no episode was watched for it."""
        return None if self.episodes[0].stuck is None else [bool(episode.stuck) for episode in self.episodes]

    @property
    def mean_metrics(self) -> dict[str, float]:
        """Those that every episode reported."""
        columns = {key: [episode.metrics.get(key) for episode in self.episodes] for key in self.episodes[0].metrics}
        return {key: float(np.mean(np.array(column))) for key, column in columns.items() if None not in column}

    def __str__(self) -> str:
        parts = [f"return {self.mean_return:,.1f} +/- {np.std(self.returns):,.1f}"]
        parts += [
            f"{key} {value:{'.2g' if 0 < abs(value) < 1 else ',.1f'}}" for key, value in self.mean_metrics.items()
        ]
        if self.success_rate is not None:
            parts.append(f"success {self.success_rate:.0%}")
        if self.stuck:
            parts.append(f"stuck in {sum(self.stuck)} of {len(self.stuck)}")
        return ", ".join(parts)


def evaluate(
    agent: Player,
    envs: Sequence[gym.Env[Any, Any]],
    episodes: int,
    seed: int,
    deterministic: bool = True,
    after_step: Callable[[], None] = lambda: None,
    stuck: StuckRule | None = None,
) -> Evaluation:
    """Episode i starts from `seed + i`, whichever of the envs it falls to."""
    results = []
    for episode_seed, env in zip(range(seed, seed + episodes), itertools.cycle(envs)):
        with own_random_streams(episode_seed):
            for step in play(agent, env, [episode_seed], deterministic, stuck):
                results += [step.episode] * step.ends_episode
                after_step()
    return Evaluation(results)


def evaluate_as_in_training(
    agent: Player,
    envs: Sequence[gym.Env[Any, Any]],
    spec: RunSpec,
    seed: int,
    after_step: Callable[[], None] = lambda: None,
) -> Evaluation:
    deterministic, stuck = is_scored_deterministically(spec), stuck_rule(spec.stuck_after, spec.stuck_tolerance)
    return evaluate(agent, envs, spec.eval_episodes, seed, deterministic, after_step, stuck)


def is_scored_deterministically(spec: RunSpec) -> bool:
    return not family_of(find_env(spec.env, spec.gym_packages)).scored_stochastically


@contextlib.contextmanager
def own_random_streams(seed: int) -> Iterator[None]:
    """Seed the global generators, then put them back, so that evaluating never changes what is learned."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []):
            set_random_seed(seed % 2**32)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
