"""Adds episodes to a Minari dataset so that a kill at any moment leaves the earlier ones readable.

Minari changes its files in place. Here it works on copies, which then replace them, the metadata last.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from gymnasium.envs.registration import EnvSpec

from canter.common.errors import RunError
from canter.common.files import MINARI, atomic_path
from canter.common.spaces import RawSpaces, nest
from canter.datasets.episodes import Episode
from canter.datasets.minari_store import DATA, METADATA, folder_of, import_minari, is_minari

MAIN_FILE = "main_data.hdf5"
# Beyond this, the main file's episodes move to a file of their own and it links to them, so that copies stay small.
LARGEST_COPY = 2**22
BYTES_PER_LINK = 256


class MinariWriter:
    """Adds to the dataset, if it exists. Writers in several processes take turns."""

    def __init__(self, name: str, spaces: RawSpaces, header: dict[str, Any], env: EnvSpec | None) -> None:
        """`env` is the spec from which Minari can recover the env, if Gymnasium alone can make it."""
        self._folder, self._spaces = folder_of(name).absolute(), spaces
        minari, dataset_id = import_minari(), name.removeprefix(MINARI)
        with self._writing():
            namespace = dataset_id.rpartition("/")[0]
            if namespace and namespace not in minari.namespace.list_local_namespaces():
                minari.namespace.create_namespace(namespace)
            self._folder.mkdir(exist_ok=True)
        with self._drafting() as draft:
            if not (is_minari(self._folder) and _storage().read_raw_metadata(self._folder / DATA)["total_episodes"]):
                storage = _storage().new(draft, *spaces, env, jpeg_encoding=False)
                about = {"dataset_id": dataset_id, "minari_version": minari.__version__, "canter": header}
                storage.update_metadata(about)
                storage.update_episodes([])  # an empty file is not an HDF5 file yet
                self._commit(draft)

    def add(self, episode: Episode) -> None:
        steps, data = len(episode.rewards), self._folder / DATA
        is_last = np.arange(steps) == steps - 1
        buffer = import_minari().data_collector.EpisodeBuffer(
            observations=nest(self._spaces.observation, episode.observations),
            actions=nest(self._spaces.action, episode.actions),
            rewards=episode.rewards,
            terminations=is_last & episode.terminated,
            truncations=is_last & (not episode.terminated),
        )
        with self._drafting() as draft:
            shutil.copyfile(data / METADATA, draft / METADATA)
            uncounted_steps = _draft_main_file(data, draft) if (data / MAIN_FILE).exists() else 0
            storage = _storage().read(draft)
            storage.update_episodes([buffer])
            files = {path.relative_to(root): path for root in (data, draft) for path in root.rglob("*")}
            megabytes = round(sum(path.stat().st_size for path in files.values()) / 1e6, 1)
            storage.update_metadata({"total_steps": storage.total_steps + uncounted_steps, "dataset_size": megabytes})
            self._commit(draft)

    def _commit(self, draft: Path) -> None:
        (data := self._folder / DATA).mkdir(exist_ok=True)
        for path in sorted(draft.iterdir(), key=lambda path: path.name == METADATA):
            if path.is_dir():  # an episode in Arrow's format. It replaces any that a killed writer left uncounted
                shutil.rmtree(data / path.name, ignore_errors=True)
                path.replace(data / path.name)
            else:
                _move_into_place(path, data / path.name)

    @contextlib.contextmanager
    def _drafting(self) -> Iterator[Path]:
        draft = self._folder / ".draft"
        with self._writing(), filelock.FileLock(self._folder / ".writing"):
            shutil.rmtree(draft, ignore_errors=True)  # a killed writer may have left one
            draft.mkdir()
            try:
                yield draft
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except RunError:
            raise
        except (OSError, RuntimeError) as error:  # h5py raises both, with many details
            number = getattr(error, "errno", None)
            cause = os.strerror(number) if number else " ".join(str(error).split())
            raise RunError(f"cannot write {self._folder}: {cause}.") from None


def _draft_main_file(data: Path, draft: Path) -> int:
    """Copy the main file into the draft. Return the steps of any episodes that a kill kept out of the metadata."""
    h5py, main = import_minari("h5py"), data / MAIN_FILE
    if not (size := main.stat().st_size):
        (draft / MAIN_FILE).touch()
        return 0
    with h5py.File(main, "r") as file:
        uncounted = range(_storage().read_raw_metadata(data)["total_episodes"], len(file))
        steps = sum(int(file[f"episode_{number}"].attrs["total_steps"]) for number in uncounted)
        if size <= LARGEST_COPY + BYTES_PER_LINK * len(file):
            shutil.copyfile(main, draft / MAIN_FILE)
            return steps
        full = f"episodes_before_{len(file)}.hdf5"
        shutil.copyfile(main, draft / full)
        _move_into_place(draft / full, data / full)
        with h5py.File(draft / MAIN_FILE, "w", track_order=True) as links:
            links.attrs.update(file.attrs)
            for name in file:
                link = file.get(name, getlink=True)
                links[name] = link if isinstance(link, h5py.ExternalLink) else h5py.ExternalLink(full, name)
    return steps


def _move_into_place(source: Path, target: Path) -> None:
    with atomic_path(target) as partial:
        source.replace(partial)


def _storage() -> Any:
    return import_minari().dataset.minari_storage.MinariStorage
