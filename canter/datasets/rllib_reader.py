"""Assembles episodes from RLlib's sample batches. A line may hold several, and one may span lines and files."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from canter.common.errors import CanterError
from canter.datasets import parquet
from canter.datasets.checks import DatasetCheck
from canter.datasets.columns import Columns, Layout, in_each_layout, numeric_array, preprocessed
from canter.datasets.episodes import Episode
from canter.datasets.lines import Batch, Line, batches_in, errors_at
from canter.datasets.memory import MemoryBudget
from canter.datasets.parts import Part


class _Fragment(NamedTuple):
    """Consecutive steps of one episode, within one line."""

    owner: tuple[str, ...]  # its episode and agent
    first_time: int | None
    steps: Episode
    has_ended: bool


def lines_in(part: Part, budget: MemoryBudget, note: Callable[[str], None], first_row: int = 0) -> Iterator[Line]:
    return parquet.batches_in(part, budget, first_row) if part.is_parquet else batches_in(part, budget, note)


def read_episodes(parts: Sequence[Part], check: DatasetCheck, budget: MemoryBudget) -> Iterator[Episode]:
    unfinished: dict[tuple[str, ...], list[_Fragment]] = {}
    repeated = parquet.repeated_rows([part for part in parts if part.is_parquet], budget)
    if count := sum(repeated.values()):
        check.note(f"Rows that RLlib wrote again, and which are read only once: {count:,}.")
    for part in parts:
        reader = _FileReader(part, check, budget)
        for line in lines_in(part, budget, check.note, repeated.get(part, 0)):
            with errors_at(line.place):
                fragments = reader.fragments(line.batch)
            budget.count(part, line.stored, line.characters, sum(fragment.steps.nbytes for fragment in fragments))
            for fragment in fragments:
                earlier = unfinished.pop(fragment.owner, [])
                if earlier and not _follows(earlier[-1], fragment):
                    yield _joined(earlier, check)
                    earlier = []
                earlier.append(fragment)
                if fragment.has_ended:
                    yield _joined(earlier, check)
                else:
                    unfinished[fragment.owner] = earlier
        check.check_units()
    while unfinished:
        yield _joined(unfinished.pop(next(iter(unfinished))), check)


class _FileReader:
    def __init__(self, part: Part, check: DatasetCheck, budget: MemoryBudget) -> None:
        self._part, self._check, self._budget = part, check, budget
        self._layouts: dict[str, Layout] = {}

    def fragments(self, batch: Batch) -> list[_Fragment]:
        steps, check = _steps_in(batch), self._check
        if not steps:
            return []
        header = batch.infos[0].get("canter") if batch.infos else None
        with check.reading(check.metadata_of_header(header, self._part.file), str(self._part)) as columns:
            layout = "nested" if header else batch.layout
            before = columns.observations("obs", self._columns(batch, "obs", check.spaces.observation, layout))
            after = columns.observations("new_obs", self._columns(batch, "new_obs", check.spaces.observation, layout))
            layout = columns.metadata.action_layout or batch.layout
            actions = columns.actions(self._columns(batch, "actions", check.spaces.action, layout))
        rewards = numeric_array("rewards", batch["rewards"], (steps,)).astype(float)
        times = numeric_array("t", batch["t"], (steps,)).astype(int) if "t" in batch else None
        terminated, ended = _endings(batch, times, check.time_limit)
        owners = list(zip(*(_labels(batch, name) for name in ("eps_id", "agent_index")), strict=True))
        breaks = ended[:-1] | np.array([one != other for one, other in itertools.pairwise(owners)], bool)
        for seen, left in zip(before, after, strict=True):
            breaks |= (seen[1:] != left[:-1]).any(axis=tuple(range(1, seen.ndim)))

        def fragment(start: int, end: int) -> _Fragment:
            pairs = zip(before, after, strict=True)
            observations = [np.concatenate([seen[start:end], left[end - 1 : end]]) for seen, left in pairs]
            taken = [column[start:end].copy() for column in actions]  # a view would keep the whole line
            episode = Episode(observations, taken, rewards[start:end].copy(), bool(terminated[end - 1]))
            return _Fragment(owners[start], None if times is None else times[start], episode, bool(ended[end - 1]))

        return [fragment(*edges) for edges in itertools.pairwise([0, *(breaks.nonzero()[0] + 1), steps])]

    def _columns(self, batch: Batch, name: str, space: spaces.Space[Any], stated_layout: str) -> Columns:
        readings = _readings(batch, name, space)
        first, *others = readings.values()
        if stated_layout in readings:
            return readings[stated_layout]
        if all(np.array_equal(*pair) for other in others for pair in zip(first, other, strict=True)):
            return first
        if name not in self._layouts:
            self._layouts[name] = self._layout_on_other_lines(name, space)
        return readings.get(self._layouts[name], first)

    def _layout_on_other_lines(self, name: str, space: spaces.Space[Any]) -> Layout:
        for _, batch, *_ in lines_in(self._part, self._budget, lambda _: None):
            with contextlib.suppress(CanterError):  # the error is raised when that line itself is read
                if len(readings := list(_readings(batch, name, space))) == 1 or (readings and "nested" not in readings):
                    return readings[0]
        raise CanterError(f"{name} may hold a row for each step or for each part of the Tuple, and no other line tells")


def _readings(batch: Batch, name: str, space: spaces.Space[Any]) -> dict[Layout, Columns]:
    value, steps = batch[name], _steps_in(batch)
    try:
        return in_each_layout(name, value, space, steps)
    except CanterError:
        if name == "actions" or (columns := preprocessed(name, value, space, steps)) is None:
            raise
        return {"flat": columns}


def _steps_in(batch: Batch) -> int:
    rewards = batch["rewards"]
    if not (isinstance(rewards, list) or np.ndim(rewards)):
        raise CanterError("rewards should be a list, with one number for each step")
    return len(rewards)


def _labels(batch: Batch, name: str) -> list[str]:
    steps = _steps_in(batch)
    labels = batch[name] if name in batch else [None] * steps
    if not isinstance(labels, list | np.ndarray) or len(labels) != steps:
        raise CanterError(f"{name} should have one entry for each of the {steps} steps")
    return list(map(str, labels))


def _endings(batch: Batch, times: np.ndarray | None, time_limit: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the steps at which an episode is terminated, and those at which it is terminated or truncated."""
    steps = _steps_in(batch)

    def flags(name: str) -> np.ndarray:
        values = numeric_array(name, batch[name], (steps,))
        if ((values != 0) & (values != 1)).any():
            raise CanterError(f"{name} should hold only true and false")
        return values.astype(bool)

    if "terminateds" in batch or "dones" not in batch:
        terminated = flags("terminateds")
        return terminated, terminated | flags("truncateds") if "truncateds" in batch else terminated
    # The old `dones` column does not tell the two apart, but Gym's info does, and so does an episode's length.
    ended, infos = flags("dones"), batch.infos
    timed_out = np.zeros(steps, bool) if times is None else times + 1 == time_limit
    if len(infos) == steps:
        for step in ended.nonzero()[0]:
            timed_out[step] = bool(infos[step].get("TimeLimit.truncated", timed_out[step]))
    return ended & ~timed_out, ended


def _follows(earlier: _Fragment, later: _Fragment) -> bool:
    """Whether `later` continues `earlier`. Equal ids do not prove it, since two recordings may both count from 0."""
    if earlier.first_time is not None and later.first_time != earlier.first_time + len(earlier.steps.rewards):
        return False
    pairs = zip(earlier.steps.observations, later.steps.observations, strict=True)
    return all(np.array_equal(left[-1], seen[0]) for left, seen in pairs)


def _joined(fragments: list[_Fragment], check: DatasetCheck) -> Episode:
    *firsts, last = (fragment.steps for fragment in fragments)
    if not fragments[-1].has_ended:
        check.unfinished += 1
    if not firsts:
        return last
    observations = [[column[:-1] for column in each.observations] for each in firsts] + [last.observations]
    return Episode(
        list(map(np.concatenate, zip(*observations, strict=True))),
        list(map(np.concatenate, zip(*(each.actions for each in [*firsts, last]), strict=True))),
        np.concatenate([each.rewards for each in [*firsts, last]]),
        last.terminated,
    )
