"""`canter vae train`: reads folders of frames, trains a VAE, and writes its file and a sheet of reconstructions."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydantic
import torch

from canter.algos.auto.choice import check_device
from canter.common.errors import CanterError, describe_validation_error
from canter.common.files import prepare_output, write_bytes
from canter.common.images import describe_shape
from canter.common.progress import ProgressDisplay
from canter.common.threads import spinning_only_on_free_cores, torch_threads
from canter.runs.frames import find_frames
from canter.training.signals import StopLearning, stop_requests
from canter.vae import dataset, previews
from canter.vae.file_format import to_bytes
from canter.vae.network import Crop, Vae, VaeConfig
from canter.vae.training import Epoch, TrainingConfig, fit, store_code_statistics


class FrameSource(NamedTuple):
    folders: Sequence[Path]
    n_samples: int | None
    validation_split: float
    skip_bad_frames: bool


class Sizes(NamedTuple):
    crop: Crop
    z_size: int
    longer_side: int


def image_path(encoder: Path) -> Path:
    return encoder.with_name(f"{encoder.stem}_reconstructions.png")


def train_encoder(
    source: FrameSource, sizes: Sizes, config: TrainingConfig, output: Path, device: str, threads: int, is_silent: bool
) -> tuple[Epoch | None, int | None]:
    """Write the best epoch, even if a signal stops training. Return that epoch, if one finished, and the signal."""
    device = check_device(device)
    with torch_threads(1):
        vae, training, validation = _read(source, sizes, config.seed, image_path(output), is_silent)
    prepare_output(output)
    height, width = vae.config.size
    if not is_silent:
        kind = f"{describe_shape(vae.config.frame_shape)}, scaled to {width}x{height}"
        print(f"Training on {len(training):,} frames of {kind}, with {len(validation):,} held out.", flush=True)
    best: Epoch | None = None
    progress = ProgressDisplay(config.n_epochs * len(training), silent=is_silent, unit="frames")
    with torch_threads(threads), spinning_only_on_free_cores(threads), stop_requests() as stop:
        with contextlib.suppress(StopLearning), progress, stop.armed():
            vae.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            for epoch in fit(vae, training, validation, config, progress.advance_to):
                best = epoch if best is None or epoch.loss < best.loss else best
                held_out = "" if epoch.validation_loss is None else f", held out {epoch.validation_loss:,.1f}"
                progress.set_note(f"epoch {epoch.number}: loss {epoch.training_loss:,.1f}{held_out}")
        if best:
            results = {"frames": len(training), "epoch": best.number, "pixel_error": best.pixel_error}
            best.vae.config = vae.config.model_copy(update={"training": dataclasses.asdict(config) | results})
            store_code_statistics(best.vae, training)
            write_bytes(output, to_bytes(best.vae))
            sheet = previews.reconstructions(best.vae, validation if len(validation) else training)
            previews.save_image(sheet, image_path(output))
    return best, stop.signal


def _read(
    source: FrameSource, sizes: Sizes, seed: int, own_image: Path, is_silent: bool
) -> tuple[Vae, torch.Tensor, torch.Tensor]:
    """Return an untrained VAE that fits the frames, the training frames and the validation frames."""
    rng = np.random.default_rng(seed)
    found = {path.resolve(): path for folder in source.folders for path in find_frames(folder)}
    paths = [path for real, path in found.items() if real != own_image.resolve()]
    paths = [paths[index] for index in np.sort(rng.permutation(len(paths))[: source.n_samples])]
    try:
        vae = Vae.untrained(VaeConfig.for_frames(dataset.usual_shape(paths), *sizes), seed)
    except pydantic.ValidationError as error:
        raise CanterError(describe_validation_error(error)) from None
    with ProgressDisplay(len(paths), silent=is_silent, unit="files") as progress:
        frames, problems = dataset.read_frames(paths, vae, progress.advance_to)
    if problems and not source.skip_bad_frames:
        raise CanterError(f"{dataset.list_problems(problems)} Move such files away, or add --skip-bad-frames.")
    for problem in problems:
        print(f"Skipped: {problem}.")
    training, validation = dataset.split(len(frames), source.validation_split, rng)
    return vae, frames[training], frames[validation]
