"""A whole dataset in memory."""

import array
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from canter.common.errors import CanterError
from canter.common.spaces import Leaf, leaves_of
from canter.common.text import counted
from canter.datasets import minari_store, rllib_reader
from canter.datasets.episodes import Episode
from canter.datasets.fit import Fit
from canter.datasets.parts import Part, close_archives
from canter.datasets.sources import Source, find_data_of, find_sources, memory_budget


@dataclass(frozen=True)
class Dataset:
    """Episodes end to end. An observation is stored once, though it ends one step and starts the next."""

    observations: list[np.ndarray]  # for each leaf. Each episode has one more than it has steps.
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


def read_episodes(sources: Sequence[Source], fit: Fit) -> Iterator[Episode]:
    budget = memory_budget(sources)
    try:
        for kind, group in itertools.groupby(sources, type):
            run: list[Any] = list(group)
            if kind is Part:
                yield from rllib_reader.read_episodes(run, fit, budget)
            else:
                yield from itertools.chain.from_iterable(minari_store.read_episodes(folder, fit) for folder in run)
    finally:
        close_archives()


def load_dataset(fit: Fit) -> Dataset:
    """That of `fit.spec`."""
    spec, names = fit.spec, ", ".join(fit.spec.dataset)
    sources, digest = find_data_of(spec) if spec.dataset_sha256 else (find_sources(spec.dataset), None)
    if digest != spec.dataset_sha256:
        raise CanterError(
            f"{names} is no longer the data that this run began with. Give --dataset that data, wherever it is now, "
            "or start a new run from this one with --init-from."
        )
    try:
        dataset = gather(read_episodes(sources, fit), leaves_of(fit.spaces.observation), leaves_of(fit.spaces.action))
    except MemoryError:
        raise CanterError(f"{names} does not fit in memory. Use less data, or a larger machine.") from None
    if not len(dataset.lengths):
        raise CanterError(f"{names} holds no steps.")
    fit.note_unfinished()
    return dataset


def gather(episodes: Iterable[Episode], observed: list[Leaf], acted: list[Leaf]) -> Dataset:
    """Into buffers that grow in place, since joining the episodes at the end would take twice the memory."""
    buffers, rewards = [bytearray() for _ in (*observed, *acted)], bytearray()
    lengths, terminated = array.array("q"), array.array("b")
    for episode in episodes:
        for buffer, column in zip(buffers, (*episode.observations, *episode.actions), strict=True):
            buffer += column.tobytes()
        rewards += episode.rewards.astype(float).tobytes()
        lengths.append(len(episode.rewards))
        terminated.append(episode.terminated)
    pairs = zip(buffers, (*observed, *acted), strict=True)
    columns = [np.frombuffer(buffer, leaf.space.dtype).reshape(-1, *leaf.space.shape) for buffer, leaf in pairs]
    per_episode = np.frombuffer(lengths, np.int64), np.frombuffer(terminated, bool)
    return Dataset(columns[: len(observed)], columns[len(observed) :], np.frombuffer(rewards), *per_episode)
