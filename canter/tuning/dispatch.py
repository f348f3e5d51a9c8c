"""Hands out a study's trials to this process, which may share the study, and requeues the trials of dead processes."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

import optuna
import psutil
from optuna.trial import FrozenTrial, TrialState

from canter.tuning.options import Search
from canter.tuning.sampling import FixedSampler, propose
from canter.tuning.space import ABSENT, current_value
from canter.tuning.study import Study

# Optuna's own heartbeats work neither with ask and tell, nor in a journal.
SECONDS_BETWEEN_HEARTBEATS, SECONDS_UNTIL_DEAD = 20.0, 180.0
NOT_COUNTED = ("error", "lost")  # outcomes that say nothing about a trial's settings


class Dispatcher:
    def __init__(self, study: Study, search: Search, seed: int) -> None:
        self._study, self._search, self._seed = study, search, seed
        self._taken = 0
        self._mine: dict[int, optuna.Trial] = {}

    def take(self, stopping: threading.Event) -> optuna.Trial | None:
        """The next trial, or None at the end. With `max_total_trials` it waits for other processes, which may die."""
        total = self._search.max_total_trials
        while not stopping.is_set():
            with self._study.storage.exclusive():
                trials = self._reclaimed()
                started = [trial for trial in trials if trial.state != TrialState.WAITING]
                counted = sum(trial.user_attrs.get("outcome") not in NOT_COUNTED for trial in started)
                has_more = counted < total if total else self._taken < self._search.n_trials
                if has_more:
                    return self._start(trials)
                if not total or all(trial.state.is_finished() or trial.number in self._mine for trial in started):
                    return None
            stopping.wait(0.5)
        return None

    def finish(self, trial: optuna.Trial, outcome: str, score: float | None = None, **notes: Any) -> None:
        state = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}.get(outcome, TrialState.FAIL)
        with self._releasing(trial):
            for name, value in {"outcome": outcome, **notes}.items():
                trial.set_user_attr(name, value)
            self._study.optuna.tell(trial, score, state)

    def requeue(self, trial: optuna.Trial) -> None:
        with self._releasing(trial):
            self._study.storage.backend.set_trial_state_values(trial._trial_id, TrialState.WAITING)

    @contextlib.contextmanager
    def heartbeat(self) -> Iterator[None]:
        def beat() -> None:
            while not over.wait(SECONDS_BETWEEN_HEARTBEATS):
                # If the storage is down, the trial's own next write will say so.
                with contextlib.suppress(Exception), self._study.storage.exclusive():
                    for trial in self._mine.values():
                        trial.set_user_attr("worker", _this_process())

        over = threading.Event()
        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            over.set()

    @contextlib.contextmanager
    def _releasing(self, trial: optuna.Trial) -> Iterator[None]:
        # If this process was suspended for long, another may have finished its trial.
        with self._study.storage.exclusive(), contextlib.suppress(optuna.exceptions.UpdateFinishedTrialError):
            del self._mine[trial.number]
            yield

    def _reclaimed(self) -> list[FrozenTrial]:
        for trial in self._study.optuna.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            if trial.number not in self._mine and _is_dead(trial.user_attrs.get("worker")):
                self._study.storage.backend.set_trial_state_values(trial._trial_id, TrialState.WAITING)
        return self._study.optuna.get_trials(deepcopy=False)

    def _start(self, past: list[FrozenTrial]) -> optuna.Trial:
        study, search, definition = self._study.optuna, self._search, self._study.definition
        trial = study.ask()
        if "values" not in trial.user_attrs:  # a requeued trial keeps its values
            space = definition.space
            # An env's bug in the preset's trial says nothing about the preset, so it gets another.
            earlier = [each for each in preset_trials(past) if each.number != trial.number]
            is_preset = all(each.user_attrs.get("outcome") in NOT_COUNTED for each in earlier)
            if is_preset:
                params = {name: space[name].param_of(current_value(definition.preset, name)) for name in space}
            else:
                seed = [self._seed, trial.number]
                params = propose(search.sampler, search.n_startup_trials, seed, definition, past)
            study.sampler = FixedSampler(params)
            chosen = {name: space[name].suggest(trial, name) for name in space if params[name] is not ABSENT}
            values = {} if is_preset else {name: space[name].value_of(chosen[name]) for name in space}
            trial.set_user_attr("values", values)
        trial.set_user_attr("worker", _this_process())
        self._mine[trial.number] = trial
        self._taken += 1
        return trial


def preset_trials(trials: list[FrozenTrial]) -> list[FrozenTrial]:
    """The trials that run the preset unchanged: trial 0, and any that repeat it."""
    return [trial for trial in trials if trial.user_attrs.get("values") == {}]


def _this_process() -> dict[str, Any]:
    process = psutil.Process()
    return {"machine": socket.gethostname(), "pid": process.pid, "born": process.create_time(), "seen": time.time()}


def _is_dead(worker: dict[str, Any] | None) -> bool:
    if worker is None or time.time() - worker["seen"] > SECONDS_UNTIL_DEAD:
        return True
    if worker["machine"] != socket.gethostname():
        return False
    try:
        process = psutil.Process(worker["pid"])
        return bool(process.status() == psutil.STATUS_ZOMBIE or abs(process.create_time() - worker["born"]) > 2)
    except psutil.NoSuchProcess:
        return True
