"""Keeps a run's progress.csv: what SB3's logger dumps, and what it would never get to dump."""

import contextlib
import math
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from sb3_contrib import ARS
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Figure, HParam, Image, KVWriter, Logger, Video
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from canter.common.errors import RunError
from canter.common.patching import replaced
from canter.runs.folder import RunFolder
from canter.runs.metrics import PROGRESS, STEP, Row
from canter.runs.metrics_file import MetricsFile, text_cell
from canter.training.context import RunContext

FORMAT = "csv"  # its name in SB3's `exclude`
WRITTEN = "written to progress.csv"  # joins a key's `exclude` until the key is recorded again
NUMBERS = frozenset({float, int, np.float32, np.float64, np.int32, np.int64})
# Rows are written in batches this far apart, or further where that keeps writing them to this share of the time.
SECONDS_BETWEEN_WRITES, SHARE_OF_TIME = 1.0, 0.005
# Where SB3 waits for episodes to end, rows are at most this far apart, or this share of the run if that is more.
STEPS_BETWEEN_ROWS, SHARE_OF_STEPS = 1000, 0.001

Values = dict[str, object]  # numbers, which become text only when a whole batch is written, and text


class MetricsLog(KVWriter):
    """A writer for SB3's logger. The rows that it adds by itself go to no other writer.

    :param context: The run's model and settings.
    :param run: The run's folder. Nothing is written there before `rewind` or `writing`.
    :param log_interval: The run's `--log-interval`.
    """

    def __init__(self, context: RunContext, run: RunFolder, log_interval: int) -> None:
        self._model, self._spec, self._warn = context.model, context.spec, context.outputs.warn
        self._file = MetricsFile(run.path / PROGRESS, self._warn)
        self._logger: Logger | None = None  # the one that this writes for, while the run learns
        self._dumps: deque[tuple[Values, Mapping[str, tuple[str, ...]], int]] = deque()  # not yet made into rows
        self._rows: list[Values] = []  # not yet in the file
        self._carried: Values = {}  # recorded before the resume checkpoint, for the next row
        self._own_row: Values | None = None  # the latest that no dump asked for
        self._first_step = self._last_step = self._model.num_timesteps
        self._keys_at_last_step: set[str] = set()
        self._keys_before_resume: set[str] = set()  # those that the file has at the first step
        has_own_rows = log_interval >= -1 and not isinstance(self._model, OnPolicyAlgorithm | ARS)
        self._period = max(STEPS_BETWEEN_ROWS, SHARE_OF_STEPS * self._spec.n_timesteps) if has_own_rows else math.inf
        self._started_ns, self._next_write = time.time_ns(), 0.0
        self._has_warned = False
        self._lock = threading.Lock()  # a hung run is saved from another thread

    def rewind(self, unwritten: Mapping[str, str]) -> None:
        """Drop the rows after the resume checkpoint, whose steps will be taken again.

        :param unwritten: What `unwritten` returned at that checkpoint.
        """
        last_rows = [row for row in self._file.rewind(self._first_step) if int(row[STEP]) == self._first_step]
        self._keys_before_resume = set().union(*last_rows)
        self._keys_at_last_step = set(self._keys_before_resume)
        self._carried = {key: text_cell(cell) for key, cell in unwritten.items() if key != STEP}

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Write for the model's logger. However the block ends, the file then has all that was recorded."""
        self._started_ns = time.time_ns()
        self.follow_logger()
        self._write_rows()
        try:
            yield
        finally:
            self.add_row()
            self.flush()

    def follow_logger(self) -> None:
        """A callback may have given the model another logger."""
        if (logger := self._model.logger) is not self._logger:
            self._logger = logger
            if self not in logger.output_formats:
                logger.output_formats.append(self)

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        """Only take a copy, since the rest costs far less in a batch. `step` is 0 where a callback gives none."""
        is_plain = NUMBERS.issuperset(map(type, key_values.values()))
        values = dict(key_values) if is_plain else _values(key_values, key_excluded)
        self._dumps.append((values, key_excluded.copy(), self._model.num_timesteps))

    def close(self) -> None:
        self.flush()

    def on_step(self, step: int, now: float) -> None:
        if now >= self._next_write and (self._dumps or self._rows):
            self.flush()
        if step - self._last_step >= self._period:
            self._take_dumps()
            if step - self._last_step >= self._period:
                self.add_row()

    def unwritten(self) -> Row:
        """Return what has been recorded since the last row."""
        self._take_dumps()
        logger = self._logger
        return _as_row(self._carried | _values(logger.name_to_value, logger.name_to_excluded)) if logger else {}

    def add_row(self) -> None:
        """Add a row with what has been recorded since the last one, and the means over recent episodes."""
        logger, step = self._logger, self._model.num_timesteps
        if logger is None:
            return
        self._take_dumps()
        cells = _values(logger.name_to_value, logger.name_to_excluded)
        for key, excluded in list(logger.name_to_excluded.items()):  # other writers still get them with the next dump
            logger.name_to_excluded[key] = excluded if WRITTEN in excluded else (*excluded, WRITTEN)
        if step > self._first_step:
            known = self._keys_at_last_step if step == self._last_step else ()
            cells = {key: value for key, value in self._usual_values().items() if key not in known} | cells
        self._own_row = self._add(cells, step)

    def add_last_row(self) -> None:
        """Add the last update's values. With `overlap`, the engine has not recorded them yet."""
        self.add_row()
        engine = getattr(self._model, "engine", None) if self._spec.overlap else None
        if self._logger and getattr(getattr(engine, "schedule", None), "pending", None):
            with replaced(self._model, "_logger", Logger(None, [self])):
                engine.schedule.finish()  # type: ignore[union-attr]
                self._model.logger.dump()

    def flush(self) -> None:
        self._take_dumps()
        if self._rows:
            self._write_rows()

    def _take_dumps(self) -> None:
        while self._dumps:
            values, excluded, step = self._dumps.popleft()
            recorded = values.get(STEP)  # an evaluation in the background records its own, earlier step
            self._add(_values(values, excluded), recorded if type(recorded) is int else step)

    def _add(self, cells: Values, step: int) -> Values | None:
        if self._carried:
            cells, self._carried = self._carried | cells, {}
        if step == self._first_step:  # a run that stopped after its last evaluation repeats it
            cells = {key: cell for key, cell in cells.items() if key not in self._keys_before_resume}
        cells.pop(STEP, None)
        if not cells:
            return None
        if step > self._last_step:
            self._last_step, self._keys_at_last_step = step, set()
        if step == self._last_step:
            self._keys_at_last_step.update(cells)
        cells[STEP] = step
        own_row, self._own_row = self._own_row, None
        if self._rows and self._rows[-1] is own_row and own_row[STEP] == cells[STEP]:  # it came just before this one
            self._rows[-1].update(cells)
        else:
            self._rows.append(cells)
        return self._rows[-1]

    def _write_rows(self) -> None:
        """Learning does not need the file, so rows that cannot be written wait for the next time."""
        with self._lock:
            started, rows = time.monotonic(), list(map(_as_row, self._rows))
            try:
                self._file.append(rows)
                del self._rows[: len(rows)]
            except RunError as error:
                if not self._has_warned:
                    self._warn(f"Training goes on, and its metrics are kept for another try: {error}")
                self._has_warned = True
            self._next_write = started + max(SECONDS_BETWEEN_WRITES, (time.monotonic() - started) / SHARE_OF_TIME)

    def _usual_values(self) -> dict[str, float]:
        """Return what SB3's `dump_logs` would record."""
        model = self._model
        seconds = max(time.time_ns() - max(self._started_ns, model.start_time), 1) / 1e9  # SB3's own rows use its clock
        values = {
            "rollout/ep_rew_mean": recent_mean(model, "r"),
            "rollout/ep_len_mean": recent_mean(model, "l"),
            "rollout/success_rate": float(np.mean(model.ep_success_buffer)) if model.ep_success_buffer else None,
            "time/fps": int((model.num_timesteps - self._first_step) / seconds),
            "time/time_elapsed": int(seconds),
        }
        return {key: value for key, value in values.items() if value is not None}


