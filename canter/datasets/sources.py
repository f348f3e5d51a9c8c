"""Finds the files that `--dataset` means, and tells whether they are still the same."""

import contextlib
import glob
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from canter.common.errors import CanterError, SettingError
from canter.common.files import MINARI, absolute_dataset_name, expand_home, natural_sort_key
from canter.config.spec import RunSpec
from canter.datasets import minari_store
from canter.datasets.memory import CHARACTERS_SAMPLED, MemoryBudget
from canter.datasets.parts import Part, close_archives, is_data, parts_in, reading_errors, without_copies
from canter.datasets.rllib_reader import lines_in

Source = Part | Path  # JSON lines or Parquet, or a Minari dataset's folder
Lister = Callable[[Path], list[Path]]
SUFFIXES_OF_0_1 = (".json", ".jsonl", ".zip")
QUICKLY_HASHED = 2**28  # bytes
Found = tuple[list[Source], str]  # the sources and their digest


def with_dataset(spec: RunSpec) -> RunSpec:
    """Return the spec with dataset names that work from any folder, and with a digest of their contents."""
    try:
        _, digest = find_data_of(spec)
        return spec.model_copy(
            update={"dataset": list(map(absolute_dataset_name, spec.dataset)), "dataset_sha256": digest}
        )
    except CanterError as error:
        raise SettingError("dataset", str(error)) from None
    finally:
        close_archives()


def find_data_of(spec: RunSpec) -> Found:
    """Find the data that has the spec's digest, or else whatever its names mean now."""
    try:
        sources = find_sources(spec.dataset)
        _check_size(sources)
        digest = _digest_of(dict.fromkeys(source if isinstance(source, Path) else source.file for source in sources))
    except CanterError:
        if earlier := _find_as_in_0_1(spec):
            return earlier
        raise
    earlier = None if digest == spec.dataset_sha256 else _find_as_in_0_1(spec)
    return earlier or (sources, digest)


def find_sources(names: Sequence[str]) -> list[Source]:
    """The sources that the names mean, without duplicates."""
    sources = sources_in(_paths(names, _all_below))
    kept = set(without_copies([source for source in sources if isinstance(source, Part)]))
    return [source for source in sources if isinstance(source, Path) or source in kept]


def sources_in(paths: Sequence[Path]) -> list[Source]:
    sources: list[Source] = []
    for path in paths:
        sources += [path] if path.is_dir() else parts_in(path)
    return sources


def files_in(folder: Path) -> list[Path]:
    """A folder's data files, in the order in which they were written."""
    return sorted((path for path in folder.iterdir() if is_data(path) and not path.is_dir()), key=natural_sort_key)


def _find_as_in_0_1(spec: RunSpec) -> Found | None:
    """Canter 0.1 read fewer files of a folder, and some twice. Its runs go on with the data that they began with."""

    def top_level(folder: Path) -> list[Path]:
        return [path for path in files_in(folder) if path.suffix.lower() in SUFFIXES_OF_0_1]

    with contextlib.suppress(CanterError):
        paths = _paths(spec.dataset, top_level) if spec.dataset_sha256 else []
        real = {path.resolve() for path in paths}
        paths = [path for path in paths if path.suffix != ".zip" or path.resolve().with_suffix(".json") not in real]
        if _digest_of(paths) == spec.dataset_sha256:
            return sources_in(paths), spec.dataset_sha256
    return None


def memory_budget(sources: Sequence[Source]) -> MemoryBudget:
    known = sum(minari_store.size_in_memory(source) for source in sources if isinstance(source, Path))
    return MemoryBudget([source for source in sources if isinstance(source, Part)], known)


def _check_size(sources: list[Source]) -> None:
    """Refuse too much data before hashing reads it all. With no env at hand, the smallest dtypes are assumed."""
    budget, characters = memory_budget(sources), 0
    parts = [source for source in sources if isinstance(source, Part)]
    if sum(part.size for part in parts) <= QUICKLY_HASHED:
        return
    for part in parts:
        for line in lines_in(part, budget, lambda _: None):
            budget.count(part, line.stored, line.characters, line.batch.least_size())
            if (characters := characters + line.characters) > CHARACTERS_SAMPLED:
                return


def _digest_of(paths: Iterable[Path]) -> str:
    whole = hashlib.sha256()
    for source in paths:
        files = sorted(filter(Path.is_file, source.glob("data/**/*"))) if source.is_dir() else [source]
        for path in files:
            with reading_errors(path), path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def _paths(names: Sequence[str], list_folder: Lister) -> list[Path]:
    found: dict[Path, Path] = {}
    for path in (path for name in names for path in _paths_of(name, list_folder)):
        found.setdefault(path.resolve(), path)
    return list(found.values())


def _paths_of(name: str, list_folder: Lister) -> list[Path]:
    if name.startswith(MINARI):
        if not minari_store.is_minari(folder := minari_store.folder_of(name)):
            command = f"minari download {name.removeprefix(MINARI)}"
            raise CanterError(f"there is no Minari dataset in {folder}. For a published one, run: {command}")
        return [folder]
    path = expand_home(name)
    pattern = glob.iglob(str(path), recursive=list_folder is _all_below)  # noqa: PTH207
    matches = [path] if path.exists() else sorted(map(Path, pattern), key=natural_sort_key)
    if not matches:
        raise CanterError(f"there is no dataset at {name}. `canter record` makes one.")
    paths = [found for match in matches for found in _paths_at(match, list_folder)]
    if not paths:
        raise CanterError(
            f"{path} holds no .json, .jsonl, .ndjson, .parquet or .zip files, and is not a Minari dataset."
        )
    return paths


def _paths_at(path: Path, list_folder: Lister) -> list[Path]:
    try:
        if not path.is_dir() or minari_store.is_minari(path):
            return [path]
        if path.name == minari_store.DATA and minari_store.is_minari(path.parent):
            return [path.parent]
        return list_folder(path)
    except OSError as error:
        raise CanterError(f"cannot read {error.filename or path}: {error.strerror}.") from None


def _all_below(top: Path) -> list[Path]:
    seen: set[Path] = set()  # a link may lead back up

    def walk(folder: Path) -> Iterator[Path]:
        seen.add(folder.resolve())
        yield from (path for path in files_in(folder) if path.name != minari_store.NAMESPACE_FILE)
        for inner in sorted(folder.iterdir(), key=natural_sort_key):
            if inner.is_dir() and not inner.name.startswith(".") and inner.resolve() not in seen:
                yield from [inner] if minari_store.is_minari(inner) else walk(inner)

    return list(walk(top))
