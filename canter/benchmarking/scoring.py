"""Scores for a report: each run's on fresh episodes, and those of policies that learned nothing."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pydantic
from gymnasium import spaces

from canter.benchmarking.suite import Measure
from canter.common.errors import CanterError
from canter.common.files import check_version, write_text
from canter.common.reading import read_description, reading
from canter.common.spaces import as_member, leaves_of, nest
from canter.config.credentials import SECRET
from canter.config.own_code import Digests
from canter.config.spec import RunSpec
from canter.config.typed_values import tag_of
from canter.runs.folder import RunFolder
from canter.training.pools.jobs import prepare_imports, train_or_resume
from canter.training.pools.pool import Line
from canter.wrappers.base import Env

if TYPE_CHECKING:
    from canter.agent.evaluation import Evaluation
    from canter.agent.rollout import Player

SCORES, FORMAT_VERSION = "scores.json", 1
BASELINES = ("random", "do nothing")
# Doing nothing never ends an episode in an env without a time limit.
LONGEST_BASELINE_EPISODE = 10_000


def steps_to_finish(lengths: list[int], successes: list[bool], time_limit: int | None) -> float | None:
    """A failure counts as the time limit, so that failing early is no way to win."""
    return None if time_limit is None else float(np.where(successes, lengths, time_limit).mean())


class Score(pydantic.BaseModel):
    returns: list[float]
    success_rate: float | None = None
    steps_to_finish: float | None = None  # None without `is_success` or a time limit
    time_limit: int | None = None
    is_cut: bool = pydantic.Field(default=False, exclude_if=lambda value: not value)  # an episode did not end

    @classmethod
    def on(cls, env: Env, played: "Evaluation") -> "Score":
        limit, rate = env.spec.max_episode_steps if env.spec else None, played.success_rate
        steps = None if rate is None else steps_to_finish(played.lengths, played.successes, limit)
        return cls(
            returns=played.returns, success_rate=rate, steps_to_finish=steps, time_limit=limit, is_cut=played.is_cut
        )

    def of(self, measure: Measure) -> float:
        if measure == "return":
            return self.mean
        if (value := self.steps_to_finish if measure == "steps" else self.success_rate) is None:
            limit = ", and a time limit" * (measure == "steps")
            raise CanterError(f"the score '{measure}' needs is_success in the env's info{limit}.")
        return value

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))


class ScoreBook:
    """scores.json: what was scored already, by a digest of all that the score depends on."""

    def __init__(self, folder: Path, others: Sequence[Path] = ()) -> None:
        """Those in the `others` are only read."""
        self._path, self._lock = folder / SCORES, threading.Lock()
        self._scores: dict[str, Score] = {}
        for path in filter(Path.exists, (each / SCORES for each in (*others, folder))):
            with reading(path):
                stored = json.loads(read_description(path))
                check_version(path, stored["format_version"], FORMAT_VERSION)
                self._scores |= {key: Score.model_validate(score) for key, score in stored["scores"].items()}

    def get(self, key: str, measure: Measure) -> Score | None:
        score = self._scores.get(key)
        return None if score and measure != "return" and score.steps_to_finish is None else score  # an early one

    def put(self, key: str, score: Score) -> None:
        with self._lock:
            self._scores[key] = score
            scores = {key: score.model_dump() for key, score in self._scores.items()}
            write_text(self._path, json.dumps({"format_version": FORMAT_VERSION, "scores": scores}) + "\n")


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def with_secrets_in_place(data: Any, spec: RunSpec | None) -> Any:
    """Settings as they were before secrets were set apart, to find what was stored under their digest then."""
    if tag_of(data) == SECRET and spec:
        return spec.secrets.get(data[SECRET]["name"], data)
    if isinstance(data, dict):
        return {name: with_secrets_in_place(part, spec) for name, part in data.items()}
    return [with_secrets_in_place(part, spec) for part in data] if isinstance(data, list | tuple) else data


def with_code(key: str, code: Digests) -> str:
    """The key itself where none of the code is the user's."""
    return digest(key, code) if code else key


