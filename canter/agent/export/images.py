"""The image operations of Gymnasium's and SB3's wrappers, with their rounding, so that every pixel is the same."""

import numpy as np
import torch
from torch import Tensor

from canter.common.errors import CanterError


def gymnasium_gray(images: Tensor) -> Tensor:
    """Convert in float64 as Gymnasium does. It rounds down, so float32 would change some pixels."""
    weights = torch.tensor([0.2125, 0.7154, 0.0721], dtype=torch.float64)
    red, green, blue = (images.double() * weights).unbind(-1)
    return (red + green + blue).to(torch.uint8)


def opencv_gray(images: Tensor) -> Tensor:
    red, green, blue = images.float().unbind(-1)
    return ((9798 * red + 19235 * green + 3735 * blue + 2**14) / 2**15).to(torch.uint8)


def shrink(images: Tensor, height: int, width: int) -> Tensor:
    """Resize as OpenCV's INTER_AREA does. The images are a batch, with any channels last."""
    _, old_height, old_width, *channels = images.shape
    if height > old_height or width > old_width:
        raise CanterError("an ONNX graph can shrink images as OpenCV does, but not enlarge them.")
    if old_height % height or old_width % width:
        return _shrink_axis(_shrink_axis(images.float(), 2, width), 1, height).round().to(torch.uint8)
    down, across = old_height // height, old_width // width
    sums = images.float().reshape(-1, height, down, width, across, *channels).sum((2, 4))
    if down == across == 2 and channels in ([], [1], [3], [4]):  # OpenCV's quickest path rounds halves up
        return ((sums + 2) / 4).to(torch.uint8)
    return (sums * float(np.float32(1 / (down * across)))).round().to(torch.uint8)


def _shrink_axis(images: Tensor, axis: int, size: int) -> Tensor:
    """Weigh the old pixels by how much of each a new pixel covers, and add them in OpenCV's order."""
    scale = images.shape[axis] / size
    starts = np.arange(size) * scale
    terms = []
    for offset in range(int(np.ceil(scale)) + 1):
        old = np.floor(starts).astype(np.int64) + offset
        covered = np.minimum(old + 1, starts + scale) - np.maximum(old, starts)
        weights = np.where(covered > 1e-3, covered / scale, 0).astype(np.float32)
        pixels = images.index_select(axis, torch.tensor(old.clip(max=images.shape[axis] - 1)))
        terms.append(pixels * torch.tensor(weights.reshape(-1, *[1] * (images.dim() - axis - 1))))
    return sum(terms[1:], terms[0])
