"""Scores for a report: each run's on fresh episodes, and each env's under two policies that learned nothing."""

import contextlib
import dataclasses
import hashlib
import json
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
from gymnasium import spaces

from canter.config.spec import RunSpec
from canter.launch.jobs import prepare_imports, train_or_resume
from canter.launch.pool import Line
from canter.runs.files import check_version, write_text
from canter.runs.folder import RunFolder
from canter.runs.reading import read_description, reading

FORMAT_VERSION = 1
BASELINES = ("random", "do nothing")
# Doing nothing never ends an episode in an env without a time limit.
LONGEST_BASELINE_EPISODE = 10_000


class Score(pydantic.BaseModel):
    returns: list[float]
    success_rate: float | None = None

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))


class ScoreBook:
    """scores.json: what was scored already, by a digest of all that the score depends on."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._scores: dict[str, Score] = {}
        if path.exists():
            with reading(path):
                stored = json.loads(read_description(path))
                check_version(path, stored["format_version"], FORMAT_VERSION)
                self._scores = {key: Score.model_validate(score) for key, score in stored["scores"].items()}

    def get(self, key: str) -> Score | None:
        return self._scores.get(key)

    def put(self, key: str, score: Score) -> None:
        with self._lock:
            self._scores[key] = score
            scores = {key: score.model_dump() for key, score in self._scores.items()}
            write_text(self._path, json.dumps({"format_version": FORMAT_VERSION, "scores": scores}) + "\n")


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def key_of_run(run: RunFolder, episodes: int) -> str:
    # A zip of RL Zoo's says nothing of its env or its statistics.
    files = [run.checkpoint(None), *(run.zoo.settings.glob("*.[yp][mk]l") if run.zoo else ())]
    with reading(files[0]):
        return digest(sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in files), episodes)


def score_run(folder: Path, line: Line, *, episodes: int, gym_packages: list[str], trust: bool = False) -> Score:
    """Its best model, or RL Zoo's final one, from the run's test seed."""
    from canter.agent.agent import agent_of
    from canter.agent.evaluation import evaluate, is_scored_deterministically
    from canter.runs.search import open_checkpoint
    from canter.torch_threads import torch_threads

    checkpoint = open_checkpoint(folder, None, gym_packages, trust)
    spec = checkpoint.spec.for_evaluation()
    agent = agent_of(dataclasses.replace(checkpoint, spec=spec))
    with contextlib.closing(agent.make_env()) as env, torch_threads(1):
        result = evaluate(agent, [env], episodes, spec.seeds.test, is_scored_deterministically(spec))
    return Score(returns=result.returns, success_rate=result.success_rate)


def train_and_score(
    folder: Path, line: Line, *, spec: RunSpec, python_config: str | None, episodes: int, **outputs: Any
) -> Score:
    train_or_resume(folder, line, spec, python_config, **outputs)
    return score_run(folder, line, episodes=episodes, gym_packages=spec.gym_packages)


def score_baseline(
    _: Path, line: Line, *, spec: RunSpec, python_config: str | None, policy: str, episodes: int
) -> Score:
    """In the bare env: wrappers are part of a method."""
    from canter.agent.evaluation import own_random_streams
    from canter.pipeline.single import make_env

    prepare_imports(spec, python_config)
    returns = []
    bare = spec.for_evaluation().model_copy(update={"env_wrapper": [], "encoder": None, "random_features": False})
    with contextlib.closing(make_env(bare)) as env:
        act: Callable[[], Any] = env.action_space.sample if policy == "random" else lambda: _nothing(env.action_space)
        for seed in range(episodes):
            with own_random_streams(seed):
                env.reset(seed=seed)
                env.action_space.seed(seed + episodes)  # apart from the env's own stream
                returns.append(0.0)
                for _step in range(LONGEST_BASELINE_EPISODE):
                    _observation, reward, terminated, truncated, _info = env.step(act())
                    returns[-1] += float(reward)
                    if terminated or truncated:
                        break
    return Score(returns=returns)


def _nothing(space: Any) -> Any:
    """Zero, or the nearest that there is: the first of any choices."""
    if isinstance(space, spaces.Box):
        return np.zeros(space.shape).clip(space.low, space.high).astype(space.dtype)
    return (
        int(space.start)
        if isinstance(space, spaces.Discrete)
        else getattr(space, "start", np.zeros(space.shape, space.dtype))
    )
