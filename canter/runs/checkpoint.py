"""A checkpoint: a stock SB3 zip, plus members of ours that let Canter read it without unpickling."""

import contextlib
import io
import json
import pickle
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from canter.config.spec import RunSpec
from canter.errors import CanterError
from canter.pipeline.statistics import Statistics, copy_statistics
from canter.pipeline.vector import RawSpaces
from canter.runs.files import check_version, replacing
from canter.runs.spaces import space_from_json, space_to_json

FORMAT_VERSION = 1
HEADER = "canter/checkpoint.json"
STATISTICS = "canter/statistics.npz"
SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    pickle.UnpicklingError,
    AttributeError,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
)


class ForeignZipError(CanterError):
    """A zip without Canter's members."""


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    spec: RunSpec
    step: int
    spaces: RawSpaces
    statistics: Statistics
    weights: dict[str, torch.Tensor]
    exploration_rate: float  # of an epsilon-greedy algorithm


def save_checkpoint(path: Path, model: BaseAlgorithm, spec: RunSpec, spaces: RawSpaces) -> None:
    assert model.env is not None
    header = {
        "format_version": FORMAT_VERSION,
        "step": model.num_timesteps,
        "exploration_rate": getattr(model, "exploration_rate", 0.0),
        "spec": spec.model_dump(),
        "observation_space": space_to_json(spaces.observation),
        "action_space": space_to_json(spaces.action),
    }
    with replacing(path) as file:
        model.save(file)  # type: ignore[arg-type]
        with zipfile.ZipFile(file, "a") as archive:
            archive.writestr(HEADER, json.dumps(header, indent=2))
            with archive.open(STATISTICS, "w") as member:
                np.savez(member, allow_pickle=False, **copy_statistics(model.env))


def read_checkpoint(path: Path) -> Checkpoint:
    with reading(path), zipfile.ZipFile(path) as archive:
        if HEADER not in archive.namelist():
            raise ForeignZipError(
                f"{path} was not saved by Canter, and is in no run folder of RL Zoo, so its env is unknown."
            )
        header = json.loads(archive.read(HEADER))
        check_version(path, header["format_version"], FORMAT_VERSION)
        return Checkpoint(
            path=path,
            spec=RunSpec.model_validate(header["spec"]),
            step=header["step"],
            spaces=RawSpaces(space_from_json(header["observation_space"]), space_from_json(header["action_space"])),
            statistics=dict(np.load(io.BytesIO(archive.read(STATISTICS)), allow_pickle=False)),
            weights=read_tensors(archive, "policy"),
            exploration_rate=header["exploration_rate"],
        )


def read_tensors(archive: zipfile.ZipFile, name: str) -> dict[str, Any]:
    return dict(torch.load(io.BytesIO(archive.read(f"{name}.pth")), map_location="cpu", weights_only=True) or {})


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a damaged file raises into an error that names it."""
    try:
        yield
    except CanterError:
        raise
    except OSError as error:
        raise CanterError(f"cannot read {path}: {error.strerror}.") from None
    except SIGNS_OF_DAMAGE as error:
        raise CanterError(
            f"{path} is damaged, or is not what its name says: {str(error).partition(chr(10))[0]}"
        ) from None
