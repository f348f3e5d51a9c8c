"""Trains and scores a suite's cells. One that learns from another's data or agent comes in a later stage."""

import functools
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from canter.benchmarking.cells import Cell
from canter.benchmarking.collect import announce, fill_in, recording_failure, with_baselines
from canter.benchmarking.layout import DATA, RUNS, Layout
from canter.benchmarking.ledger import Figures, Ledger
from canter.benchmarking.manifest import Row
from canter.benchmarking.results import NOT_STARTED, Comparison, Result, name_tasks
from canter.benchmarking.scoring import Score, ScoreBook, key_of_run, score_heuristic, train_and_score, with_code
from canter.benchmarking.suite import Suite
from canter.benchmarking.teaching import record_data
from canter.common.errors import CanterError
from canter.common.files import PARTIAL, writing
from canter.config.own_code import Code, own_code
from canter.runs.folder import RunFolder
from canter.runs.record import Record
from canter.runs.summary import summarize
from canter.training.pools.jobs import checking_code
from canter.training.pools.pool import Job, JobError, Pool, T

DATA_SEED_OFFSET = 10**6  # from the seeds of the teacher's own training envs


@dataclass
class _Work:
    cell: Cell
    result: Result
    row: Row
    code: Code
    data: Path | None = None


def comparison_of(cells: Sequence[Cell], suite: Suite) -> Comparison:
    """With a result for each cell, as yet empty."""
    comparison = Comparison([_result_of(cell, suite) for cell in cells], suite.episodes, suite.score)
    name_tasks(comparison.results)
    return comparison


def train_cells(
    cells: Sequence[Cell],
    suite: Suite,
    pool: Pool,
    folder: Path,
    command: str,
    ledger: Ledger | None = None,
    accepts_changes: bool = False,
) -> Comparison:
    """What is done is skipped, and what was interrupted is resumed. With `accepts_changes`, that of other code too."""
    layout = Layout(folder, [method.title for method in suite.algos], accepts_changes)
    runner = _Runner(cells, suite, pool, layout, command, ledger)
    works, stages = list(runner.works.values()), suite.stages
    layout.manifest.add([work.row for work in works])
    try:
        for stage in sorted(set(stages.values())):
            runner.run([work for work in works if stages[work.cell.method.title] == stage])
    finally:
        for work in (work for work in works if work.result.run is None and work.result.status != NOT_STARTED):
            work.row.run, work.row.figures = None, Figures.of(work.result, suite.score)
        layout.save()
    return with_baselines(runner.comparison, pool, runner.book)


