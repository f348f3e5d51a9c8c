"""Loads the encoder that a path or a spec means. It may be a file of its own, or part of a run or a checkpoint."""

import functools
from pathlib import Path

from canter.common.errors import CanterError, SettingError
from canter.common.files import check_version, expand_home
from canter.common.images import Shape
from canter.common.reading import reading
from canter.config.spec import Encoder, RunSpec
from canter.runs.checkpoint import ForeignZipError, read_checkpoint
from canter.runs.folder import RunFolder
from canter.runs.hub.resolve import resolve_reference
from canter.vae.file_format import FORMAT_VERSION, from_bytes, header_of
from canter.vae.network import Vae, VaeConfig

cached_vae = functools.lru_cache(1)(from_bytes)  # so that the envs of a process share one network


def read_encoder(path: Path) -> Encoder:
    path = resolve_reference(path)
    if path.is_dir() or path.suffix.lower() == ".zip":
        try:
            encoder = read_checkpoint(RunFolder.open(path).checkpoint(None) if path.is_dir() else path).spec.encoder
        except ForeignZipError:  # such as RL Zoo's
            encoder = None
        if encoder is None:
            raise CanterError(f"{path} was trained without an encoder.")
        return Encoder.of(encoder.content)
    if not path.is_file():
        raise CanterError(f"there is no encoder at {path}. `canter vae train` makes one.")
    with reading(path):
        return checked_encoder(path, path.read_bytes())


def with_encoder(spec: RunSpec) -> RunSpec:
    """Read the file that `vae_path` names into `spec.encoder`, so that the run no longer depends on that file."""
    try:
        return spec.model_copy(update={"encoder": read_encoder(expand_home(spec.vae_path)) if spec.vae_path else None})
    except CanterError as error:
        raise SettingError("vae_path", str(error)) from None


def vae_of(spec: RunSpec, shape: Shape) -> Vae:
    """The spec's network. Random features copy any given encoder's config, or else get the default for `shape`."""
    given = cached_vae(spec.encoder.content) if spec.encoder else None
    if given and not (spec.random_features and given.config.training):
        return given
    return Vae.untrained(given.config if given else VaeConfig.for_frames(shape), spec.seeds.train).requires_grad_(False)


def checked_encoder(path: Path, content: bytes) -> Encoder:
    """Refuse a file that is not an encoder of a known version. Call it inside `reading(path)`."""
    check_version(path, header_of(content)["format_version"], FORMAT_VERSION)
    from_bytes(content)
    return Encoder.of(content)
