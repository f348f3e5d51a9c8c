"""Names the files in a run's folder, as RL Zoo does."""

import contextlib
import json
import re
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from canter.common.errors import CanterError
from canter.common.reading import Archive, reading
from canter.runs.hub.resolve import resolve_reference
from canter.runs.record import Record
from canter.runs.zoo.layout import ZooLayout, env_name

Which = Literal["best", "final", "last"] | int

RECORD = "run.json"
PERIODIC = re.compile(r"rl_model_(\d+)_steps\.zip")


def numbered_folders(parent: Path, name: str) -> dict[int, Path]:
    """Return the runs `<name>_<n>` and `<name>_<n>_<uuid>` in an algorithm's folder, by number."""
    pattern = re.compile(re.escape(name) + r"_(\d+)(_[-0-9a-f]{36})?")
    children = sorted(parent.iterdir()) if parent.is_dir() else []
    return {int(match[1]): child for child in children if (match := pattern.fullmatch(child.name))}


def make_numbered_folder(parent: Path, name: str, suffix: str = "") -> Path:
    try:
        parent.mkdir(parents=True, exist_ok=True)
        number = max(numbered_folders(parent, name), default=0)
        while True:
            number += 1
            with contextlib.suppress(FileExistsError):  # another run took the number first
                (path := parent / f"{name}_{number}{suffix}").mkdir()
                return path
    except OSError as error:
        raise CanterError(f"cannot make a folder in {parent}: {error.strerror}.") from None


@dataclass(frozen=True)
class RunFolder:
    path: Path
    env_name: str
    zoo: ZooLayout | None = field(default=None, compare=False)  # if RL Zoo trained it

    @classmethod
    def create(cls, log_folder: Path, algo: str, env: str, unique: bool = False) -> "RunFolder":
        name = env_name(env)
        return cls(make_numbered_folder(log_folder / algo, name, f"_{uuid.uuid4()}" if unique else ""), name)

    @classmethod
    def find(cls, path: Path, env: str | None = None) -> "RunFolder | None":
        """Return the run at `path`, Canter's or RL Zoo's, or None if it is not a run."""
        if (path / RECORD).is_file():
            return cls(path, env_name(Record.read(path / RECORD).env))
        layout = ZooLayout.find(path, env and env_name(env))
        return cls(path, env_name(layout.env), layout) if layout else None

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        if run := cls.find(resolve_reference(path)):
            return run
        reason = f"it has no {RECORD}, nor RL Zoo's config.yml and args.yml" if path.exists() else "it does not exist"
        raise CanterError(f"{path} is not a run: {reason}.")

    @property
    def record(self) -> Path:
        return self.path / RECORD

    @property
    def best_model(self) -> Path:
        return self.path / "best_model.zip"

    @property
    def final_model(self) -> Path:
        if self.zoo and self.zoo.settings == self.path:  # a copy of a Hub repository
            return self.path / f"{self.zoo.algo}-{self.env_name}.zip"
        return self.path / f"{self.env_name}.zip"

    @property
    def evaluations(self) -> Path:
        return self.path / "evaluations.npz"

    @property
    def settings(self) -> Path:
        return self.path / self.env_name

    @property
    def replay_buffer(self) -> Path:
        return self.path / "replay_buffer.pkl"

    @property
    def resume_checkpoint(self) -> Path:
        return self.path / "resume.zip"

    @property
    def lock(self) -> Path:
        return self.path / ".lock"

    def monitor(self, rank: int) -> Path:
        return self.path / f"{rank}.monitor.csv"

    def terms(self, rank: int) -> Path:
        return self.path / f"{rank}.terms.jsonl"

    def periodic_model(self, step: int) -> Path:
        return self.path / f"rl_model_{step}_steps.zip"

    def checkpoints(self) -> dict[Which, Path]:
        """Return the checkpoints that exist, in order of preference: best, final, then by falling step."""
        matches = (PERIODIC.fullmatch(file.name) for file in self.path.iterdir())
        steps = sorted((int(match[1]) for match in matches if match), reverse=True)
        paths: dict[Which, Path] = {"best": self.best_model, "final": self.final_model}
        if self.zoo:  # RL Zoo saves the VecNormalize statistics of the final model only
            paths = dict(reversed(paths.items()))
        if steps:
            paths["last"] = self.periodic_model(steps[0])
        paths |= {step: self.periodic_model(step) for step in steps}
        return {which: path for which, path in paths.items() if path.is_file()}

    def checkpoint(self, which: Which | None) -> Path:
        """Return a checkpoint's path. None means the first of `checkpoints()`."""
        found = self.checkpoints()
        if which == "best" and which not in found:
            which = None  # the run was never evaluated
        if not found:
            raise CanterError(f"{self.path} has no saved model.")
        if which is not None and which not in found:
            raise CanterError(f"{self.path} has no checkpoint {which!r}. It has: {', '.join(map(str, found))}.")
        return next(iter(found.values())) if which is None else found[which]


def saved_step(model: Path) -> int | None:
    """Return the `num_timesteps` in an SB3 zip, or None if it cannot be read."""
    try:
        with reading(model), Archive(model) as archive:
            return int(json.loads(archive.description("data"))["num_timesteps"])
    except CanterError:
        return None
