"""Scores an agent on whole episodes."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from stable_baselines3.common.utils import set_random_seed

from canter.agent.rollout import Episode, Player, play
from canter.agent.stuck import StuckRule, stuck_rule
from canter.common.random_state import keeping_random_state
from canter.common.text import show_score
from canter.config.env_lookup import family_of, find_env
from canter.config.spec import RunSpec
from canter.vec_env.time_limits import evaluation_limit, time_limit_of
from canter.wrappers.base import Env


@dataclass(frozen=True)
class Evaluation:
    episodes: list[Episode]
    cut: list[bool] = field(
        default_factory=list
    )  # for each episode, whether evaluation cut it short, since it did not end
    time_limit: int | None = field(default=None, compare=False)  # of the env

    @property
    def is_cut(self) -> bool:
        return any(self.cut)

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
        """The share of episodes that succeeded, or None if the env reports no `is_success`."""
        is_reported = any(episode.success is not None for episode in self.episodes)
        return float(np.mean(self.successes)) if is_reported else None

    @property
    def stuck(self) -> list[bool] | None:
        """Whether the agent got stuck in each episode, or None without a `StuckRule`."""
        return None if self.episodes[0].stuck is None else [bool(episode.stuck) for episode in self.episodes]

    @property
    def mean_metrics(self) -> dict[str, float]:
        """The mean of each metric that every episode reported."""
        columns = {key: [episode.metrics.get(key) for episode in self.episodes] for key in self.episodes[0].metrics}
        return {key: float(np.mean(np.array(column))) for key, column in columns.items() if None not in column}

    def __str__(self) -> str:
        parts = [f"return {show_score(self.mean_return, spread=float(np.std(self.returns)))}"]
        for key, value in self.mean_metrics.items():
            parts.append(f"{key} {value:.2g}" if 0 < abs(value) < 1 else f"{key} {value:,.1f}")
        if self.success_rate is not None:
            parts.append(f"success {self.success_rate:.0%}")
        if self.stuck:
            parts.append(f"stuck in {sum(self.stuck)} of {len(self.stuck)}")
        if self.is_cut:
            steps = self.lengths[self.cut.index(True)]
            parts.append(f"cut in {sum(self.cut)} of {len(self.cut)} (no end after {steps:,} steps)")
        return ", ".join(parts)


def evaluate(
    agent: Player,
    envs: Sequence[Env],
    episodes: int,
    seed: int,
    deterministic: bool = True,
    after_step: Callable[[], None] = lambda: None,
    stuck: StuckRule | None = None,
    longest_seen: int = 0,
    gives_up: bool = False,
) -> Evaluation:
    """Play whole episodes, in each of the envs in turn. Episode i starts from `seed + i`.

    :param stuck: Ends an episode in which the agent repeats one action.
    :param longest_seen: The longest episode of training. An env without a time limit is truncated well beyond it.
    :param gives_up: Stop after a truncated episode, if no episode has ended by itself, here or in training.
    """
    results: list[Episode] = []
    cut: list[bool] = []
    for episode_seed, env in zip(range(seed, seed + episodes), itertools.cycle(envs)):
        limit = evaluation_limit(env, longest_seen)
        with isolated_seed(episode_seed):
            for count, step in enumerate(play(agent, env, [episode_seed], deterministic, stuck), 1):
                after_step()
                if step.ends_episode or count >= limit:
                    results.append(step.episode)
                    cut.append(not step.ends_episode)
                    break
        if cut[-1] and env.has_wrapper_attr("end_recorded_episode"):
            env.get_wrapper_attr("end_recorded_episode")()
        if gives_up and not longest_seen and all(cut):
            break
    return Evaluation(results, cut, time_limit_of(envs[0]))


def evaluate_as_in_training(
    agent: Player,
    envs: Sequence[Env],
    spec: RunSpec,
    seed: int,
    after_step: Callable[[], None] = lambda: None,
    longest_seen: int = 0,
) -> Evaluation:
    deterministic, stuck = is_scored_deterministically(spec), stuck_rule(spec.stuck_after, spec.stuck_tolerance)
    return evaluate(agent, envs, spec.eval_episodes, seed, deterministic, after_step, stuck, longest_seen, True)


def is_scored_deterministically(spec: RunSpec) -> bool:
    return not family_of(find_env(spec.env, spec.gym_packages)).scored_stochastically


@contextlib.contextmanager
def isolated_seed(seed: int) -> Iterator[None]:
    """Seed the global generators, then put them back, so that evaluating never changes what is learned."""
    with keeping_random_state():
        set_random_seed(seed % 2**32)
        yield