def recent_mean(model: BaseAlgorithm, key: str) -> float | None:
    """Return the mean return ("r") or length ("l") of the last training episodes, or None if none has ended."""
    values = [episode[key] for episode in list(model.ep_info_buffer or ()) if key in episode]
    return float(np.mean(values)) if values else None


def _values(recorded: Mapping[str, Any], excluded: Mapping[str, tuple[str, ...]]) -> Values:
    """Copy what belongs in the file, since the logger is cleared and a tensor may change."""
    values = dict(recorded)
    for key, formats in excluded.items():
        if formats and (FORMAT in formats or WRITTEN in formats):
            values.pop(key, None)
    if NUMBERS.issuperset(map(type, values.values())):
        return values
    cells = {key: value if type(value) in NUMBERS else _cell(value) for key, value in values.items()}
    return {key: cell for key, cell in cells.items() if cell != ""}


def _as_row(values: Values) -> Row:
    return {str(key).strip(): str(value) for key, value in values.items()}


def _cell(value: object) -> str:
    """Media and arrays of several numbers fit no cell, so only TensorBoard gets them."""
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        value = value.item() if math.prod(value.shape) == 1 else None
    elif hasattr(value, "shape") and hasattr(value, "__array__"):  # such as JAX's arrays
        return _cell(np.asarray(value))
    if value is None or isinstance(value, Video | Figure | Image | HParam):
        return ""
    return text_cell(str(int(value) if isinstance(value, bool) else value))
