"""Trains and scores the cells that a plan has not found done."""

import shutil
from pathlib import Path
from typing import Any

from canter.benchmarking.collect import call_for, fill_in, recording_failure, say_failure, score_baselines, score_line
from canter.benchmarking.jobs import record_data, score_heuristic, train_and_score
from canter.benchmarking.ledger import StoredResult
from canter.benchmarking.options import BenchmarkOptions
from canter.benchmarking.plan import CellState, Plan
from canter.benchmarking.progress import BenchmarkProgress
from canter.benchmarking.results import NOT_STARTED, Comparison
from canter.benchmarking.scoring import keys_of_models
from canter.benchmarking.suite import MODELS
from canter.common.errors import CanterError
from canter.common.files import PARTIAL, writing
from canter.runs.folder import RunFolder
from canter.runs.summary import summarize
from canter.training.pools.names import folder_name, quoted
from canter.training.pools.pool import JobError, Pool


class SuiteRunner:
    """Finished runs are skipped, and interrupted or failed ones are resumed."""

    def __init__(self, plan: Plan, pool: Pool, options: BenchmarkOptions) -> None:
        self._plan, self._pool, self._options = plan, pool, options
        self._layout, self._comparison = plan.layout, plan.comparison
        self._progress = BenchmarkProgress(plan.states, pool.size, silent=not options.verbose)
        self._begun: set[Path] = set()  # the runs that this command began, which it may unpickle

    def run(self) -> Comparison:
        plan = self._plan
        self._layout.manifest.add([state.row for state in plan.states], plan.suite)
        self._layout.manifest.add_presets(state.cell.preset for state in plan.states)
        with plan.cache:
            try:
                with self._progress.shown():
                    for stage in plan.stages:
                        self._run_stage(stage)
            finally:
                self._save_rows()
            score_baselines(self._comparison, self._pool, plan.cache)
        for state in plan.states:  # which name the method that a cell builds on, and not the files of one seed
            state.result.settings = state.row.settings
        return self._comparison

    def _run_stage(self, states: list[CellState]) -> None:
        for state in states:
            if state.is_done:
                self._keep(state)
        waiting = [state for state in states if state.cell.method.needs and not state.is_done]
        self._provide_for(waiting)
        self._save_rows()  # so that each run has its method, however this command ends
        self._pool.each(self._score, [state for state in states if not state.is_done])

    def _provide_for(self, states: list[CellState]) -> None:
        """Record the data that these cells learn from, and then look them up."""
        students: dict[Path, list[CellState]] = {}
        for state in states if not self._pool.stopping.is_set() else ():
            state.is_done = True  # unless it gets what it needs
            with recording_failure(state.result):
                for name in state.cell.method.needs:
                    if not self._plan.source(state, name).result.scores:
                        raise CanterError(f"it needs {name}, which has no score.")
                if state.cell.method.data_from:
                    state.data = self._plan.data_folder(state)
                    students.setdefault(state.data, []).append(state)
                state.is_done = False
        self._pool.each(self._record, students.items())
        for state in states:
            if not (state.is_done or self._pool.stopping.is_set()):
                self._plan.look_up(state)

    def _record(self, order: tuple[Path, list[CellState]]) -> None:
        """Record the teacher's episodes once for all its students. The folder gets its name when it is complete."""
        path, students = order
        method = students[0].cell.method
        teacher = self._plan.source(students[0], str(method.data_from))
        playing: dict[str, Any] = {"spec": teacher.cell.spec, "method": teacher.cell.method, "run": teacher.result.run}
        playing |= {"trust": self._options.trust, "is_new": teacher.path in self._begun}
        with recording_failure(*(state.result for state in students)):
            if not path.exists():
                partial = path.with_name(f"{PARTIAL}{path.name}")
                call_for(teacher.result, self._pool, record_data, partial, episodes=method.data_episodes, **playing)
                with writing(path):
                    shutil.move(partial, path)
        for state in students:
            state.is_done = not path.exists()

    def _score(self, state: CellState) -> None:
        if self._pool.stopping.is_set():
            return
        line = None
        with self._progress.running(state), recording_failure(state.result):
            if state.result.is_heuristic:
                self._play(state)
            else:
                self._train(state)
            line = score_line(state.result, self._comparison)
        if line and self._options.verbose:
            print(f"{line}  ({self._progress.status()[1]})", flush=True)
        if self._plan.ledger:
            self._plan.ledger.add(state.result, self._comparison)

    def _play(self, state: CellState) -> None:
        result, method = state.result, state.cell.method
        score = call_for(result, self._pool, score_heuristic, method=method, episodes=self._comparison.episodes)
        result.take_scores(dict.fromkeys(MODELS, score), self._comparison.model)
        result.status = "finished"
        self._plan.cache.put(self._plan.key_of_heuristic(state), score)

    def _train(self, state: CellState) -> None:
        result, path, episodes = state.result, state.path, self._comparison.episodes
        assert path is not None
        if result.run is None:
            self._begun.add(path)
        arguments = {"episodes": episodes, "scored": list(result.scores), **self._outputs(state)}
        arguments |= {"trust": self._options.trust, "is_new": path in self._begun}
        try:
            scores = result.scores | call_for(result, self._pool, train_and_score, path, **arguments)
        except JobError as error:
            if not result.score:
                raise
            cause = error.message.splitlines()[-1]  # only the model that is not compared was left to score
            self._comparison.notes.append(f"The other model of {path} has no score: {cause}")
            return
        finally:
            if run := RunFolder.find(path):
                fill_in(result, summarize(run))
        assert result.run is not None
        result.take_scores(scores, self._comparison.model)
        for model, key in keys_of_models(result.run, episodes, result.code).items():
            self._plan.cache.put(key, scores[model])

    def _outputs(self, state: CellState) -> dict[str, Any]:
        """Where the cell's run logs to."""
        options, result = self._options, state.result
        env = [folder_name(title, quoted(title).replace(".", "%2E"), ())] if (title := result.env_title) else []
        outputs = options.model_dump(
            include={"command", "tensorboard_log", "track", "wandb_project_name", "wandb_entity", "wandb_tags"}
        )
        return outputs | {
            "tensorboard_name": "/".join([*env, self._layout.name_of(result.method), f"seed_{result.seed}"]),
            "wandb_group": options.wandb_group or f"{result.method} on {result.task}",
        }

    def _keep(self, state: CellState) -> None:
        """Give the ledger a result that was stored elsewhere, or for other code."""
        ledger, result, entry = self._plan.ledger, state.result, state.entry
        if result.status == "diverged" and not entry:
            say_failure(result)
        if ledger and entry is None:
            ledger.add(result, self._comparison)
        elif ledger and entry and (entry.code or {}) != result.code:
            ledger.accept(entry, result)

    def _save_rows(self) -> None:
        for state in self._plan.states:
            result, row = state.result, state.row
            if result.run is None and result.status != NOT_STARTED:
                row.run, row.figures = None, StoredResult.of(result, self._comparison.measure)
            elif state.path:
                row.run = self._layout.relative(state.path)
        self._layout.manifest.drop_renamed()
        self._layout.save()
