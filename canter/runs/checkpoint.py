"""Writes and reads checkpoints: stock SB3 zips, with extra members that let Canter read them without unpickling."""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from canter.common.errors import CanterError
from canter.common.files import check_version, write_bytes
from canter.common.reading import Archive, reading
from canter.common.space_json import space_from_json, space_to_json
from canter.common.spaces import RawSpaces
from canter.config.features import Feature, features_of
from canter.config.own_algos import is_own_algo
from canter.config.spec import RunSpec
from canter.runs.trust import pickled_objects

FORMAT_VERSION = 3
HEADER = "canter/checkpoint.json"
STATISTICS = "canter/statistics.npz"


class ForeignZipError(CanterError):
    """A zip without Canter's members."""


@dataclass
class Checkpoint:
    """A checkpoint that has been read, Canter's or RL Zoo's."""

    path: Path
    spec: RunSpec
    step: int
    spaces: RawSpaces | None  # None for RL Zoo's zips, until `agent.spaces_of` gets them from the env
    statistics: Mapping[str, np.ndarray]  # of VecNormalize
    weights: dict[str, torch.Tensor]
    exploration_rate: float  # of an epsilon-greedy algorithm
    notes: dict[str, Any] = field(default_factory=dict)  # a best model's scores, or a resume checkpoint's state
    longest_episode: int = 0  # the length of the longest recent training episode
    members: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # all of the zip, for the user's own class
    is_trusted: bool = False  # whether the user lets its pickles run


class CheckpointContent(NamedTuple):
    """What a checkpoint is written from."""

    model_zip: bytes  # as SB3 saves it
    spec: RunSpec
    spaces: RawSpaces
    step: int
    statistics: Mapping[str, np.ndarray]
    exploration_rate: float
    longest_episode: int


def write_checkpoint(path: Path, content: CheckpointContent, **notes: Any) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "step": content.step,
        "exploration_rate": content.exploration_rate,
        "longest_episode": content.longest_episode,
        "spec": content.spec.model_dump(),
        "observation_space": space_to_json(content.spaces.observation),
        "action_space": space_to_json(content.spaces.action),
        "notes": notes,
    }
    zip_bytes = io.BytesIO(content.model_zip)
    with zipfile.ZipFile(zip_bytes, "a") as archive:
        archive.writestr(HEADER, json.dumps(header, indent=2))
        with archive.open(STATISTICS, "w") as member:
            np.savez(member, allow_pickle=False, **content.statistics)
        for feature in features_of(content.spec, Feature):
            for name, data in feature.members(content.spec).items():
                archive.writestr(name, data)
        for name, data in pickled_objects(content.spec).items():
            archive.writestr(name, data)
    write_bytes(path, zip_bytes.getbuffer())


def read_checkpoint(path: Path) -> Checkpoint:
    with reading(path), Archive(path) as archive:
        if HEADER not in archive.namelist():
            raise ForeignZipError(
                f"{path} was not saved by Canter, and is in no run folder of RL Zoo, so its env is unknown. "
                "To train on from it, give -i together with --algo and --env."
            )
        header = json.loads(archive.description(HEADER))
        check_version(path, header["format_version"], FORMAT_VERSION)
        spec = restore_members(RunSpec.model_validate(header["spec"]), archive)
        is_own = is_own_algo(spec.algo)
        members = {name: archive.nested(name).getvalue() for name in archive.namelist()} if is_own else {}
        return Checkpoint(
            path=path,
            spec=spec,
            step=int(header["step"]),
            spaces=RawSpaces(*(space_from_json(header[f"{role}_space"]) for role in RawSpaces._fields)),
            statistics=dict(np.load(archive.nested(STATISTICS), allow_pickle=False)),
            weights={} if is_own and "policy.pth" not in members else read_tensors(archive, "policy"),
            exploration_rate=float(header["exploration_rate"]),
            notes=dict(header["notes"]),
            longest_episode=int(header.get("longest_episode", 0)),
            members=members,
        )


def restore_members(spec: RunSpec, archive: Archive) -> RunSpec:
    """Have the spec's features read their members of a checkpoint's zip."""
    for feature in features_of(spec, Feature):
        spec = feature.restore(spec, archive)
    return spec


def read_tensors(archive: Archive, name: str) -> dict[str, Any]:
    return dict(torch.load(archive.nested(f"{name}.pth"), map_location="cpu", weights_only=True) or {})


def load_weights(policy: torch.nn.Module, checkpoint: Checkpoint, spec: RunSpec) -> None:
    try:
        policy.load_state_dict(checkpoint.weights)
    except RuntimeError as error:
        reason = " ".join(str(error).splitlines()[1].split())[:300]
        raise CanterError(
            f"the weights in {checkpoint.path} do not fit {spec.algo}'s {spec.policy} on {spec.env_id}: {reason}"
        ) from None
