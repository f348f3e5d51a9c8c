"""Minari's datasets, through its own library."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from canter.common.errors import CanterError
from canter.common.extras import import_if_present, missing_extra
from canter.common.files import MINARI as PREFIX
from canter.common.spaces import LEAF_SPACES, leaves_of
from canter.datasets.columns import in_each_layout, numbers
from canter.datasets.episodes import Episode
from canter.datasets.fit import Fit, Stated
from canter.datasets.lines import naming
from canter.datasets.origin import Origin

DATA, METADATA, NAMESPACE_FILE = "data", "metadata.json", "namespace_metadata.json"
BYTES_PER_REWARD = 8


def is_minari(folder: Path) -> bool:
    return (folder / DATA / METADATA).is_file()


def folder_of(name: str) -> Path:
    """Of `minari:ID`, in Minari's own root folder."""
    minari, dataset_id = library(), name.removeprefix(PREFIX)
    try:
        *_, version = minari.dataset.minari_dataset.parse_dataset_id(dataset_id)
    except (ValueError, TypeError):
        version = None
    if version is None or dataset_id.startswith("/"):
        raise CanterError(f"'{dataset_id}' is no Minari id. Write one such as {PREFIX}cartpole/mine-v0.")
    return Path(minari.storage.get_dataset_path(dataset_id))


def size_in_memory(folder: Path) -> int:
    with _reading(folder):
        dataset = _open(folder)
        observed, acted = (
            sum(
                leaf.size * leaf.space.dtype.itemsize
                for leaf in leaves_of(space)
                if isinstance(leaf.space, LEAF_SPACES)
            )
            for space in (dataset.observation_space, dataset.action_space)
        )
        return int(dataset.total_steps * (observed + acted + BYTES_PER_REWARD) + dataset.total_episodes * observed)


def read_episodes(folder: Path, fit: Fit) -> Iterator[Episode]:
    with _reading(folder):
        dataset = _open(folder)
        with naming(str(folder)):
            stated = _stated_by(dataset, folder, fit)
        for stored in dataset.iterate_episodes() if dataset.total_episodes else ():
            if not (steps := len(stored.rewards)):
                continue
            with naming(f"{folder}, episode {stored.id}"), fit.reading(stated, str(folder)) as source:
                seen = in_each_layout("observations", stored.observations, fit.spaces.observation, steps + 1)
                taken = in_each_layout("actions", stored.actions, fit.spaces.action, steps)
                # The first layout is the nested one, where that fits.
                observations = source.observations("observations", next(iter(seen.values())))
                actions = source.actions(next(iter(taken.values())))
                rewards = numbers("rewards", stored.rewards, (steps,))
            yield Episode(observations, actions, rewards.astype(float), bool(stored.terminations[-1]))
    fit.check_units()


def library(name: str = "minari") -> Any:
    if not all(map(import_if_present, ("minari", "h5py", "minari.namespace"))):
        raise missing_extra("a Minari dataset", "minari")
    return import_if_present(name)


def _open(folder: Path) -> Any:
    about = library().dataset.minari_storage.MinariStorage.read_raw_metadata(folder / DATA)
    if not about.keys() >= {"observation_space", "action_space"}:
        raise ValueError("it states no spaces, and Minari would run the env that it names to find them")
    return library().MinariDataset(folder / DATA)


def _stated_by(dataset: Any, folder: Path, fit: Fit) -> Stated:
    about = dataset.storage.metadata
    if "canter" in about:
        return fit.stated_by_header(about["canter"], folder)
    theirs, ours = (
        [[bound.tolist() for bound in leaf.bounds] for leaf in leaves_of(space) if isinstance(leaf.space, LEAF_SPACES)]
        for space in (dataset.action_space, fit.spaces.action)
    )
    stated = Stated(states_units=theirs == ours)
    if not about.get("env_spec"):
        return stated
    origin = Origin.of_env_spec(json.loads(about["env_spec"]), fit.here.defaults)
    return stated._replace(origin=origin, differences=fit.here.compare(origin))


@contextlib.contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except CanterError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AssertionError, ImportError) as error:
        raise CanterError(f"Minari cannot read {folder}: {str(error).rstrip('.')}.") from None
