"""Finds the files that `--dataset` means, and tells whether they are still the same."""

import glob
import hashlib
from collections.abc import Sequence
from pathlib import Path

from canter.config.spec import RunSpec
from canter.datasets import minari_store
from canter.datasets.lines import SUFFIXES
from canter.errors import CanterError, SettingError
from canter.runs.files import by_number, expanded, lasting_name


def with_dataset(spec: RunSpec) -> RunSpec:
    """With names that hold in any working folder, and a digest of what they hold now."""
    try:
        names = list(map(lasting_name, spec.dataset))
        return spec.model_copy(update={"dataset": names, "dataset_sha256": digest_of(find_sources(spec.dataset))})
    except CanterError as error:
        raise SettingError("dataset", str(error)) from None


def find_sources(names: Sequence[str]) -> list[Path]:
    """Files of JSON lines, and Minari's folders. Each comes once."""
    found: dict[Path, Path] = {}
    for source in (source for name in names for source in _sources_of(name)):
        found.setdefault(source.resolve(), source)
    # RLlib unpacks a zip beside itself.
    return [path for real, path in found.items() if real.suffix != ".zip" or real.with_suffix(".json") not in found]


def files_in(folder: Path) -> list[Path]:
    """In the order in which they were written. Hidden files, such as macOS's `._*`, are no data."""
    files = [path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")]
    return sorted(files, key=by_number)


def digest_of(sources: Sequence[Path]) -> str:
    whole = hashlib.sha256()
    for source in sources:
        for path in (
            sorted(each for each in source.glob("data/**/*") if each.is_file()) if source.is_dir() else [source]
        ):
            try:
                with path.open("rb") as file:
                    whole.update(hashlib.file_digest(file, "sha256").digest())
            except OSError as error:
                raise CanterError(f"cannot read {path}: {error.strerror}.") from None
    return whole.hexdigest()


def _sources_of(name: str) -> list[Path]:
    if name.startswith(minari_store.PREFIX):
        if not minari_store.is_minari(folder := minari_store.folder_of(name)):
            command = f"minari download {name.removeprefix(minari_store.PREFIX)}"
            raise CanterError(f"there is no Minari dataset in {folder}. For a published one, run: {command}")
        return [folder]
    path = expanded(name)
    matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))), key=by_number)  # noqa: PTH207
    if not matches:
        raise CanterError(f"there is no dataset at {name}. `canter record` makes one.")
    return [source for match in matches for source in _sources_at(match)]


def _sources_at(path: Path) -> list[Path]:
    try:
        if not path.is_dir() or minari_store.is_minari(path):
            return [path]
        if path.name == minari_store.DATA and minari_store.is_minari(path.parent):
            return [path.parent]
        files = files_in(path)
    except OSError as error:
        raise CanterError(f"cannot read {path}: {error.strerror}.") from None
    if not files:
        raise CanterError(f"{path} holds no .json, .jsonl or .zip files, and is no Minari dataset.")
    return files
