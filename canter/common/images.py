"""Finds the observations that are images, and converts them for networks and for display."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

SMALLEST_SIDE = 8
Shape = tuple[int, int, int]


class ImageLayout(NamedTuple):
    shape: Shape  # height, width, and 1 (grey) or 3 (RGB) channels
    channels_first: bool
    white: float  # the value of a white pixel

    def to_unit(self, batch: torch.Tensor) -> torch.Tensor:
        """Convert observations to batch x channels x height x width, with values from 0 to 1."""
        if batch.ndim == 3:
            batch = batch[:, None]
        elif not self.channels_first:
            batch = batch.permute(0, 3, 1, 2)
        return batch[:, : self.shape[2]].float() / self.white

    def to_frame(self, image: np.ndarray) -> np.ndarray:
        """Convert one observation to height x width x channels, as uint8."""
        frame = (np.moveaxis(image, 0, 2) if self.channels_first else np.atleast_3d(image))[..., : self.shape[2]]
        if frame.dtype == np.uint8 and self.white == 255:
            return frame.copy()
        return np.asarray((frame * (255 / self.white)).round().clip(0, 255), np.uint8)


def to_frames(unit: torch.Tensor) -> np.ndarray:
    return (255 * unit.clamp(0, 1)).round().byte().permute(0, 2, 3, 1).contiguous().numpy()


def layout_of(space: spaces.Space[Any]) -> ImageLayout | None:
    """Return None unless the space is a grey, RGB or RGBA image, with values from 0 to 1 or from 0 to 255."""
    if not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3):
        return None
    white = 255.0 if space.dtype == np.uint8 and space.high.max() > 1 else float(space.high.max())
    channels_first = len(space.shape) == 3 and space.shape[0] in (1, 3)
    height, width, channels = (*space.shape[1:], space.shape[0]) if channels_first else (*space.shape, 1)[:3]
    if space.low.min() != 0 or white not in (1, 255) or channels not in (1, 3, 4) or min(height, width) < SMALLEST_SIDE:
        return None
    return ImageLayout((height, width, min(channels, 3)), channels_first, white)


def images_in(space: spaces.Space[Any]) -> dict[str | None, ImageLayout]:
    """Return the layout of each image by its key in a Dict space, or under None if the whole space is one."""
    parts: dict[Any, Any] = dict(space.spaces) if isinstance(space, spaces.Dict) else {None: space}
    return {key: layout for key, part in parts.items() if (layout := layout_of(part))}


def describe_shape(shape: Shape) -> str:
    return f"{shape[1]}x{shape[0]} {'grey' if shape[2] == 1 else 'colour'}"
