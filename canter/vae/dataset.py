"""Reads folders of frames into memory at the size that the network works on, and holds some out."""

import collections
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from canter.common.errors import CanterError
from canter.common.images import ImageLayout, Shape, describe_shape
from canter.common.machine import usable_memory
from canter.runs.frames import read_frame
from canter.vae.network import Vae

SHAPE_SAMPLES = 101
# Frames are held out in blocks, since neighbours are nearly the same and would leak from training into validation.
HELD_OUT_BLOCK = 25
MAX_LISTED = 10


def usual_shape(paths: Sequence[Path]) -> Shape:
    """The commonest shape in a sample of the frames. It has colour if any frame of that size does."""
    shapes, problems = [], []
    for path in paths[:: max(len(paths) // SHAPE_SAMPLES, 1)]:
        try:
            shapes.append(read_frame(path).shape)
        except CanterError as error:
            problems.append(str(error))
    if not shapes:
        raise CanterError(list_problems(problems))
    size = collections.Counter(shape[:2] for shape in shapes).most_common(1)[0][0]
    return size[0], size[1], max(shape[2] for shape in shapes if shape[:2] == size)


def read_shrunken(path: Path, vae: Vae) -> Tensor:
    """Read a frame, cropped and scaled for the network: channels x height x width, from 0 to 1."""
    frame, shape = read_frame(path), vae.config.frame_shape
    if frame.shape[:2] != shape[:2] or frame.shape[2] > shape[2]:
        found = describe_shape((frame.shape[0], frame.shape[1], frame.shape[2]))
        raise CanterError(f"{path} is {found}, not {describe_shape(shape)}")
    unit = ImageLayout(shape, channels_first=False, white=255).to_unit(torch.from_numpy(frame)[None])
    return vae.shrink(unit)[0].expand(shape[2], -1, -1)


def read_frames(paths: Sequence[Path], vae: Vae, advance_to: Callable[[int], None]) -> tuple[Tensor, list[str]]:
    """Return the readable frames as uint8, and what is wrong with each of the others."""
    shape = len(paths), vae.config.frame_shape[2], *vae.config.size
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


def list_problems(problems: Sequence[str]) -> str:
    more = f"; and {len(problems) - MAX_LISTED:,} more" if len(problems) > MAX_LISTED else ""
    return f"{'; '.join(problems[:MAX_LISTED])}{more}."


def split(count: int, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices for training and for validation, which gets `share` of them. Training keeps one."""
    held = min(max(round(count * share), 1 if share > 0 else 0), count - 1)
    blocks = np.array_split(np.arange(count), math.ceil(count / HELD_OUT_BLOCK))
    order = np.concatenate([blocks[index] for index in rng.permutation(len(blocks))])
    return np.sort(order[held:]), np.sort(order[:held])