class _Runner:
    def __init__(
        self, cells: Sequence[Cell], suite: Suite, pool: Pool, layout: Layout, command: str, ledger: Ledger | None
    ) -> None:
        self._pool, self._layout, self._command, self._ledger = pool, layout, command, ledger
        self.book = ScoreBook(layout.folder)
        self.comparison = comparison_of(cells, suite)
        self.works: dict[tuple[str, str, int], _Work] = {}
        for cell, result in zip(cells, self.comparison.results, strict=True):
            needs = cell.method.model_dump(include={"data_from", "data_episodes", "init_from"}, exclude_defaults=True)
            row = Row.of(result, self.comparison, needs)
            self.works[cell.method.title, cell.spec.env, cell.spec.seed] = _Work(cell, result, row, cell.code)

    def run(self, works: list[_Work]) -> None:
        pupils: dict[Path | None, list[_Work]] = {}
        for work in works:
            if work.cell.method.data_from:
                with recording_failure(work.result):
                    pupils.setdefault(self._data_folder(work), []).append(work)
        self._pool.each(self._record, [(path, group) for path, group in pupils.items() if path])
        for work in works:
            with recording_failure(work.result):
                self._complete_spec(work)
        self._pool.each(self._score, [work for work in works if not work.result.error])

    def _source(self, work: _Work, name: str) -> _Work:
        source = self.works[name, work.cell.spec.env, work.cell.spec.seed]
        if source.result.score is None:
            raise CanterError(f"it needs {name}, which has no score.")
        return source

    def _data_folder(self, work: _Work) -> Path | None:
        method = work.cell.method
        if self._pool.stopping.is_set() or not method.data_from:
            return None
        teacher = self._source(work, method.data_from)
        identity = key_of_run(teacher.result.run, 0) if teacher.result.run else teacher.result.settings
        return self._layout.path(DATA, teacher.result, teacher.code, identity, method.data_episodes)

    def _record(self, order: tuple[Path, list[_Work]]) -> None:
        """The folder gets its name once it is whole."""
        path, pupils = order
        method = pupils[0].cell.method
        teacher = self._source(pupils[0], str(method.data_from))
        spec, run, partial = teacher.cell.spec, teacher.result.run, path.with_name(f"{PARTIAL}{path.name}")
        job = functools.partial(
            record_data,
            spec=spec,
            python_config=teacher.cell.python_config,
            policy=run.path if run else str(teacher.cell.method.policy),
            epsilon=teacher.cell.method.epsilon,
            episodes=method.data_episodes,
            seed=spec.seeds.train + DATA_SEED_OFFSET,
        )
        with recording_failure(*(work.result for work in pupils)):
            if not path.exists():
                self._call(job, teacher.result, partial)
                with writing(path):
                    shutil.move(partial, path)
            for work in pupils:
                work.data = path

    def _complete_spec(self, work: _Work) -> None:
        method, result = work.cell.method, work.result
        if result.error or self._pool.stopping.is_set() or not method.needs:
            return
        start = self._source(work, method.init_from).result.run if method.init_from else None
        spec = work.cell.spec_with(work.data, start.path if start else None)
        result.spec = spec.model_copy(update={"seed": result.seed})
        result.settings = Result.of(result.spec).settings
        if start:  # by what it holds, so that the results can be moved
            result.settings["init_from"] = key_of_run(start, 0)
            inherited = own_code([spec], work.cell.python_config)  # such as that run's wrappers
            work.code = Code(inherited.digests | work.code.digests, inherited.files | work.code.files)
            result.code = work.code.digests

    def _score(self, work: _Work) -> None:
        result, method, episodes = work.result, work.cell.method, self.comparison.episodes
        if self._pool.stopping.is_set() or self._recall(work):
            return
        with recording_failure(result):
            if method.policy:
                job = functools.partial(
                    score_heuristic,
                    spec=work.cell.spec,
                    python_config=result.python_config,
                    policy=method.policy,
                    epsilon=method.epsilon,
                    episodes=episodes,
                )
                result.score, result.status = self._call(job, result), "finished"
            else:
                self._train(work)
            announce(result, self.comparison)
        if self._ledger:
            self._ledger.add(result, self.comparison)

    def _recall(self, work: _Work) -> bool:
        ledger, result = self._ledger, work.result
        if ledger is None:
            return False
        if ledger.recall(result, self.comparison):
            return True
        entry = ledger.of_other_code(result, self.comparison)
        if entry and self._layout.accepts_changes:
            ledger.accept(entry, result)
            return True
        if entry:
            self._layout.say_passed_over(ledger.path, entry.code, result.code)
        return False

    def _call(self, job: Job[T], result: Result, folder: Path | None = None) -> T:
        return self._pool.call(checking_code(job, result.code, result.python_config), folder)

    def _train(self, work: _Work) -> None:
        result, episodes = work.result, self.comparison.episodes
        assert result.spec is not None
        path = self._layout.path(RUNS, result, work.code, result.settings)
        work.row.run = self._layout.relative(path)
        job = functools.partial(
            train_and_score,
            spec=result.spec,
            python_config=result.python_config,
            episodes=episodes,
            command=self._command,
        )
        try:
            if not (score := self._stored_score(path, result)):
                self._layout.save()  # so that the run has its method, however this command ends
                score = self._call(job, result, path)
            result.score = score
        finally:
            if run := RunFolder.find(path):
                fill_in(result, summarize(run))
        assert result.run is not None
        self.book.put(with_code(key_of_run(result.run, episodes), result.code), result.score)

    def _stored_score(self, path: Path, result: Result) -> Score | None:
        run = RunFolder.find(path)
        if run is None:
            return None
        record = Record.read(run.record)
        if record.diverged:  # trying until it works would flatter the method
            raise JobError("diverged", record.error or "")
        if record.status != "finished":
            return None
        return self.book.get(with_code(key_of_run(run, self.comparison.episodes), result.code), self.comparison.measure)


def _result_of(cell: Cell, suite: Suite) -> Result:
    method = cell.method
    result = Result.of(cell.spec, method=method.title, python_config=cell.python_config, code=cell.code.digests)
    result.target, result.is_heuristic = suite.targets.get(cell.spec.env), bool(method.policy)
    if method.policy:
        result.algo, result.settings = method.policy, {"env_kwargs": cell.spec.env_kwargs, "epsilon": method.epsilon}
    return result
