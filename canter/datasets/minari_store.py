"""Minari's datasets, through its own library."""

import contextlib
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from gymnasium.envs.registration import EnvSpec

from canter.datasets.columns import in_each_layout, numbers
from canter.datasets.episodes import Episode
from canter.datasets.fit import Fit
from canter.datasets.lines import naming
from canter.errors import CanterError
from canter.extras import import_if_present, missing_extra
from canter.nesting import nest
from canter.pipeline.vector import RawSpaces
from canter.processes import handling_stop_signals
from canter.runs.files import MINARI as PREFIX
from canter.runs.files import writing

DATA, METADATA = "data", "metadata.json"


def is_minari(folder: Path) -> bool:
    return (folder / DATA / METADATA).is_file()


def folder_of(name: str) -> Path:
    """Of `minari:ID`, in Minari's own root folder."""
    minari, dataset_id = _library(), name.removeprefix(PREFIX)
    try:
        *_, version = minari.dataset.minari_dataset.parse_dataset_id(dataset_id)
    except (ValueError, TypeError):
        version = None
    if version is None or dataset_id.startswith("/"):
        raise CanterError(f"'{dataset_id}' is no Minari id. Write one such as {PREFIX}cartpole/mine-v0.")
    return Path(minari.storage.get_dataset_path(dataset_id))


def read_episodes(folder: Path, fit: Fit) -> Iterator[Episode]:
    minari = _library()
    try:
        about = minari.dataset.minari_storage.MinariStorage.read_raw_metadata(folder / DATA)
        if not about.keys() >= {"observation_space", "action_space"}:
            raise ValueError("it states no spaces, and Minari would run the env that it names to find them")
        dataset = minari.MinariDataset(folder / DATA)
        for stored in dataset.iterate_episodes():
            place, env_id = f"{folder}, episode {stored.id}", dataset.env_spec and dataset.env_spec.id
            with naming(place), fit.reading(about.get("canter"), folder, env_id) as source:
                if not (steps := len(stored.rewards)):
                    continue
                seen = in_each_layout("observations", stored.observations, fit.spaces.observation, steps + 1)
                taken = in_each_layout("actions", stored.actions, fit.spaces.action, steps)
                # The first layout is the nested one, where that fits.
                observations = source.observations("observations", next(iter(seen.values())))
                actions, rewards = (
                    source.actions(next(iter(taken.values()))),
                    numbers("rewards", stored.rewards, (steps,)),
                )
            yield Episode(observations, actions, rewards.astype(float), bool(stored.terminations[-1]))
    except CanterError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AssertionError, ImportError) as error:
        raise CanterError(f"Minari cannot read {folder}: {str(error).rstrip('.')}.") from None


class MinariWriter:
    """Adds to the dataset, if it exists. Writers in several processes take turns."""

    def __init__(self, name: str, spaces: RawSpaces, header: dict[str, Any], env: EnvSpec | None) -> None:
        """`env` is one that gives the recorded observations, if Gymnasium alone can make that."""
        self._folder, self._spaces = folder_of(name), spaces
        if is_minari(self._folder):
            return
        minari, dataset_id = _library(), name.removeprefix(PREFIX)
        with writing(self._folder):
            namespace = dataset_id.rpartition("/")[0]
            if namespace and namespace not in minari.namespace.list_local_namespaces():
                minari.namespace.create_namespace(namespace)
            self._folder.mkdir(exist_ok=True)
            storage = minari.dataset.minari_storage.MinariStorage.new(
                self._folder / DATA, *spaces, env, jpeg_encoding=False
            )
            storage.update_metadata({"dataset_id": dataset_id, "minari_version": minari.__version__, "canter": header})

    def add(self, episode: Episode) -> None:
        minari, steps = _library(), len(episode.rewards)
        is_last = np.arange(steps) == steps - 1
        buffer = minari.data_collector.EpisodeBuffer(
            observations=nest(self._spaces.observation, episode.observations),
            actions=nest(self._spaces.action, episode.actions),
            rewards=episode.rewards,
            terminations=is_last & episode.terminated,
            truncations=is_last & (not episode.terminated),
        )
        with writing(self._folder), filelock.FileLock(self._folder / ".writing"), _signals_held_back():
            minari.dataset.minari_storage.MinariStorage.read(self._folder / DATA).update_episodes([buffer])


def _library() -> Any:
    if not all(map(import_if_present, ("minari", "h5py", "minari.namespace"))):
        raise missing_extra("a Minari dataset", "minari")
    return import_if_present("minari")


@contextlib.contextmanager
def _signals_held_back() -> Iterator[None]:
    """Half a write could spoil the whole HDF5 file."""
    caught: list[int] = []
    try:
        with handling_stop_signals(lambda number, _: caught.append(number)):
            yield
    finally:
        for each in caught[:1]:
            signal.raise_signal(each)
