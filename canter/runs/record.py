"""run.json: what a run is, and how far it has come."""

import importlib.metadata
import json
import platform
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import pydantic

from canter.config.spec import RunSpec, Seeds
from canter.errors import CanterError, first_problem
from canter.runs.files import check_version, write_text

FORMAT_VERSION = 1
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


class Record(pydantic.BaseModel):
    format_version: int = FORMAT_VERSION
    status: Literal["running", "finished", "interrupted", "failed"] = "running"
    algo: str
    env: str
    engine: str
    seed: int
    seeds: Seeds
    step: int = 0
    best_score: float | None = None
    best_step: int | None = None
    test_score: float | None = None
    started: pydantic.AwareDatetime
    seconds: float = 0.0
    command: str
    versions: dict[str, str]
    spec: RunSpec

    @classmethod
    def start(cls, spec: RunSpec, command: str) -> "Record":
        versions = {name: importlib.metadata.version(name) for name in RECORDED_PACKAGES}
        return cls(
            algo=spec.algo,
            env=spec.env_id,
            engine=spec.engine,
            seed=spec.seed,
            seeds=spec.seeds,
            started=datetime.now(UTC),
            command=command,
            versions={"python": platform.python_version(), **versions},
            spec=spec,
        )

    @classmethod
    def read(cls, path: Path) -> "Record":
        try:
            data = json.loads(path.read_bytes())
            check_version(path, data["format_version"], FORMAT_VERSION)
            return cls.model_validate(data)
        except CanterError:
            raise
        except pydantic.ValidationError as error:
            raise CanterError(f"{path} is damaged: {first_problem(error)}") from None
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise CanterError(f"{path} is damaged: {error}") from None

    def write(self, path: Path) -> None:
        write_text(path, json.dumps(self.model_dump(), indent=2, default=datetime.isoformat) + "\n")
