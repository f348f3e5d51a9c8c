"""The results of a comparison, grouped so that only runs that differ in their seed alone are pooled.

A task is an env with its arguments. A method is an algorithm with its settings, or a heuristic.
"""

import collections
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from canter.benchmarking.references import References, resolve_references
from canter.benchmarking.scoring import Score, digest
from canter.benchmarking.suite import MODELS, Average, Measure, Model, sign_of
from canter.config.own_code import Digests
from canter.config.presets import NO_PRESET, Entry
from canter.config.spec import RunSpec, without_module
from canter.config.typed_values import EXACT, NAME, tag_of
from canter.runs.folder import RunFolder
from canter.training.pools.names import as_text

# These settings change neither what is learned nor which model is scored.
INCIDENTAL = {"seed", "device", "num_threads", "gym_packages", "save_freq", "save_replay_buffer"}
INCIDENTAL |= {"vec_env", "env_processes", "dataset", "evaluation_seed"}  # a dataset counts by its digest
LONGEST_DIFFERENCE = 70
NOT_STARTED = "not started"
UNSCORED = "not scored"  # it finished, and this command cannot play it


@dataclass
class Result:
    """The outcome of one run, or of one heuristic on one seed."""

    algo: str
    env: str
    seed: int | None
    settings: dict[str, Any]  # all that makes it this method
    scored_with: dict[str, Any]  # the arguments of the env that it is scored on
    spec: RunSpec | None  # to make the env for the baselines
    run: RunFolder | None = None
    python_config: str | None = None
    preset: Entry = NO_PRESET  # Canter's, which the suite's settings override
    code: Digests = field(default_factory=dict)  # of the user's own modules that it is scored with
    canter: str | None = None  # the version that trained it
    versions: dict[str, str] = field(default_factory=dict)  # of Python and the packages that trained it
    computing: str | None = None  # the engine, the device and the threads
    status: str = NOT_STARTED
    steps: int | None = None
    seconds: float | None = None
    processor: str | None = None
    score: Score | None = None  # of the model that is compared: one of the next two
    final: Score | None = None
    best: Score | None = None
    target: float | None = None
    kept_curve: np.ndarray | None = None  # from a ledger, in place of the run's files
    is_heuristic: bool = False
    error: str = ""
    method: str = ""
    grid: dict[str, str] = field(default_factory=dict)  # the method's values from a suite's grid
    env_title: str = ""  # what a suite calls the env, if that is not its id
    task: str = ""
    rank: float = math.inf  # its place among a benchmark's cells, in a report on them

    @classmethod
    def of(cls, spec: RunSpec, **fields: Any) -> "Result":
        settings = spec.model_dump(exclude={*INCIDENTAL, "algo", "base_algo", "env"})
        settings |= settings.pop("hyperparams")
        encoder = settings.pop("encoder", None)
        if encoder and not spec.random_features:  # a random encoder differs by seed
            settings["encoder"] = encoder["sha256"]
        if spec.skills:
            settings["skills"] = digest(settings["skills"])
        if spec.vec_env == "native":  # which is another env, and not only another place
            settings["vec_env"] = spec.vec_env
        if spec.eval_env:
            settings["trained_on"] = spec.env_id
        scored = spec.for_evaluation()
        return cls(spec.algo_name, scored.env_id, spec.seed, settings, scored.env_kwargs, spec, **fields)

    def take_scores(self, scores: Mapping[Model, Score], compared: Model) -> None:
        self.final, self.best, self.score = scores.get("final"), scores.get("best"), scores.get(compared)

    @property
    def scores(self) -> dict[Model, Score]:
        return {model: score for model in MODELS if (score := getattr(self, model))}

    @property
    def has_failed(self) -> bool:
        """Whether it failed, diverged or never finished."""
        return self.score is None and not self.is_missing

    @property
    def is_missing(self) -> bool:
        """Whether it finished, but has no score of the model that is compared. That is no failure."""
        return self.status in ("finished", UNSCORED) and self.score is None

    @property
    def cause(self) -> str:
        """The last line of the error, which may be a traceback."""
        return self.error.rpartition("\n")[2]


