"""Scores on fresh episodes, their cache, and the jobs in which workers play runs, heuristics and baselines.

Each job imports the agent's code itself, so that reading stored scores does not wait for torch.
"""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pydantic
from gymnasium import spaces

from canter.benchmarking.suite import Measure, Method
from canter.common.errors import CanterError
from canter.common.files import check_version, write_text
from canter.common.reading import read_metadata, reading
from canter.common.spaces import cast_to_space, leaves_of, nest
from canter.config.credentials import SECRET
from canter.config.own_code import Digests
from canter.config.python_config import add_cwd_to_path
from canter.config.spec import RunSpec
from canter.config.typed_values import tag_of
from canter.runs.folder import RunFolder
from canter.training.pools.jobs import given_again, prepare_imports, train_or_resume
from canter.training.pools.pool import JobChannel
from canter.wrappers.base import Env

if TYPE_CHECKING:
    from canter.agent.evaluation import Evaluation
    from canter.agent.rollout import Player
    from canter.runs.checkpoint import Checkpoint

SCORES, FORMAT_VERSION = "scores.json", 1
BASELINES = ("random", "do nothing")
# Doing nothing never ends an episode in an env without a time limit.
LONGEST_BASELINE_EPISODE = 10_000
DATA_SEED_OFFSET = 10**6  # keeps recorded episodes apart from those that the run trained on


def steps_to_finish(lengths: list[int], successes: list[bool], time_limit: int | None) -> float | None:
    """The mean episode length, where a failure counts as the time limit so that failing early is no way to win."""
    return None if time_limit is None else float(np.where(successes, lengths, time_limit).mean())


class Score(pydantic.BaseModel):
    returns: list[float]
    success_rate: float | None = None
    steps_to_finish: float | None = None  # None without `is_success` or a time limit
    time_limit: int | None = None
    is_cut: bool = pydantic.Field(default=False, exclude_if=lambda value: not value)  # an episode did not end

    @classmethod
    def on(cls, env: Env, played: "Evaluation") -> "Score":
        score = cls(returns=played.returns, success_rate=played.success_rate, is_cut=played.is_cut)
        score.time_limit = env.spec.max_episode_steps if env.spec else None
        if played.success_rate is not None:
            score.steps_to_finish = steps_to_finish(played.lengths, played.successes, score.time_limit)
        return score

    def of(self, measure: Measure) -> float:
        if measure == "return":
            return self.mean
        if (value := self.steps_to_finish if measure == "steps" else self.success_rate) is None:
            limit = ", and a time limit" if measure == "steps" else ""
            raise CanterError(f"the score '{measure}' needs is_success in the env's info{limit}.")
        return value

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))


class ScoreCache:
    """scores.json: the scores that are known already, each under a digest of all that it depends on."""

    def __init__(self, folder: Path, others: Sequence[Path] = ()) -> None:
        """The cache is written to `folder`. The caches in the `others` are only read."""
        self._path, self._lock = folder / SCORES, threading.Lock()
        self._scores: dict[str, Score] = {}
        for path in filter(Path.exists, (each / SCORES for each in (*others, folder))):
            with reading(path):
                stored = json.loads(read_metadata(path))
                check_version(path, stored["format_version"], FORMAT_VERSION)
                self._scores |= {key: Score.model_validate(score) for key, score in stored["scores"].items()}

    def get(self, key: str, measure: Measure) -> Score | None:
        score = self._scores.get(key)
        # A score that an early version stored has only returns.
        return None if score and measure != "return" and score.steps_to_finish is None else score

    def put(self, key: str, score: Score) -> None:
        with self._lock:
            self._scores[key] = score
            scores = {key: score.model_dump() for key, score in self._scores.items()}
            write_text(self._path, json.dumps({"format_version": FORMAT_VERSION, "scores": scores}) + "\n")


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def with_secrets_in_place(data: Any, spec: RunSpec | None) -> Any:
    """Put the secrets' values back into settings, as early versions digested them, to find what those stored."""
    if tag_of(data) == SECRET and spec:
        return spec.secrets.get(data[SECRET]["name"], data)
    if isinstance(data, dict):
        return {name: with_secrets_in_place(part, spec) for name, part in data.items()}
    return [with_secrets_in_place(part, spec) for part in data] if isinstance(data, list | tuple) else data


def with_code(key: str, code: Digests) -> str:
    """A key that also depends on the user's own modules, if there are any."""
    return digest(key, code) if code else key


def key_of_run(run: RunFolder, episodes: int, code: Digests | None = None) -> str:
    # RL Zoo keeps a run's env arguments and statistics outside its zip.
    files = [run.checkpoint(None), *(run.zoo.settings.glob("*.[yp][mk]l") if run.zoo else ())]
    with reading(files[0]):
        key = digest(sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in files), episodes)
    return with_code(key, code or {})


def score_run(folder: Path, _: JobChannel, episodes: int, gym_packages: list[str], trust: bool) -> Score:
    """Score the best model of a run that was found, or the final one of an RL Zoo run."""
    from canter.runs.search import open_checkpoint

    add_cwd_to_path()
    return _score_checkpoint(open_checkpoint(folder, None, gym_packages, trust), episodes)


