"""A checkpoint: a stock SB3 zip, plus members of ours that let Canter read it without unpickling."""

import io
import json
import pickle
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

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
WEIGHTS = "policy.pth"
SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    pickle.UnpicklingError,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    spec: RunSpec
    step: int
    spaces: RawSpaces
    statistics: Statistics
    weights: dict[str, torch.Tensor]


def save_checkpoint(path: Path, model: BaseAlgorithm, spec: RunSpec, spaces: RawSpaces) -> None:
    assert model.env is not None
    header = {
        "format_version": FORMAT_VERSION,
        "step": model.num_timesteps,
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
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(path, archive)
    except CanterError:
        raise
    except OSError as error:
        raise CanterError(f"cannot read {path}: {error.strerror}.") from None
    except SIGNS_OF_DAMAGE as error:
        raise CanterError(f"{path} is damaged, or is not a checkpoint: {str(error).partition(chr(10))[0]}") from None


def _read(path: Path, archive: zipfile.ZipFile) -> Checkpoint:
    if HEADER not in archive.namelist():
        raise CanterError(f"{path} was not saved by Canter: it has no {HEADER}.")
    header = json.loads(archive.read(HEADER))
    check_version(path, header["format_version"], FORMAT_VERSION)
    return Checkpoint(
        path=path,
        spec=RunSpec.model_validate(header["spec"]),
        step=header["step"],
        spaces=RawSpaces(space_from_json(header["observation_space"]), space_from_json(header["action_space"])),
        statistics=dict(np.load(io.BytesIO(archive.read(STATISTICS)), allow_pickle=False)),
        weights=torch.load(io.BytesIO(archive.read(WEIGHTS)), map_location="cpu", weights_only=True),
    )
