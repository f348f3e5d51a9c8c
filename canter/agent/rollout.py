"""The one loop in which an agent plays. Evaluation, `canter enjoy` and videos all use it."""

from collections.abc import Callable, Iterable, Iterator
from numbers import Real
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from stable_baselines3.common.atari_wrappers import EpisodicLifeEnv
from stable_baselines3.common.env_util import unwrap_wrapper

from canter.agent.agent import Agent
from canter.agent.heuristics import Heuristic, HeuristicInEnv
from canter.agent.stuck import StuckDetector, StuckRule
from canter.common.errors import DivergedError, NotFiniteError
from canter.common.finite import check_finite
from canter.common.spaces import leaves_of, nest
from canter.vec_env.monitor import monitor_of
from canter.wrappers.base import Env

Player = Agent | Heuristic


class Episode(NamedTuple):
    """An episode as the env's Monitor saw it, before any wrapper changed its rewards."""

    score: float
    length: int
    success: bool | None
    metrics: dict[str, float]
    stuck: bool | None = None  # None without a `StuckRule`


class Step(NamedTuple):
    reward: float  # after the wrappers
    episode: Episode  # so far
    ends_episode: bool
    skill: str | None = None  # the skill that chose the action


def play(
    player: Player, env: Env, seeds: Iterable[int], deterministic: bool = True, stuck: StuckRule | None = None
) -> Iterator[Step]:
    """Play one episode from each seed, and yield each step."""
    agent = HeuristicInEnv(player, env) if isinstance(player, Heuristic) else player
    for seed in seeds:
        yield from _play_episode(agent, env, seed, deterministic, stuck)


def masks_of(env: Env) -> Callable[[], np.ndarray | None]:
    return env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else lambda: None


def _play_episode(
    agent: Agent | HeuristicInEnv, env: Env, seed: int, deterministic: bool, stuck: StuckRule | None
) -> Iterator[Step]:
    monitor = monitor_of(env)
    masks = masks_of(env)
    if lives := unwrap_wrapper(env, EpisodicLifeEnv):
        lives.was_real_done = True  # type: ignore[attr-defined] # or it would ignore the seed and play on
    observation, _ = env.reset(seed=seed)
    agent.reset()
    # `env_kwargs` may have changed the action bounds since training. Actions are then clipped to the new ones.
    is_changed = isinstance(agent, Agent) and not _are_same(agent.action_space, env.action_space)
    changed = leaves_of(env.action_space) if is_changed else []
    detector = StuckDetector(stuck, env.action_space) if stuck else None
    rewards = monitor.rewards  # the Monitor replaces this list when its env is reset
    score, counted, ended = 0.0, 0, False
    while not ended:
        _check("observation", observation, counted, seed)
        action = agent.act(observation, deterministic, masks())
        _check("action", action, counted + 1, seed)
        action = nest(env.action_space, (leaf.nearest(leaf.of(action)) for leaf in changed)) if changed else action
        # Check before the step, since an env may change its action in place.
        repeats = detector.is_stuck_after(action) if detector else None
        observation, reward, terminated, truncated, info = env.step(action)
        ended = monitor.needs_reset
        if (terminated or truncated) and not ended:
            # A wrapper ended the episode. The reset shows whether the game goes on, as it does after a lost life.
            observation, _ = env.reset()
            agent.reset()
            ended = monitor.rewards is not rewards
        if is_stuck := repeats and not ended:
            ended = True
            monitor.log_unfinished_episode(info)
        score, counted = sum(rewards[counted:], score), len(rewards)
        _check("reward", score, counted, seed)
        success = bool(info["is_success"]) if "is_success" in info else None
        metrics = {key: float(info[key]) for key in monitor.metrics if isinstance(info.get(key), Real | np.bool_)}
        yield Step(float(reward), Episode(score, counted, success, metrics, is_stuck), ended, agent.active_skill)


def _are_same(one: gym.Space[Any], other: gym.Space[Any]) -> bool:
    """Compare bounds exactly, since Gymnasium's `==` lets them differ a little."""
    pairs = zip(leaves_of(one), leaves_of(other), strict=True)
    return all(a.space.dtype == b.space.dtype and np.array_equal(a.bounds, b.bounds) for a, b in pairs)


def _check(field: str, value: Any, step: int, seed: int) -> None:
    try:
        check_finite(field, value)
    except NotFiniteError as error:
        raise DivergedError(f"at step {step:,} of the episode with seed {seed}, {error}.") from None