def _score_checkpoint(checkpoint: "Checkpoint", episodes: int) -> Score:
    from canter.agent.agent import agent_from_checkpoint

    spec = checkpoint.spec.for_evaluation()
    agent = agent_from_checkpoint(dataclasses.replace(checkpoint, spec=spec))
    return score_player(agent, spec, episodes, spec.seeds.test, checkpoint.longest_episode)


def _checkpoint_of(folder: Path, spec: RunSpec, trust: bool, is_new: bool) -> "Checkpoint":
    """Open the run of a cell. If this command began it, an algorithm's own `load` may unpickle it."""
    from canter.runs.search import open_checkpoint

    checkpoint = open_checkpoint(folder, None, spec.gym_packages, trust)
    stored = checkpoint.spec.model_copy(update=given_again(spec, checkpoint.spec.secrets))
    return dataclasses.replace(checkpoint, spec=stored, is_trusted=trust or is_new)


def score_heuristic(
    _: Path, channel: JobChannel, *, spec: RunSpec, python_config: str | None, method: Method, episodes: int
) -> Score:
    """Score a heuristic on the episodes that the runs of the same seed are scored on."""
    from canter.agent.heuristics import Heuristic

    prepare_imports(spec, python_config)
    player = Heuristic(spec.for_evaluation(), str(method.policy), method.epsilon)
    return score_player(player, spec, episodes, spec.seeds.test)


def score_player(player: "Player", spec: RunSpec, episodes: int, seed: int, longest_seen: int = 0) -> Score:
    from canter.agent.evaluation import evaluate, is_scored_deterministically
    from canter.common.threads import torch_threads

    with contextlib.closing(player.make_env()) as env, torch_threads(1):
        played = evaluate(player, [env], episodes, seed, is_scored_deterministically(spec), longest_seen=longest_seen)
        return Score.on(env, played)


def train_and_score(
    folder: Path,
    channel: JobChannel,
    *,
    spec: RunSpec,
    python_config: str | None,
    episodes: int,
    trust: bool,
    is_new: bool,
    **outputs: Any,
) -> Score:
    train_or_resume(folder, channel, spec, python_config, trust=trust, is_new=is_new, **outputs)
    return _score_checkpoint(_checkpoint_of(folder, spec, trust, is_new), episodes)


def score_baseline(
    _: Path, channel: JobChannel, *, spec: RunSpec, python_config: str | None, policy: str, episodes: int
) -> Score:
    """Score one of BASELINES in the env without wrappers, since those are part of a method."""
    from canter.agent.evaluation import Evaluation, isolated_seed
    from canter.agent.heuristics import RANDOM, Heuristic
    from canter.agent.rollout import play

    prepare_imports(spec, python_config)
    bare = spec.for_evaluation().model_copy(update={"env_wrapper": [], "encoder": None, "random_features": False})
    player = Heuristic(bare, RANDOM if policy == RANDOM else f"{__name__}:do_nothing")
    ends = []
    with contextlib.closing(player.make_env()) as env:
        for seed in range(episodes):
            with isolated_seed(seed):
                *_steps, last = itertools.islice(play(player, env, [seed]), LONGEST_BASELINE_EPISODE)
            ends.append(last)
        return Score.on(env, Evaluation([each.episode for each in ends], [not each.ends_episode for each in ends]))


def do_nothing(observation: Any, env: Env) -> Any:
    """The action nearest to zero, or the first one of a discrete space."""
    values = (
        cast_to_space(leaf, np.clip(0, *leaf.bounds) if isinstance(leaf.space, spaces.Box) else leaf.bounds[0])
        for leaf in leaves_of(env.action_space)
    )
    return nest(env.action_space, values)


def record_data(
    path: Path,
    _: JobChannel,
    spec: RunSpec,
    python_config: str | None,
    method: Method,
    run: RunFolder | None,
    episodes: int,
    trust: bool,
    is_new: bool,
) -> None:
    """Record episodes of the run's agent, or else of the method's heuristic, as another method's dataset."""
    from canter.agent.agent import agent_from_checkpoint
    from canter.agent.evaluation import evaluate, is_scored_deterministically
    from canter.agent.heuristics import Heuristic
    from canter.common.threads import torch_threads
    from canter.datasets.recording import RecordEpisodes, open_writer

    prepare_imports(spec, python_config)
    if run:
        checkpoint = _checkpoint_of(run.path, spec, trust, is_new)
        player, longest_seen = Heuristic(checkpoint.spec, agent_from_checkpoint(checkpoint)), checkpoint.longest_episode
    else:
        player, longest_seen = Heuristic(spec, str(method.policy), method.epsilon), 0
    seed = spec.seeds.train + DATA_SEED_OFFSET
    shutil.rmtree(path, ignore_errors=True)  # what an earlier attempt left
    with contextlib.closing(player.make_env()) as env, torch_threads(1):
        recorded = RecordEpisodes(env, open_writer(str(path), player.spec, env))
        evaluate(player, [recorded], episodes, seed, is_scored_deterministically(spec), longest_seen=longest_seen)
