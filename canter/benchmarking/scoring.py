"""Scores on fresh episodes, and the cache that keeps them."""

import hashlib
import json
import math
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pydantic

from canter.benchmarking.suite import Measure, Model
from canter.common.errors import CanterError
from canter.common.files import check_version, write_text
from canter.common.reading import read_metadata, reading
from canter.config.credentials import SECRET
from canter.config.own_code import Digests
from canter.config.spec import RunSpec
from canter.config.typed_values import tag_of
from canter.runs.folder import RunFolder
from canter.wrappers.base import Env

if TYPE_CHECKING:
    from canter.agent.evaluation import Evaluation

SCORES, FORMAT_VERSION = "scores.json", 1
BASELINES = ("random", "do nothing")
# Doing nothing never ends an episode in an env without a time limit.
LONGEST_BASELINE_EPISODE = 10_000
SECONDS_BETWEEN_WRITES = 5.0


def steps_to_finish(lengths: list[int], successes: list[bool], time_limit: int | None) -> float | None:
    """The mean episode length, where a failure counts as the time limit so that failing early is no way to win."""
    return None if time_limit is None else float(np.where(successes, lengths, time_limit).mean())


class Score(pydantic.BaseModel):
    returns: list[float]
    success_rate: float | None = None
    steps_to_finish: float | None = None  # None without `is_success` or a time limit
    time_limit: int | None = None
    is_cut: bool = pydantic.Field(default=False, exclude_if=lambda value: not value)  # an episode did not end
    # Whether the agent took its likeliest actions. None for a heuristic, and in scores of earlier versions.
    deterministic: bool | None = pydantic.Field(default=None, exclude_if=lambda value: value is None)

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
        self._has_news, self._written = False, -math.inf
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
        """The file is written whole, so at most every few seconds. Leaving the `with` block writes the rest."""
        with self._lock:
            self._has_news |= self._scores.get(key) != score
            self._scores[key] = score
        if time.monotonic() - self._written > SECONDS_BETWEEN_WRITES:
            self._write()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._write()

    def _write(self) -> None:
        with self._lock:
            if self._has_news:
                scores = {key: score.model_dump() for key, score in self._scores.items()}
                write_text(self._path, json.dumps({"format_version": FORMAT_VERSION, "scores": scores}) + "\n")
                self._has_news, self._written = False, time.monotonic()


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


def key_of_run(run: RunFolder, episodes: int, code: Digests | None = None, model: Model | None = None) -> str:
    """A digest of one of the run's models, by default the one that `enjoy` plays."""
    # RL Zoo keeps a run's env arguments and statistics outside its zip.
    files = [run.checkpoint(model), *(run.zoo.settings.glob("*.[yp][mk]l") if run.zoo else ())]
    with reading(files[0]):
        key = digest(sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in files), episodes)
    return with_code(key, code or {})


def models_of(run: RunFolder) -> list[Model]:
    """The models of a finished run that can be scored. One that was never evaluated has no best model."""
    models: list[Model] = ["final"] if run.final_model.is_file() else []
    # RL Zoo overwrites the best model's VecNormalize statistics with those of the final model.
    if run.best_model.is_file() and not (run.zoo and run.zoo.config.get("normalize")):
        models.append("best")
    return models


def keys_of_models(run: RunFolder, episodes: int, code: Digests) -> dict[Model, str]:
    return {model: key_of_run(run, episodes, code, model) for model in models_of(run)}
