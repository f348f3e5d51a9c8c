"""Reads folders of frames into memory at the size that the network works on, and holds some out."""

import collections
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from canter.common.errors import CanterError
from canter.common.images import Layout, Shape, describe_shape
from canter.common.machine import usable_memory
from canter.runs.frames import read_frame
from canter.vae.network import Vae

LOOKED_AT_FOR_SHAPE = 101
# Neighbouring frames are nearly the same, so a validation frame would otherwise have twins in training.
HELD_OUT_IN_RUNS_OF = 25
MOST_NAMED = 10


def usual_shape(paths: Sequence[Path]) -> Shape:
    """The commonest size among some frames. It is colour if any of those is."""
    shapes, problems = [], []
    for path in paths[:: max(len(paths) // LOOKED_AT_FOR_SHAPE, 1)]:
        try:
            shapes.append(read_frame(path).shape)
        except CanterError as error:
            problems.append(str(error))
    if not shapes:
        raise CanterError(name_problems(problems))
    size = collections.Counter(shape[:2] for shape in shapes).most_common(1)[0][0]
    return size[0], size[1], max(shape[2] for shape in shapes if shape[:2] == size)


def read_shrunken(path: Path, vae: Vae) -> Tensor:
    """Channels x height x width, from 0 to 1."""
    frame, shape = read_frame(path), vae.design.frame_shape
    if frame.shape[:2] != shape[:2] or frame.shape[2] > shape[2]:
        found = describe_shape((frame.shape[0], frame.shape[1], frame.shape[2]))
        raise CanterError(f"{path} is {found}, not {describe_shape(shape)}")
    unit = Layout(shape, channels_first=False, white=255).to_unit(torch.from_numpy(frame)[None])
    return vae.shrink(unit)[0].expand(shape[2], -1, -1)


def read_frames(paths: Sequence[Path], vae: Vae, advance_to: Callable[[int], None]) -> tuple[Tensor, list[str]]:
    """The good frames as bytes, and what is wrong with each of the others."""
    shape = len(paths), vae.design.frame_shape[2], *vae.design.size
    if np.prod(shape) > usable_memory() / 2:
        raise CanterError(f"{len(paths):,} frames need {np.prod(shape) / 1e9:,.1f} GB. Lower --n-samples or --size.")
    frames, problems = torch.empty(shape, dtype=torch.uint8), list[str]()
    for index, path in enumerate(paths):
        try:
            frames[index - len(problems)] = (255 * read_shrunken(path, vae)).round()
        except CanterError as error:
            problems.append(str(error))
        advance_to(index + 1)
    return frames[: len(paths) - len(problems)], problems


def name_problems(problems: Sequence[str]) -> str:
    more = [f"and {len(problems) - MOST_NAMED:,} more"] * (len(problems) > MOST_NAMED)
    return "; ".join([*problems[:MOST_NAMED], *more]) + "."


def split(count: int, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The indices for training and for validation. Training keeps at least one."""
    held = min(max(round(count * share), share > 0), count - 1)
    runs = np.array_split(np.arange(count), -(-count // HELD_OUT_IN_RUNS_OF))
    order = np.concatenate([runs[index] for index in rng.permutation(len(runs))])
    return np.sort(order[held:]), np.sort(order[:held])