def key_of_run(run: RunFolder, episodes: int) -> str:
    # A zip of RL Zoo's says nothing of its env or its statistics.
    files = [run.checkpoint(None), *(run.zoo.settings.glob("*.[yp][mk]l") if run.zoo else ())]
    with reading(files[0]):
        return digest(sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in files), episodes)


def score_run(
    folder: Path,
    line: Line,
    *,
    episodes: int,
    gym_packages: list[str],
    trust: bool = False,
    secrets: Mapping[str, Any] | None = None,
) -> Score:
    """Its best model, or RL Zoo's final one, from the run's test seed."""
    from canter.agent.agent import agent_of
    from canter.runs.search import open_checkpoint

    checkpoint = open_checkpoint(folder, None, gym_packages, trust)
    spec = with_secrets(checkpoint.spec, secrets or {}).for_evaluation()
    agent = agent_of(dataclasses.replace(checkpoint, spec=spec))
    return score_player(agent, spec, episodes, spec.seeds.test, checkpoint.longest_episode)


def with_secrets(stored: RunSpec, secrets: Mapping[str, Any]) -> RunSpec:
    return stored.model_copy(update={"secrets": {**stored.secrets, **secrets}})


def score_heuristic(
    _: Path, line: Line, *, spec: RunSpec, python_config: str | None, policy: str, epsilon: float, episodes: int
) -> Score:
    """On the episodes that score the runs of the same seed."""
    from canter.agent.heuristics import Heuristic

    prepare_imports(spec, python_config)
    return score_player(Heuristic(spec.for_evaluation(), policy, epsilon), spec, episodes, spec.seeds.test)


def score_player(player: "Player", spec: RunSpec, episodes: int, seed: int, longest_seen: int = 0) -> Score:
    from canter.agent.evaluation import evaluate, is_scored_deterministically
    from canter.common.threads import torch_threads

    with contextlib.closing(player.make_env()) as env, torch_threads(1):
        played = evaluate(player, [env], episodes, seed, is_scored_deterministically(spec), longest_seen=longest_seen)
        return Score.on(env, played)


def train_and_score(
    folder: Path, line: Line, *, spec: RunSpec, python_config: str | None, episodes: int, **outputs: Any
) -> Score:
    train_or_resume(folder, line, spec, python_config, **outputs)
    return score_run(folder, line, episodes=episodes, gym_packages=spec.gym_packages, secrets=spec.secrets)


def score_baseline(
    _: Path, line: Line, *, spec: RunSpec, python_config: str | None, policy: str, episodes: int
) -> Score:
    """In the bare env: wrappers are part of a method."""
    from canter.agent.evaluation import Evaluation, own_random_streams
    from canter.agent.heuristics import RANDOM, Heuristic
    from canter.agent.rollout import play

    prepare_imports(spec, python_config)
    bare = spec.for_evaluation().model_copy(update={"env_wrapper": [], "encoder": None, "random_features": False})
    player, ends = Heuristic(bare, RANDOM if policy == RANDOM else f"{__name__}:do_nothing"), []
    with contextlib.closing(player.make_env()) as env:
        for seed in range(episodes):
            with own_random_streams(seed):
                *_steps, last = itertools.islice(play(player, env, [seed]), LONGEST_BASELINE_EPISODE)
            ends.append(last)
        return Score.on(env, Evaluation([each.episode for each in ends], [not each.ends_episode for each in ends]))


def do_nothing(observation: Any, env: Env) -> Any:
    """Zero, or the nearest that there is: the first of any choices."""
    values = (
        as_member(leaf, np.clip(0, *leaf.bounds) if isinstance(leaf.space, spaces.Box) else leaf.bounds[0])
        for leaf in leaves_of(env.action_space)
    )
    return nest(env.action_space, values)
