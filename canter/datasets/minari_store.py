"""Reads Minari's datasets, through its own library."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gymnasium import Space

from canter.common.errors import CanterError
from canter.common.extras import import_if_present, missing_extra
from canter.common.files import MINARI
from canter.common.spaces import LEAF_SPACES, leaves_of
from canter.datasets.checks import DatasetCheck, Metadata
from canter.datasets.columns import in_each_layout, numeric_array
from canter.datasets.episodes import Episode
from canter.datasets.lines import errors_at
from canter.datasets.origin import Origin

DATA, METADATA, NAMESPACE_FILE = "data", "metadata.json", "namespace_metadata.json"
BYTES_PER_REWARD = 8


def is_minari(folder: Path) -> bool:
    return (folder / DATA / METADATA).is_file()


def folder_of(name: str) -> Path:
    """The folder of the dataset `minari:ID`, within Minari's own root folder."""
    minari, dataset_id = import_minari(), name.removeprefix(MINARI)
    try:
        *_, version = minari.dataset.minari_dataset.parse_dataset_id(dataset_id)
    except (ValueError, TypeError):
        version = None
    if version is None or dataset_id.startswith("/"):
        raise CanterError(f"'{dataset_id}' is not a Minari id. Write one such as {MINARI}cartpole/mine-v0.")
    return Path(minari.storage.get_dataset_path(dataset_id))


def size_in_memory(folder: Path) -> int:
    with _reading(folder):
        dataset = _open(folder)
        observed, acted = _bytes_per_step(dataset.observation_space), _bytes_per_step(dataset.action_space)
        return int(dataset.total_steps * (observed + acted + BYTES_PER_REWARD) + dataset.total_episodes * observed)


def read_episodes(folder: Path, check: DatasetCheck) -> Iterator[Episode]:
    with _reading(folder):
        dataset = _open(folder)
        with errors_at(str(folder)):
            metadata = _metadata_of(dataset, folder, check)
        for stored in dataset.iterate_episodes() if dataset.total_episodes else ():
            if not (steps := len(stored.rewards)):
                continue
            with errors_at(f"{folder}, episode {stored.id}"), check.reading(metadata, str(folder)) as columns:
                observed = in_each_layout("observations", stored.observations, check.spaces.observation, steps + 1)
                taken = in_each_layout("actions", stored.actions, check.spaces.action, steps)
                # The first layout is the nested one, if that has the right shape.
                observations = columns.observations("observations", next(iter(observed.values())))
                actions = columns.actions(next(iter(taken.values())))
                rewards = numeric_array("rewards", stored.rewards, (steps,))
            yield Episode(observations, actions, rewards.astype(float), bool(stored.terminations[-1]))
    check.check_units()


def import_minari(name: str = "minari") -> Any:
    if not all(map(import_if_present, ("minari", "h5py", "minari.namespace"))):
        raise missing_extra("a Minari dataset", "minari")
    return import_if_present(name)


def _bytes_per_step(space: Space[Any]) -> int:
    leaves = [leaf for leaf in leaves_of(space) if isinstance(leaf.space, LEAF_SPACES)]
    return sum(leaf.size * leaf.space.dtype.itemsize for leaf in leaves)


def _open(folder: Path) -> Any:
    about = import_minari().dataset.minari_storage.MinariStorage.read_raw_metadata(folder / DATA)
    if not about.keys() >= {"observation_space", "action_space"}:
        raise ValueError("it states no spaces, and Minari would run the env that it names to find them")
    return import_minari().MinariDataset(folder / DATA)


def _metadata_of(dataset: Any, folder: Path, check: DatasetCheck) -> Metadata:
    about = dataset.storage.metadata
    if "canter" in about:
        return check.metadata_of_header(about["canter"], folder)
    theirs, ours = (
        [[bound.tolist() for bound in leaf.bounds] for leaf in leaves_of(space) if isinstance(leaf.space, LEAF_SPACES)]
        for space in (dataset.action_space, check.spaces.action)
    )
    metadata = Metadata(states_units=theirs == ours)
    if not about.get("env_spec"):
        return metadata
    origin = Origin.of_env_spec(json.loads(about["env_spec"]), check.target.defaults)
    return metadata._replace(origin=origin, differences=check.target.compare(origin))


@contextlib.contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except CanterError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AssertionError, ImportError) as error:
        raise CanterError(f"Minari cannot read {folder}: {str(error).rstrip('.')}.") from None
