"""Where a benchmark keeps each run and dataset. Other settings or other code get a folder of their own."""

import contextlib
import glob
import re
import sys
import threading
import urllib.parse
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from canter.benchmarking.manifest import MANIFEST, Manifest
from canter.benchmarking.results import Result
from canter.benchmarking.scoring import digest, with_secrets_in_place
from canter.common.errors import CanterError
from canter.common.wording import worded
from canter.config.own_code import Code, Digests, changed_modules
from canter.runs.folder import RECORD, env_name
from canter.runs.record import Record
from canter.training.pools.jobs import ACCEPT_HINT
from canter.training.pools.names import folder_name, names_in, quoted

RUNS, DATA = "runs", "data"
CELL = re.compile(r".+_seed\d+_([0-9a-f]{8}(?:_[0-9a-f]{8})?)")


class Layout:
    """A benchmark's folder. Only `save` writes to it.

    :param accepts_changes: Whether to reuse runs from before the user's code changed.
    """

    def __init__(self, folder: Path, methods: Iterable[str], accepts_changes: bool) -> None:
        self.folder, self.accepts_changes, self.manifest = folder, accepts_changes, Manifest.read(folder)
        if not (folder / MANIFEST).is_file() and is_benchmark(folder):  # from before there were manifests
            self.manifest.presets = [None]
        self._names: dict[str, str] = {}
        self._said: set[str] = set()
        self._lock = threading.RLock()
        existing = names_in(folder / RUNS, folder / DATA)
        for method in methods:
            usual = quoted(method).replace(".", "%2E")
            if usual not in existing:  # a grid's names stay legible
                usual = re.sub("%(28|29|2C|3D)|(?<=[0-9])%2E(?=[0-9])", lambda at: urllib.parse.unquote(at[0]), usual)
            self._names[method] = folder_name(method, usual, existing)
            existing.add(self._names[method])
        self._former = sorted(existing - set(self._names.values()))  # which a method may have had before it was renamed
        self._taken: dict[tuple[Path, str], str] = {}

    def name_of(self, method: str) -> str:
        """The name of the method's folder."""
        return self._names[method]

    def save(self) -> None:
        with self._lock:
            self.manifest.write(self.folder)

    def relative(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def knows(self, result: Result) -> bool:
        """Whether a run with the result's settings has been planned or begun here, with any seed and any code."""
        if any(row.has_settings_of(result) for row in self.manifest.rows):
            return True
        forms = [result.settings], with_secrets_in_place([result.settings], result.spec)
        start = f"{RUNS}/*/{glob.escape(env_name(result.env))}_seed*_"
        return any(any(self.folder.glob(f"{start}{digest(result.algo, *form)[:8]}*")) for form in forms)

    def path(self, kind: str, result: Result, code: Code, *identity: object) -> Path:
        """The folder of a run or dataset: one that was made with this code or accepted for it, or else a new one.

        :param kind: RUNS or DATA.
        :param identity: What the content depends on. Its digest is part of the folder's name.
        """
        start = f"{env_name(result.env)}_seed{result.seed}_"
        name = start + digest(result.algo, *identity)[:8]
        parent = self._parent(kind, result.method, name)
        earlier = parent / (start + digest(result.algo, *with_secrets_in_place(identity, result.spec))[:8])
        plain = earlier if earlier.exists() else parent / name
        if not code.digests:
            return plain
        exact = parent / f"{name}_{code.digest[:8]}"
        others = sorted({*parent.glob(f"{glob.escape(name)}*"), *filter(Path.exists, [plain])} - {exact})
        for path in others:
            if code.digest in self.manifest.accepted.get(self.relative(path), ()):
                return path
        if not others or _has_ended(exact):
            return exact
        if self.accepts_changes:
            found = [*others, exact] if exact.exists() else others
            return self._accept(max(found, key=lambda path: (_has_ended(path), path.stat().st_mtime)), code)
        if plain in others and (began := self._start_without_digest(plain)) and code.is_untouched_since(began):
            return self._accept(plain, code)
        record = _record_in(max(others, key=lambda path: path.stat().st_mtime))
        self.say_passed_over(self.folder, record.code if record else None, code.digests)
        return exact

    def _parent(self, kind: str, method: str, name: str) -> Path:
        """The method's folder, unless only that of a method that is no longer listed has a run with these settings."""
        own, *former = (self.folder / kind / each for each in (self._names[method], *self._former))
        for parent in (own, *former):
            if any(parent.glob(f"{glob.escape(name)}*")) and self._taken.setdefault((parent, name), method) == method:
                return parent
        return own

    def say_passed_over(self, place: Path, before: Digests | None, now: Digests) -> None:
        verb = "may have" if before is None else "has"
        changed = ", ".join(changed_modules(before or {}, now))
        line = f"Your code {verb} changed since earlier results in {place}, so they are not used: {changed}."
        with self._lock:
            if line not in self._said:
                self._said.add(line)
                print(line, worded(ACCEPT_HINT), file=sys.stderr, flush=True)

    def _accept(self, path: Path, code: Code) -> Path:
        with self._lock:
            self.manifest.accepted.setdefault(self.relative(path), []).append(code.digest)
        return path

    def _start_without_digest(self, path: Path) -> datetime | None:
        """When a run that stored no code digests began. A dataset has no record, and takes the earliest run's."""
        runs = self.folder.glob(f"{RUNS}/*/*") if path.is_relative_to(self.folder / DATA) else [path]
        return min((record.started for record in map(_record_in, runs) if record and record.code is None), default=None)


def _record_in(path: Path) -> Record | None:
    with contextlib.suppress(CanterError):
        return Record.read(path / RECORD) if (path / RECORD).is_file() else None
    return None


def _has_ended(path: Path) -> bool:
    if record := _record_in(path):
        return record.status == "finished" or record.diverged
    return path.parents[1].name == DATA and path.is_dir()  # a dataset gets its name once it is complete


def is_benchmark(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() or any(place_of(path) for path in folder.glob(f"{RUNS}/*/*"))


def place_of(run: Path) -> tuple[Path, str, str] | None:
    """For a run in a benchmark: the benchmark's folder, the method, and the digest in the run's name. Else None."""
    run = run.resolve()
    match = CELL.fullmatch(run.name)
    if match and run.parent.parent.name == RUNS:
        return run.parents[2], urllib.parse.unquote(run.parent.name), match[1]
    return None
