"""Writes and reads run.json, which records a run's settings and how far it has come."""

import contextlib
import importlib.metadata
import json
import platform
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import pydantic

from canter.common.files import check_version, write_text
from canter.common.machine import processor_name
from canter.common.reading import read_metadata, reading
from canter.config.env_forms import is_env_object
from canter.config.own_code import Digests, changed_modules, own_code
from canter.config.spec import RunSpec, Seeds

FORMAT_VERSION = 3
RECORDED_PACKAGES = (
    "canter",
    "stable-baselines3",
    "sb3-contrib",
    "gymnasium",
    "torch",
    "jax",
    "optax",
    "numpy",
    "pybullet",
)
# By module, the packages that are recorded too if the process has imported them: simulators, envs and algorithms.
IMPORTED_PACKAGES = {
    "ale_py": "ale-py",
    "Box2D": "box2d",
    "envpool": "envpool",
    "gymnasium_robotics": "gymnasium-robotics",
    "highway_env": "highway-env",
    "minigrid": "minigrid",
    "mujoco": "mujoco",
    "panda_gym": "panda-gym",
    "pybullet_envs_gymnasium": "pybullet-envs-gymnasium",
    "sbx": "sbx-rl",
}


class Tracking(pydantic.BaseModel, extra="forbid"):
    """Arguments of `wandb.init`."""

    id: str
    name: str
    project: str
    entity: str | None
    group: str | None
    tags: list[str]


class Recording(pydantic.BaseModel):
    """The dataset that the training episodes are recorded into."""

    output: str
    flatten_actions: bool = False


class Reporting(pydantic.BaseModel):
    """Where a run logs to, and how often it saves. A resume keeps these settings."""

    log_interval: int = -1  # as in RL Zoo: -1 is the algorithm's own, and less is never
    resume_interval: float | None = None
    tensorboard: str | None = None
    wandb: Tracking | None = None
    recording: Recording | None = None


class Resumption(pydantic.BaseModel):
    step: int
    seed: int  # seeds training from this step on
    episodes: list[pydantic.NonNegativeInt] = []  # how many episodes each env's monitor file held
    # The learners that the run had until then, if this resume changed their number.
    earlier_learners: pydantic.PositiveInt | None = pydantic.Field(default=None, exclude_if=lambda value: value is None)
    # The digests of the user's modules, if they changed before this resume.
    code: Digests | None = pydantic.Field(default=None, exclude_if=lambda value: value is None)


class Record(pydantic.BaseModel):
    format_version: int = FORMAT_VERSION
    status: Literal["running", "finished", "interrupted", "failed"] = "running"
    error: str | None = None  # why it failed
    diverged: bool = False  # by NaN or infinity
    algo: str
    env: str
    engine: str
    # Each time that the engine left the rest of a run to SB3: the step and the reason. `engine` is then sb3.
    fallbacks: list[str] = []
    seed: int
    seeds: Seeds
    step: int = 0
    resume_step: int = 0  # of resume.zip
    best_score: float | None = None
    best_step: int | None = None
    test_score: float | None = None
    # Whether an episode behind that score was cut, since it did not end.
    best_score_cut: bool = False
    test_score_cut: bool = False
    held_out_loss: float | None = None  # on a dataset, at the last evaluation
    started: pydantic.AwareDatetime
    seconds: float = 0.0
    processor: str | None = None  # of the machine that the run started on
    resumes: list[Resumption] = []
    command: str
    # Code that the user gave, and must give again to resume.
    python_config: str | None = None
    has_callback_objects: bool = False
    needs_trust: bool = pydantic.Field(default=False, exclude=True)  # to open again; for the commands that it suggests
    code: Digests | None = None  # the digests of the user's modules at the start; None before format 3
    reporting: Reporting = Reporting()
    versions: dict[str, str]
    spec: RunSpec

    @classmethod
    def start(cls, spec: RunSpec, callback_objects: Sequence[object] = (), **fields: Any) -> "Record":
        versions = {name: importlib.metadata.version(name) for name in RECORDED_PACKAGES}
        for module in sorted(IMPORTED_PACKAGES.keys() & sys.modules.keys()):
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # a fork has another name
                versions[IMPORTED_PACKAGES[module]] = importlib.metadata.version(IMPORTED_PACKAGES[module])
        return cls(
            algo=spec.algo,
            env=spec.env_id,
            engine=spec.engine,
            seed=spec.seed,
            seeds=spec.seeds,
            started=datetime.now(UTC),
            processor=processor_name(),
            versions={"python": platform.python_version(), **versions},
            code=own_code([spec], fields.get("python_config"), callback_objects).digests,
            spec=spec,
            **fields,
        )

    @classmethod
    def read(cls, path: Path) -> "Record":
        with reading(path):
            data = json.loads(read_metadata(path))
            check_version(path, data["format_version"], FORMAT_VERSION)
            return cls.model_validate(data | {"format_version": FORMAT_VERSION})  # 2 and 3 only added fields

    @property
    def codes(self) -> list[Digests | None]:
        """The digests of each version of the user's modules that the run was trained with, in order."""
        return [self.code, *(each.code for each in self.resumes if each.code is not None)]

    def record_code_changes(self, python_config: str | None, callback_objects: Sequence[object]) -> list[str]:
        """Record the user's modules in the latest of `resumes` if they changed, and return any message about it."""
        before = self.codes[-1]
        now = own_code([self.spec], python_config or self.python_config, callback_objects)
        if not (changed := changed_modules(before or {}, now.digests)):
            return []
        self.resumes[-1].code = now.digests
        # An env object's digest holds its state, which training itself changes.
        live = {env.partition("#")[0] for env in (self.spec.env, self.spec.eval_env) if env and is_env_object(env)}
        if not (names := ", ".join(name for name in changed if name not in live)):
            return []
        if before is None and now.is_untouched_since(self.started):
            return []
        verb = "may have changed" if before is None else "has changed"
        return [f"Your code {verb} since this run last trained: {names}. Training continues with the current code."]

    def write(self, path: Path) -> None:
        write_text(path, json.dumps(self.model_dump(), indent=2, default=datetime.isoformat) + "\n")
