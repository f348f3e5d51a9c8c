"""Who plays a checkpoint's env and how, for `canter eval`, `canter enjoy` and their Python functions."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, ValidationError, field_validator

from canter.agent.agent import Agent, agent_from_checkpoint, spaces_of
from canter.agent.evaluation import Evaluation, evaluate, is_scored_deterministically
from canter.agent.heuristics import Heuristic
from canter.agent.rollout import Player
from canter.agent.stuck import StuckRule, stuck_rule
from canter.common.errors import CanterError
from canter.common.threads import torch_threads
from canter.config.env_overrides import with_env_overrides
from canter.config.objects import is_local, label_of
from canter.config.options import NonNegative, Options
from canter.config.spec import RunSpec
from canter.config.types import Count, Fraction, Number
from canter.runs.checkpoint import Checkpoint


@dataclasses.dataclass
class _OfAnAgent(Checkpoint):
    agent: Agent | None = None


class PlayOptions(Options):
    """The flags of the same names. None means that the run decides."""

    env_kwargs: dict[str, Any] = Field(default_factory=dict)
    frame_skip: Count | None = None
    deterministic: bool | None = None
    epsilon: Fraction = 0.0
    stuck_after: NonNegative | None = None
    stuck_tolerance: Annotated[Number, Field(ge=0)] | None = None
    device: str = "cpu"
    num_threads: Count = 1

    def player(self, checkpoint: Checkpoint) -> Player:
        spec = with_env_overrides(checkpoint.spec, self.env_kwargs, self.frame_skip)
        if policy := _heuristic_of(checkpoint):
            return Heuristic(spec, policy, self.epsilon)
        if isinstance(checkpoint, _OfAnAgent) and (given := checkpoint.agent):
            agent = Agent(
                spec, spaces_of(checkpoint), given._policy, checkpoint.statistics, checkpoint.exploration_rate
            )
        else:
            agent = agent_from_checkpoint(dataclasses.replace(checkpoint, spec=spec), self.device)
        return Heuristic(spec, agent, self.epsilon) if self.epsilon else agent

    def is_deterministic(self, spec: RunSpec) -> bool:
        return is_scored_deterministically(spec) if self.deterministic is None else self.deterministic

    def stuck_rule(self, spec: RunSpec) -> StuckRule | None:
        if self.stuck_after == 0:
            return None
        if self.stuck_after == 1:
            raise CanterError("--stuck-after should be at least 2, or 0 for never.")
        tolerance = spec.stuck_tolerance if self.stuck_tolerance is None else self.stuck_tolerance
        return stuck_rule(self.stuck_after or spec.stuck_after, tolerance)


class Episodes(Options):
    """The episodes of an evaluation. By default, as many as the run's evaluations had, and none that it played."""

    episodes: Count | None = None
    seed: NonNegative | Literal["evaluation", "test"] | None = None

    @field_validator("seed", mode="wrap")
    @classmethod
    def _with_one_message(cls, value: Any, check: Callable[[Any], Any]) -> Any:
        try:
            return check(value)
        except ValidationError:
            raise ValueError(f"give a whole number from 0 on, 'evaluation' or 'test', not {value!r}") from None

    def first_seed(self, spec: RunSpec) -> int:
        if self.seed is None:  # a run draws three seeds, and this is the fourth, so the same call gives the same score
            return int(np.random.SeedSequence(spec.seed).generate_state(4)[-1] >> 1)
        return int(getattr(spec.seeds, self.seed)) if isinstance(self.seed, str) else self.seed


class Evaluated(NamedTuple):
    result: Evaluation
    first_seed: int


def heuristic_checkpoint(spec: RunSpec, policy: str) -> Checkpoint:
    """Return a checkpoint without weights, which stands for a heuristic on the spec's env."""
    name = re.sub(r"[^\w-]", "_", f"{spec.env_id}-{label_of(policy) if is_local(policy) else policy}")
    return Checkpoint(Path(name), spec, 0, None, {}, {}, 0.0, {"policy": policy})


def checkpoint_of(agent: Agent) -> Checkpoint:
    """Return the checkpoint that an agent was loaded from, with any change that its user has made to its policy."""
    assert agent._checkpoint is not None
    fields: dict[str, Any] = dict(vars(agent._checkpoint))
    if fields["weights"]:
        policy: Any = getattr(agent._policy, "policy", agent._policy)
        fields["weights"] = policy.state_dict()
    return _OfAnAgent(**fields, agent=agent)


def describe(checkpoint: Checkpoint) -> str:
    if policy := _heuristic_of(checkpoint):
        return f"{policy} on {checkpoint.spec.env_id}"
    return f"{checkpoint.path} ({checkpoint.spec.algo_name} on {checkpoint.spec.env_id}, step {checkpoint.step:,})"


def for_evaluation(checkpoint: Checkpoint) -> Checkpoint:
    return dataclasses.replace(checkpoint, spec=checkpoint.spec.for_evaluation())


def evaluate_checkpoint(checkpoint: Checkpoint, options: PlayOptions, wanted: Episodes) -> Evaluated:
    spec = checkpoint.spec
    count = wanted.episodes or spec.eval_episodes or RunSpec.model_fields["eval_episodes"].default
    seed, stuck = wanted.first_seed(spec), options.stuck_rule(spec)
    as_in_training = isinstance(wanted.seed, str) and not wanted.episodes
    limits: dict[str, Any] = {"longest_seen": checkpoint.longest_episode, "gives_up": as_in_training}
    player = options.player(checkpoint)
    with player.make_env() as env, torch_threads(options.num_threads):
        result = evaluate(player, [env], count, seed, options.is_deterministic(spec), stuck=stuck, **limits)
    return Evaluated(result, seed)


def _heuristic_of(checkpoint: Checkpoint) -> str | None:
    return None if checkpoint.spaces else checkpoint.notes.get("policy")
