"""A checkpoint: a stock SB3 zip, plus members of ours that let Canter read it without unpickling."""

import contextlib
import functools
import hashlib
import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from canter.algos.saving import save_model
from canter.algos.weights import check_weights
from canter.common.errors import CanterError
from canter.common.files import check_version, write_bytes
from canter.common.finite import check_finite
from canter.common.reading import Archive, reading
from canter.common.space_json import space_from_json, space_to_json
from canter.common.spaces import RawSpaces
from canter.config.spec import Encoder, RunSpec
from canter.vae import storage
from canter.vec_env.single import make_env
from canter.vec_env.statistics import Statistics, copy_statistics
from canter.vec_env.time_limits import longest_episode

FORMAT_VERSION = 3
HEADER = "canter/checkpoint.json"
STATISTICS = "canter/statistics.npz"
ENCODER = "canter/encoder.safetensors"
SKILLS = "canter/skills.npz"
Writer = Callable[[Path, dict[str, Any]], None]


class ForeignZipError(CanterError):
    """A zip without Canter's members."""


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    spec: RunSpec
    step: int
    stored_spaces: RawSpaces | None  # RL Zoo's are pickles
    statistics: Statistics
    weights: dict[str, torch.Tensor]
    exploration_rate: float  # of an epsilon-greedy algorithm
    notes: dict[str, Any] = field(default_factory=dict)  # a best model's scores, or a resume checkpoint's state
    longest_episode: int = 0  # that training had lately seen end

    @functools.cached_property
    def spaces(self) -> RawSpaces:
        if self.stored_spaces:
            return self.stored_spaces
        with contextlib.closing(make_env(self.spec)) as env:
            return RawSpaces.of(env)


def save_checkpoint(path: Path, model: BaseAlgorithm, spec: RunSpec, spaces: RawSpaces, **notes: Any) -> None:
    pack_checkpoint(model, spec, spaces)(path, notes)


def pack_checkpoint(model: BaseAlgorithm, spec: RunSpec, spaces: RawSpaces) -> Writer:
    """The model as it is now, to be written when its notes are known."""
    assert model.env is not None
    statistics = copy_statistics(model.env)
    check_weights(model)
    check_finite("statistic", statistics)
    header = {
        "format_version": FORMAT_VERSION,
        "step": model.num_timesteps,
        "exploration_rate": getattr(model, "exploration_rate", 0.0),
        "longest_episode": longest_episode(model, spec),
        "spec": spec.model_dump(),
        "observation_space": space_to_json(spaces.observation),
        "action_space": space_to_json(spaces.action),
    }
    content = io.BytesIO()  # torch would disguise a full disk as an error of its own
    save_model(model, content)

    def write(path: Path, notes: dict[str, Any]) -> None:
        whole = io.BytesIO(content.getvalue())
        with zipfile.ZipFile(whole, "a") as archive:
            archive.writestr(HEADER, json.dumps(header | {"notes": notes}, indent=2))
            with archive.open(STATISTICS, "w") as member:
                np.savez(member, allow_pickle=False, **statistics)
            if spec.encoder:
                archive.writestr(ENCODER, spec.encoder.content)
            if spec.skills:
                archive.writestr(SKILLS, spec.skills.content)
        write_bytes(path, whole.getbuffer())

    return write


def read_checkpoint(path: Path) -> Checkpoint:
    with reading(path), Archive(path) as archive:
        if HEADER not in archive.namelist():
            raise ForeignZipError(
                f"{path} was not saved by Canter, and is in no run folder of RL Zoo, so its env is unknown."
            )
        header = json.loads(archive.description(HEADER))
        check_version(path, header["format_version"], FORMAT_VERSION)
        spec = RunSpec.model_validate(header["spec"])
        if spec.encoder:
            encoder = checked_encoder(path, archive.member(ENCODER))
            if encoder.sha256 != spec.encoder.sha256:
                raise ValueError("its encoder is not the one that it was trained with")
            spec = spec.model_copy(update={"encoder": spec.encoder.model_copy(update={"content": encoder.content})})
        if spec.skills:
            if hashlib.sha256(content := archive.nested(SKILLS).getvalue()).hexdigest() != spec.skills.sha256:
                raise ValueError("its skills are not those that it was trained with")
            spec = spec.model_copy(update={"skills": spec.skills.model_copy(update={"content": content})})
        return Checkpoint(
            path=path,
            spec=spec,
            step=int(header["step"]),
            stored_spaces=RawSpaces(*(space_from_json(header[f"{role}_space"]) for role in RawSpaces._fields)),
            statistics=dict(np.load(archive.nested(STATISTICS), allow_pickle=False)),
            weights=read_tensors(archive, "policy"),
            exploration_rate=float(header["exploration_rate"]),
            notes=dict(header["notes"]),
            longest_episode=int(header.get("longest_episode", 0)),
        )


def checked_encoder(path: Path, content: bytes) -> Encoder:
    """For use inside `reading(path)`."""
    check_version(path, storage.header_of(content)["format_version"], storage.FORMAT_VERSION)
    storage.from_bytes(content)
    return Encoder.of(content)


def read_tensors(archive: Archive, name: str) -> dict[str, Any]:
    return dict(torch.load(archive.nested(f"{name}.pth"), map_location="cpu", weights_only=True) or {})
