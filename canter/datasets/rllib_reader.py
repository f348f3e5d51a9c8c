"""Episodes from RLlib's sample batches. A line may hold several, and one may go on over lines and files."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from canter.common.errors import CanterError
from canter.datasets.columns import Columns, Layout, in_each_layout, numbers, preprocessed
from canter.datasets.episodes import Episode
from canter.datasets.fit import Fit
from canter.datasets.lines import Batch, batches_in, naming
from canter.datasets.memory import MemoryBudget
from canter.datasets.parts import Part


class _Stretch(NamedTuple):
    """Steps of one line that follow from each other."""

    owner: tuple[str, ...]  # its episode and agent
    first_time: int | None
    steps: Episode
    has_ended: bool


def read_episodes(parts: Sequence[Part], fit: Fit, budget: MemoryBudget) -> Iterator[Episode]:
    unfinished: dict[tuple[str, ...], list[_Stretch]] = {}
    for part in parts:
        reader = _FileReader(part, fit, budget)
        for line in batches_in(part, budget, fit.note):
            with naming(line.place):
                stretches = reader.stretches(line.batch)
            budget.count(part, line.stored, line.characters, sum(stretch.steps.size for stretch in stretches))
            for stretch in stretches:
                earlier = unfinished.pop(stretch.owner, [])
                if earlier and not _follows(earlier[-1], stretch):
                    yield _joined(earlier, fit)
                    earlier = []
                earlier.append(stretch)
                if stretch.has_ended:
                    yield _joined(earlier, fit)
                else:
                    unfinished[stretch.owner] = earlier
        fit.check_units()
    while unfinished:
        yield _joined(unfinished.pop(next(iter(unfinished))), fit)


class _FileReader:
    def __init__(self, part: Part, fit: Fit, budget: MemoryBudget) -> None:
        self._part, self._fit, self._budget = part, fit, budget
        self._layouts: dict[str, Layout] = {}

    def stretches(self, batch: Batch) -> list[_Stretch]:
        steps, fit = _steps_in(batch), self._fit
        if not steps:
            return []
        header = batch.infos[0].get("canter") if batch.infos else None
        with fit.reading(fit.stated_by_header(header, self._part.file), str(self._part)) as source:
            before, after = (
                source.observations(name, self._columns(batch, name, fit.spaces.observation, "nested" * bool(header)))
                for name in ("obs", "new_obs")
            )
            actions = source.actions(self._columns(batch, "actions", fit.spaces.action, source.stated.action_layout))
        rewards = numbers("rewards", batch["rewards"], (steps,)).astype(float)
        times = numbers("t", batch["t"], (steps,)).astype(int) if "t" in batch else None
        terminated, ended = _endings(batch, times, fit.time_limit)
        owners = list(zip(*(_labels(batch, name) for name in ("eps_id", "agent_index")), strict=True))
        breaks = ended[:-1] | np.array([one != other for one, other in itertools.pairwise(owners)], bool)
        for seen, left in zip(before, after, strict=True):
            breaks |= (seen[1:] != left[:-1]).any(axis=tuple(range(1, seen.ndim)))

        def stretch(start: int, end: int) -> _Stretch:
            pairs = zip(before, after, strict=True)
            observations = [np.concatenate([seen[start:end], left[end - 1 : end]]) for seen, left in pairs]
            taken = [column[start:end].copy() for column in actions]  # a view would keep the whole line
            episode = Episode(observations, taken, rewards[start:end].copy(), bool(terminated[end - 1]))
            return _Stretch(owners[start], None if times is None else times[start], episode, bool(ended[end - 1]))

        return [stretch(*edges) for edges in itertools.pairwise([0, *(breaks.nonzero()[0] + 1), steps])]

    def _columns(self, batch: Batch, name: str, space: spaces.Space[Any], stated: str) -> Columns:
        readings = _readings(batch, name, space)
        first, *others = readings.values()
        if stated in readings:
            return readings[stated]
        if all(np.array_equal(*pair) for other in others for pair in zip(first, other, strict=True)):
            return first
        if name not in self._layouts:
            self._layouts[name] = self._layout_on_other_lines(name, space)
        return readings.get(self._layouts[name], first)

    def _layout_on_other_lines(self, name: str, space: spaces.Space[Any]) -> Layout:
        for _, batch, *_ in batches_in(self._part, self._budget, lambda _: None):
            with contextlib.suppress(CanterError):  # that line's own turn will come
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
    """Where an episode is terminated, and where it ends in either way."""
    steps = _steps_in(batch)

    def flags(name: str) -> np.ndarray:
        values = numbers(name, batch[name], (steps,))
        if ((values != 0) & (values != 1)).any():
            raise CanterError(f"{name} should hold only true and false")
        return values.astype(bool)

    if "terminateds" in batch or "dones" not in batch:
        terminated = flags("terminateds")
        return terminated, terminated | flags("truncateds") if "truncateds" in batch else terminated
    # The old column does not tell the two apart. Gym's info does, and so does an episode's length.
    ended, infos = flags("dones"), batch.infos
    timed_out = np.zeros(steps, bool) if times is None else times + 1 == time_limit
    for step in ended.nonzero()[0] if len(infos) == steps else ():
        timed_out[step] = bool(infos[step].get("TimeLimit.truncated", timed_out[step]))
    return ended & ~timed_out, ended


def _follows(earlier: _Stretch, later: _Stretch) -> bool:
    """An id alone proves nothing: separate recordings may both count from 0."""
    if earlier.first_time is not None and later.first_time != earlier.first_time + len(earlier.steps.rewards):
        return False
    pairs = zip(earlier.steps.observations, later.steps.observations, strict=True)
    return all(np.array_equal(left[-1], seen[0]) for left, seen in pairs)


def _joined(stretches: list[_Stretch], fit: Fit) -> Episode:
    *firsts, last = (stretch.steps for stretch in stretches)
    fit.unfinished += not stretches[-1].has_ended
    if not firsts:
        return last
    observations = [[column[:-1] for column in each.observations] for each in firsts] + [last.observations]
    return Episode(
        list(map(np.concatenate, zip(*observations, strict=True))),
        list(map(np.concatenate, zip(*(each.actions for each in [*firsts, last]), strict=True))),
        np.concatenate([each.rewards for each in [*firsts, last]]),
        last.terminated,
    )
