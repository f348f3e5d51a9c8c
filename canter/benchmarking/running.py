"""Trains and scores a suite's cells. A cell that learns from another's data or agent runs in a later stage."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from canter.benchmarking.cells import Cell
from canter.benchmarking.collect import announce, call_for, fill_in, recording_failure, score_baselines
from canter.benchmarking.layout import DATA, RUNS, Layout
from canter.benchmarking.ledger import Ledger, StoredResult
from canter.benchmarking.manifest import Row
from canter.benchmarking.options import BenchmarkOptions
from canter.benchmarking.results import NOT_STARTED, Comparison, Result, name_tasks
from canter.benchmarking.scoring import Score, ScoreCache, key_of_run, record_data, score_heuristic, train_and_score
from canter.benchmarking.suite import Suite
from canter.common.errors import CanterError
from canter.common.files import PARTIAL, writing
from canter.config.own_code import Code, own_code
from canter.runs.folder import RunFolder
from canter.runs.record import Record
from canter.runs.summary import summarize
from canter.training.pools.pool import JobError, Pool


@dataclass
class _CellState:
    cell: Cell
    result: Result
    row: Row
    code: Code
    data: Path | None = None
    is_new: bool = False  # whether this command began its run, which may then be unpickled


def comparison_of(cells: Sequence[Cell], suite: Suite) -> Comparison:
    """A comparison with an unscored result for each cell."""
    comparison = Comparison([_result_of(cell, suite) for cell in cells], suite.episodes, suite.score)
    name_tasks(comparison.results)
    return comparison


class SuiteRunner:
    """Trains and scores cells in the layout's folder. Finished runs are skipped, and interrupted ones are resumed."""

    def __init__(
        self,
        cells: Sequence[Cell],
        suite: Suite,
        pool: Pool,
        layout: Layout,
        ledger: Ledger | None,
        options: BenchmarkOptions,
    ) -> None:
        self._suite, self._pool, self._layout, self._ledger, self._options = suite, pool, layout, ledger, options
        self._cache = ScoreCache(layout.folder)
        self._comparison = comparison_of(cells, suite)
        self._states: dict[tuple[str, str, int], _CellState] = {}
        for cell, result in zip(cells, self._comparison.results, strict=True):
            needs = cell.method.model_dump(include={"data_from", "data_episodes", "init_from"}, exclude_defaults=True)
            row = Row.of(result, self._comparison, needs)
            self._states[cell.method.title, cell.spec.env, cell.spec.seed] = _CellState(cell, result, row, cell.code)

    def run(self) -> Comparison:
        states, stages = list(self._states.values()), self._suite.stages
        self._layout.manifest.add([state.row for state in states])
        try:
            for stage in sorted(set(stages.values())):
                self._run_stage([state for state in states if stages[state.cell.method.title] == stage])
        finally:
            for state in states:
                if state.result.run is None and state.result.status != NOT_STARTED:
                    state.row.run, state.row.figures = None, StoredResult.of(state.result, self._suite.score)
            self._layout.save()
        score_baselines(self._comparison, self._pool, self._cache)
        return self._comparison

    def _run_stage(self, states: list[_CellState]) -> None:
        students: dict[Path, list[_CellState]] = {}
        for state in states:
            if state.cell.method.data_from and not self._pool.stopping.is_set():
                with recording_failure(state.result):
                    students.setdefault(self._data_folder(state), []).append(state)
        self._pool.each(self._record, students.items())
        for state in states:
            with recording_failure(state.result):
                self._complete_spec(state)
        self._pool.each(self._score, [state for state in states if not state.result.error])

    def _source(self, state: _CellState, name: str) -> _CellState:
        source = self._states[name, state.cell.spec.env, state.cell.spec.seed]
        if source.result.score is None:
            raise CanterError(f"it needs {name}, which has no score.")
        return source

    def _data_folder(self, state: _CellState) -> Path:
        method = state.cell.method
        teacher = self._source(state, str(method.data_from))
        identity = key_of_run(teacher.result.run, 0) if teacher.result.run else teacher.result.settings
        return self._layout.path(DATA, teacher.result, teacher.code, identity, method.data_episodes)

    def _record(self, order: tuple[Path, list[_CellState]]) -> None:
        """Record the teacher's episodes once for all its students. The folder gets its name when it is complete."""
        path, students = order
        method = students[0].cell.method
        teacher = self._source(students[0], str(method.data_from))
        playing: dict[str, Any] = {"spec": teacher.cell.spec, "method": teacher.cell.method, "run": teacher.result.run}
        playing |= {"trust": self._options.trust, "is_new": teacher.is_new}
        with recording_failure(*(state.result for state in students)):
            if not path.exists():
                partial = path.with_name(f"{PARTIAL}{path.name}")
                call_for(teacher.result, self._pool, record_data, partial, episodes=method.data_episodes, **playing)
                with writing(path):
                    shutil.move(partial, path)
            for state in students:
                state.data = path

    def _complete_spec(self, state: _CellState) -> None:
        method, result = state.cell.method, state.result
        if result.error or self._pool.stopping.is_set() or not method.needs:
            return
        start = self._source(state, method.init_from).result.run if method.init_from else None
        spec = state.cell.spec_with(state.data, start.path if start else None)
        result.spec = spec.model_copy(update={"seed": result.seed})
        result.settings = Result.of(result.spec).settings
        if start:  # identified by its content and not its path, so that the folder can be moved
            result.settings["init_from"] = key_of_run(start, 0)
            inherited = own_code([spec], state.cell.python_config)  # such as that run's wrappers
            state.code = Code(inherited.digests | state.code.digests, inherited.files | state.code.files)
            result.code = state.code.digests

    def _score(self, state: _CellState) -> None:
        result, method, episodes = state.result, state.cell.method, self._suite.episodes
        if self._pool.stopping.is_set() or self._recall(state):
            return
        with recording_failure(result):
            if method.policy:
                result.score = call_for(result, self._pool, score_heuristic, method=method, episodes=episodes)
                result.status = "finished"
            else:
                self._train(state)
            if self._options.verbose:
                announce(result, self._comparison)
        if self._ledger:
            self._ledger.add(result, self._comparison)

    def _recall(self, state: _CellState) -> bool:
        ledger, result = self._ledger, state.result
        if ledger is None:
            return False
        if ledger.recall(result, self._comparison):
            return True
        entry = ledger.of_other_code(result, self._comparison)
        if entry and self._layout.accepts_changes:
            ledger.accept(entry, result)
            return True
        if entry:
            self._layout.say_passed_over(ledger.path, entry.code, result.code)
        return False

    def _train(self, state: _CellState) -> None:
        result, episodes = state.result, self._suite.episodes
        path = self._layout.path(RUNS, result, state.code, result.settings)
        state.row.run, state.is_new = self._layout.relative(path), RunFolder.find(path) is None
        trusting: dict[str, Any] = {"trust": self._options.trust, "is_new": state.is_new}
        try:
            if not (score := self._stored_score(path, result)):
                self._layout.save()  # so that the run has its method, however this command ends
                score = call_for(
                    result,
                    self._pool,
                    train_and_score,
                    path,
                    episodes=episodes,
                    command=self._options.command,
                    **trusting,
                )
            result.score = score
        finally:
            if run := RunFolder.find(path):
                fill_in(result, summarize(run))
        assert result.run is not None
        self._cache.put(key_of_run(result.run, episodes, result.code), result.score)

    def _stored_score(self, path: Path, result: Result) -> Score | None:
        run = RunFolder.find(path)
        if run is None:
            return None
        record = Record.read(run.record)
        if record.diverged:  # trying until it works would flatter the method
            raise JobError("diverged", record.error or "")
        if record.status != "finished":
            return None
        return self._cache.get(key_of_run(run, self._suite.episodes, result.code), self._suite.score)


def _result_of(cell: Cell, suite: Suite) -> Result:
    method = cell.method
    result = Result.of(cell.spec, method=method.title, python_config=cell.python_config, code=cell.code.digests)
    result.target, result.is_heuristic = suite.targets.get(cell.spec.env), bool(method.policy)
    if method.policy:
        result.algo, result.settings = method.policy, {"env_kwargs": cell.spec.env_kwargs, "epsilon": method.epsilon}
    return result
