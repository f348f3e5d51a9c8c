"""The one loop in which an agent plays. Evaluation, replay and video all watch it."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
from stable_baselines3.common.env_util import unwrap_wrapper

from canter.agent.agent import Agent
from canter.pipeline.single import RunMonitor, episode_metrics


class Episode(NamedTuple):
    """As the env's Monitor saw it, so before any wrapper changed its rewards."""

    score: float
    length: int
    success: bool | None
    metrics: dict[str, float]


class Step(NamedTuple):
    episode: Episode  # so far
    ends_episode: bool


def play(agent: Agent, env: gym.Env[Any, Any], seed: int, deterministic: bool = True) -> Iterator[Step]:
    """Steps without end. Episode i starts from `env.reset(seed=seed + i)`."""
    for episode_seed in itertools.count(seed):
        yield from _play_episode(agent, env, episode_seed, deterministic)


def _play_episode(agent: Agent, env: gym.Env[Any, Any], seed: int, deterministic: bool) -> Iterator[Step]:
    monitor = unwrap_wrapper(env, RunMonitor)
    assert isinstance(monitor, RunMonitor)
    observation, _ = env.reset(seed=seed)
    agent.reset()
    rewards, metrics = monitor.rewards, episode_metrics(env)
    score, counted, ended = 0.0, 0, False
    while not ended:
        observation, _, terminated, truncated, info = env.step(agent.act(observation, deterministic))
        score, counted = sum(rewards[counted:], score), len(rewards)
        ended = monitor.needs_reset
        if (terminated or truncated) and not ended:
            # A wrapper ended it. Its reset shows whether the game goes on, as it does after a lost life.
            observation, _ = env.reset()
            agent.reset()
            ended = monitor.rewards is not rewards
        success = bool(info["is_success"]) if "is_success" in info else None
        yield Step(Episode(score, counted, success, {key: float(info[key]) for key in metrics if key in info}), ended)
