"""Loads a whole dataset into memory."""

import array
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from canter.common.errors import CanterError
from canter.common.spaces import RawSpaces, leaves_of
from canter.common.text import counted
from canter.datasets import minari_store, rllib_reader
from canter.datasets.checks import DatasetCheck
from canter.datasets.episodes import Episode
from canter.datasets.parts import Part, close_archives
from canter.datasets.sources import Source, find_data_of, find_sources, memory_budget

OUT_OF_ORDER = "Most rows do not continue the row before them"
HOW_TO_ORDER = "Sort the rows by episode and step."


@dataclass(frozen=True)
class Dataset:
    """All episodes, concatenated. An observation is stored once, though it ends one step and starts the next."""

    observations: list[np.ndarray]  # for each leaf of the space. An episode has one more row than it has steps
    actions: list[np.ndarray]
    rewards: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray  # of each episode

    def episodes(self) -> Iterator[Episode]:
        for index, (start, end) in enumerate(itertools.pairwise([0, *np.cumsum(self.lengths).tolist()])):
            observations = [column[start + index : end + index + 1] for column in self.observations]
            actions = [column[start:end] for column in self.actions]
            yield Episode(observations, actions, self.rewards[start:end], bool(self.terminated[index]))

    def __str__(self) -> str:
        episodes, steps = len(self.lengths), len(self.rewards)
        returns = np.add.reduceat(self.rewards, np.cumsum(self.lengths) - self.lengths)
        return (
            f"{counted(episodes, 'episode')} ({self.terminated.sum():,} terminated), {steps:,} steps, "
            f"return {returns.mean():,.5g} +/- {returns.std():,.3g}"
        )


def read_episodes(sources: Sequence[Source], check: DatasetCheck) -> Iterator[Episode]:
    budget = memory_budget(sources)
    try:
        for kind, group in itertools.groupby(sources, type):
            alike: list[Any] = list(group)
            if kind is Part:
                yield from rllib_reader.read_episodes(alike, check, budget)
            else:
                for folder in alike:
                    yield from minari_store.read_episodes(folder, check)
    finally:
        close_archives()


def load_dataset(check: DatasetCheck) -> Dataset:
    """Load the dataset that `check.spec` names, and check it against that spec's env."""
    spec, names = check.spec, ", ".join(check.spec.dataset)
    sources, digest = find_data_of(spec) if spec.dataset_sha256 else (find_sources(spec.dataset), None)
    if digest != spec.dataset_sha256:
        raise CanterError(
            f"{names} is no longer the data that this run began with. Give --dataset that data, wherever it is now, "
            "or start a new run from this one with --init-from."
        )
    try:
        dataset = _concatenate(read_episodes(sources, check), check.spaces)
    except MemoryError:
        raise CanterError(f"{names} does not fit in memory. Use less data, or a larger machine.") from None
    if not len(dataset.lengths):
        raise CanterError(f"{names} holds no steps.")
    for remark in _remarks(dataset, check):
        check.note(remark)
    return dataset


def is_out_of_order(dataset: Dataset, check: DatasetCheck) -> bool:
    """Tell whether most steps are followed neither by their next step nor by their episode's end."""
    return check.unfinished > max(len(dataset.rewards) / 2, 1)


def _remarks(dataset: Dataset, check: DatasetCheck) -> Iterator[str]:
    if is_out_of_order(dataset, check):
        yield f"{OUT_OF_ORDER}, so each counts as an episode. Only bc can learn from that. {HOW_TO_ORDER}"
    elif check.unfinished:
        yield f"Episodes whose end is not in the data, and which count as truncated: {check.unfinished:,}."
    if check.clipped:
        yield (
            f"{check.clipped / check.normalized:.1%} of the actions' numbers lay outside [-1, 1], and were clipped, as "
            "RLlib clips them. If they are in the env's units, give --no-actions-normalized."
        )
    long_ones = (episode for episode in dataset.episodes() if len(episode.rewards) > 1)
    hashes = [hash(b"".join(map(np.ndarray.tobytes, (*each.observations, *each.actions)))) for each in long_ones]
    if repeats := len(hashes) - len(set(hashes)):
        yield f"Episodes that repeat an earlier one exactly, and which count again: {repeats:,}."


def _concatenate(episodes: Iterable[Episode], spaces: RawSpaces) -> Dataset:
    """Concatenate episodes in buffers that grow in place. Joining them at the end would take twice the memory."""
    leaves = [*leaves_of(spaces.observation), *leaves_of(spaces.action)]
    buffers, rewards = [bytearray() for _ in leaves], bytearray()
    lengths, terminated = array.array("q"), array.array("b")
    for episode in episodes:
        for buffer, column in zip(buffers, (*episode.observations, *episode.actions), strict=True):
            buffer += column.tobytes()
        rewards += episode.rewards.astype(float).tobytes()
        lengths.append(len(episode.rewards))
        terminated.append(episode.terminated)
    pairs = zip(buffers, leaves, strict=True)
    columns = [np.frombuffer(buffer, leaf.space.dtype).reshape(-1, *leaf.space.shape) for buffer, leaf in pairs]
    split = len(leaves_of(spaces.observation))
    per_episode = np.frombuffer(lengths, np.int64), np.frombuffer(terminated, bool)
    return Dataset(columns[:split], columns[split:], np.frombuffer(rewards), *per_episode)