@dataclass
class Comparison:
    results: list[Result]
    episodes: int
    measure: Measure = "return"
    baselines: dict[str, dict[str, float]] = field(default_factory=dict)  # by task, then by policy
    notes: list[str] = field(default_factory=list)
    cut_baselines: set[tuple[str, str]] = field(default_factory=set)  # tasks and policies
    model: Model = "final"
    average: Average = "mean"
    references: dict[str, tuple[float, float]] = field(default_factory=dict)  # by task, the scores at 0 and at 1
    commands: dict[str, str] = field(default_factory=dict)  # those that repeat it, each with its suite's text

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(result.task for result in self.results))

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(result.method for result in self.results))

    def runs(self, method: str, task: str) -> list[Result]:
        return [result for result in self.results if (result.method, result.task) == (method, task)]

    def counted(self, result: Result) -> float | None:
        """The score that a run counts with. For a failed one, that is the worst on its task, random play included."""
        if result.score:
            return result.score.of(self.measure)
        # Where the scores of all that finished are missing, the failures alone would stand for the method.
        runs = self.runs(result.method, result.task)
        if result.is_missing or (any(run.is_missing for run in runs) and not any(run.score for run in runs)):
            return None
        seen = [each.score.of(self.measure) for each in self.results if each.task == result.task and each.score]
        seen += [score for policy, score in self.baselines.get(result.task, {}).items() if policy == "random"]
        return min(seen, key=lambda score: sign_of(self.measure) * score, default=None)

    def use_references(self, sources: References) -> None:
        """Find each task's references, by the title that a suite gave its env, or else by the env's id."""
        sources = [
            source if isinstance(source, str) else {without_module(env): pair for env, pair in source.items()} | source
            for source in sources
        ]
        named = {name for source in sources if not isinstance(source, str) for name in source}
        names = {run.task: next(filter(named.__contains__, (run.task, run.env_title)), run.env) for run in self.results}
        found = resolve_references(sources, names.values(), self.measure)
        self.references = {task: found[name] for task, name in names.items() if found}


def formatted(value: float | None, digits: int | None = None) -> str:
    return "-" if value is None else f"{value:z,.{digits or (1 if abs(value) >= 10 else 3)}f}"


def marked(score: str, is_cut: bool) -> str:
    """Mark a score if an episode behind it did not end."""
    return f"{score} (cut)" if is_cut else score


def name_tasks(results: Sequence[Result]) -> None:
    """Name each result's task by its env, and by the env's arguments where those differ among the results."""
    for group in _groups(results, lambda result: result.env_title or result.env):
        for result, difference in zip(group, _differences([each.scored_with for each in group]), strict=True):
            name = result.env_title or result.env
            result.task = f"{name} ({difference})" if difference else name


def name_methods(results: Sequence[Result]) -> None:
    """Name each result's method by its algorithm, and by the settings that tell its runs on a task apart."""
    for group in _groups(results, lambda result: (result.method or result.algo, result.task)):
        for result, difference in zip(group, _differences([each.settings for each in group]), strict=True):
            name = result.method or result.algo
            result.method = f"{name} ({difference})" if difference else name


def without_repeats(results: Sequence[Result], notes: list[str]) -> list[Result]:
    """Keep one run of each method, task and seed: the first that has a score. The others are named in `notes`."""
    kept = []
    for group in _groups(results, lambda each: (each.method, each.task, id(each) if each.seed is None else each.seed)):
        first, *repeats = sorted(group, key=lambda each: (each.score is None, each.has_failed))
        kept.append(first)
        for each in repeats:
            path, kept_path = (result.run and result.run.path for result in (each, first))
            notes.append(f"{path} repeats the seed of {kept_path}, and is left out.")
    return kept


def _groups(results: Iterable[Result], key: Callable[[Result], Any]) -> Iterable[list[Result]]:
    groups = collections.defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return groups.values()


def _differences(mappings: Sequence[Mapping[str, Any]]) -> list[str]:
    """For each mapping, a text of its values where the mappings differ. Different mappings get different texts."""
    texts = [{name: _as_text(value) for name, value in mapping.items()} for mapping in mappings]
    names = sorted(name for name in set().union(*texts) if len({text.get(name) for text in texts}) > 1)
    whole = [", ".join(f"{name}={text.get(name, 'default')}" for name in names) for text in texts]
    return [
        text if len(text) <= LONGEST_DIFFERENCE else f"{text[: LONGEST_DIFFERENCE - 10]}... {digest(text)[:6]}"
        for text in whole
    ]


def _as_text(value: Any) -> str:
    is_integer_valued = isinstance(value, float) and value.is_integer()  # RL Zoo writes 100000.0
    if tag_of(value) in (EXACT, NAME):  # which must not read like the plain value
        return json.dumps(value, sort_keys=True)
    return as_text(int(value) if is_integer_valued else value)
