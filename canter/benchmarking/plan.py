"""Finds what a benchmark's folder and ledger already hold of each cell. It trains nothing and writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from canter.benchmarking.cells import Cell
from canter.benchmarking.collect import fill_in, recording_failure
from canter.benchmarking.fields import shown_value
from canter.benchmarking.layout import DATA, RUNS, Layout
from canter.benchmarking.ledger import Entry, Ledger
from canter.benchmarking.manifest import Row
from canter.benchmarking.results import Comparison, Result, name_tasks
from canter.benchmarking.scoring import ScoreCache, digest, key_of_run, keys_of_models, with_code
from canter.benchmarking.suite import MODELS, Suite
from canter.common.errors import CanterError
from canter.config.own_code import Code, own_code
from canter.config.spec import without_module
from canter.runs.folder import RunFolder
from canter.runs.record import Record
from canter.runs.summary import summarize
from canter.training.setup.checks import about_learning_nothing


@dataclass
class CellState:
    cell: Cell
    result: Result
    row: Row
    code: Code
    data: Path | None = None  # the dataset that another method provides
    path: Path | None = None  # of its run
    entry: Entry | None = None  # the ledger's line that supplied its result
    is_done: bool = False  # whether this command has nothing more to do for it

    @property
    def todo(self) -> str:
        """What is left to do, in words."""
        result = self.result
        if self.is_done:
            return ("done" if result.status == "finished" else result.status) + (" (ledger)" if self.entry else "")
        if result.is_heuristic or result.status == "finished":
            return "to score"
        return f"to resume ({result.status} at step {result.steps:,})" if result.run else "to train"


def comparison_of(cells: Sequence[Cell], suite: Suite) -> Comparison:
    """A comparison with an unscored result for each cell."""
    results = [_result_of(cell, suite) for cell in cells]
    comparison = Comparison(results, suite.episodes, suite.score, model=suite.model, average=suite.average)
    name_tasks(results)
    comparison.use_references(suite.references)
    learners = {f"{cell.method.title} on {cell.task.title}": cell.spec for cell in cells if cell.method.algo}
    comparison.notes += [note for name, spec in learners.items() for note in about_learning_nothing(spec, name)]
    return comparison


class Plan:
    """The state of each of a suite's cells."""

    def __init__(
        self, cells: Sequence[Cell], comparison: Comparison, suite: Suite, layout: Layout, ledger: Ledger | None
    ) -> None:
        self.comparison, self.suite, self.layout, self.ledger = comparison, suite, layout, ledger
        self.cache = ScoreCache(layout.folder)
        self._states: dict[tuple[str, str, int], CellState] = {}
        for cell, result in zip(cells, comparison.results, strict=True):
            needs = cell.method.model_dump(include={"data_from", "data_episodes", "init_from"}, exclude_defaults=True)
            row = Row.of(result, comparison, needs, next(iter(comparison.commands), ""))
            self._states[cell.method.title, cell.task.title, cell.spec.seed] = CellState(cell, result, row, cell.code)
        self.states = list(self._states.values())

    @property
    def stages(self) -> list[list[CellState]]:
        """The cells in groups. A cell that learns from another's data or agent is in a later group."""
        stages = self.suite.stages
        return [
            [state for state in self.states if stages[state.cell.method.title] == stage]
            for stage in sorted(set(stages.values()))
        ]

    def source(self, state: CellState, name: str) -> CellState:
        """The cell of the method `name` that has the same env and seed."""
        return self._states[name, state.cell.task.title, state.cell.spec.seed]

    def data_folder(self, state: CellState) -> Path:
        method = state.cell.method
        teacher = self.source(state, str(method.data_from))
        identity = key_of_run(teacher.result.run, 0) if teacher.result.run else teacher.result.settings
        return self.layout.path(DATA, teacher.result, teacher.code, identity, method.data_episodes)

    def look_up_all(self) -> None:
        """Look up every cell whose data and agent exist."""
        for state in (state for stage in self.stages for state in stage):
            method = state.cell.method
            if all(self.is_ready(self.source(state, name)) for name in method.needs):
                state.data = self.data_folder(state) if method.data_from else None
                if state.data is None or state.data.exists():
                    self.look_up(state)

    @staticmethod
    def is_ready(source: CellState) -> bool:
        """Whether other cells can build on this one."""
        return source.result.status == "finished" or (source.result.is_heuristic and not source.result.error)

    def look_up(self, state: CellState) -> None:
        """Fill in what is stored of a cell, whose data and agent must exist."""
        state.is_done = True  # also if this fails
        with recording_failure(state.result):
            self._complete_spec(state)
            state.is_done = self._recall(state) or self._find_scores(state)

    def key_of_heuristic(self, state: CellState) -> str:
        result = state.result
        parts = result.algo, result.settings, result.seed, result.env, result.scored_with, self.suite.episodes
        return with_code(digest(*parts), result.code)

    def _complete_spec(self, state: CellState) -> None:
        method, result = state.cell.method, state.result
        if not method.needs:
            return
        start = self.source(state, method.init_from).result.run if method.init_from else None
        spec = state.cell.spec_with(state.data, start.path if start else None)
        result.spec = spec.model_copy(update={"seed": result.seed})
        result.settings = Result.of(result.spec).settings
        if start:  # identified by its content and not its path, so that the folder can be moved
            result.settings["init_from"] = key_of_run(start, 0)
            inherited = own_code([spec], state.cell.python_config)  # such as that run's wrappers
            state.code = Code(inherited.digests | state.code.digests, inherited.files | state.code.files)
            result.code = state.code.digests

    def _recall(self, state: CellState) -> bool:
        ledger, result = self.ledger, state.result
        if ledger is None:
            return False
        entry = ledger.find(result, self.comparison)
        if entry is None and (other := ledger.of_other_code(result, self.comparison)):
            if self.layout.accepts_changes:
                entry = other
            else:
                self.layout.say_passed_over(ledger.path, other.code, result.code)
        if entry is None or self._has_run_of(entry, state):
            return False
        entry.fill_in(result, self.comparison.model)
        state.entry = entry
        return True

    def _has_run_of(self, entry: Entry, state: CellState) -> bool:
        """Whether the folder holds the line's own run, or one that can give the score that an earlier format lacks."""
        if state.result.is_heuristic or (run := self._find_run(state)) is None:
            return False
        record = Record.read(run.record)
        is_same = (record.seconds, record.step, record.processor) == (entry.seconds, entry.steps, entry.processor)
        return (is_same or entry.score is not None) if record.status == "finished" else is_same and record.diverged

    def _find_run(self, state: CellState) -> RunFolder | None:
        state.path = self.layout.path(RUNS, state.result, state.code, state.result.settings)
        return RunFolder.find(state.path)

    def _find_scores(self, state: CellState) -> bool:
        """Returns whether the cell needs no worker."""
        result, measure = state.result, self.suite.score
        if result.is_heuristic:
            keys = dict.fromkeys(MODELS, self.key_of_heuristic(state))
        elif run := self._find_run(state):
            fill_in(result, summarize(run))
            if result.status != "finished":
                return result.status == "diverged"  # trying until it works would flatter the method
            if not (keys := keys_of_models(run, self.suite.episodes, result.code)):
                raise CanterError(f"{run.path} has no saved model.")
        else:
            return False
        scores = {model: score for model, key in keys.items() if (score := self.cache.get(key, measure))}
        result.take_scores(scores, self.comparison.model)
        if scores:
            result.status = "finished"
        return len(scores) == len(keys)


def _result_of(cell: Cell, suite: Suite) -> Result:
    method, task = cell.method, cell.task
    result = Result.of(cell.spec, method=method.title, python_config=cell.python_config, code=cell.code.digests)
    result.preset = cell.preset
    result.target, result.is_heuristic = task.value_in(suite.targets), bool(method.policy)
    result.grid = {name: shown_value(name, value) for name, value in method.combination.items()}
    if result.env != without_module(task.env) and len(suite.envs) > 1:  # they are all scored on one eval_env
        result.env_title = f"{result.env}, trained on {task.title}"
    elif task.title != without_module(task.env):
        result.env_title = task.title
    if method.policy:
        result.algo, result.settings = method.policy, {"env_kwargs": cell.spec.env_kwargs, "epsilon": method.epsilon}
    return result
