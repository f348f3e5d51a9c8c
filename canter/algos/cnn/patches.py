"""Convolutions that compute each distinct patch of a batch once.

Rendered frames repeat themselves: a batch of Atari frames has the same background, walls and digits many times over.
So a feature map is kept as a table of distinct pixels, with an index into it for each position. A convolution is then a
matrix product over the distinct windows of that index, and autograd adds up the gradients of the repeats.
"""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn
from torch.nn import functional

BLOCK = 4  # the side of the squares of bytes that are compared. The first kernel and stride must be multiples of it.
MIN_BATCH = 16  # fewer images do not repay the search
MAX_DISTINCT_SHARE = 0.7  # of a layer's windows. Beyond it, a plain convolution is faster.


def convolve_bytes(layers: Sequence[nn.Conv2d], images: Tensor) -> Tensor:
    """Compute `images / 255` through the layers, with a ReLU after each. The result has its channels last in memory.

    :param layers: Convolutions without padding, dilation or groups.
    :param images: A batch of uint8 images on the CPU, as batch x channels x height x width.
    """
    weights = [layers[0].weight / 255, *(layer.weight for layer in layers[1:])]
    features, done = _shared_layers(layers, weights, images)
    for layer, weight in zip(layers[done:], weights[done:], strict=True):
        features = functional.conv2d(features, weight, layer.bias, layer.stride).relu_()
    return features


def _shared_layers(layers: Sequence[nn.Conv2d], weights: Sequence[Tensor], images: Tensor) -> tuple[Tensor, int]:
    """Compute the first layers, for as long as enough windows repeat. Returns their output, and how many they were."""
    done = 0
    if len(images) >= MIN_BATCH and not any(size % BLOCK for size in (*layers[0].kernel_size, *layers[0].stride)):
        table, index = _distinct_blocks(images)
        for layer, weight in zip(layers, weights, strict=True):
            side = 1 if done else BLOCK  # in pixels, of what one row of the table holds
            height, width, down, across = (size // side for size in (*layer.kernel_size, *layer.stride))
            places = _windows(index.shape[1:], (height, width), (down, across))
            windows = index.reshape(len(index), -1).take(places, axis=1)
            distinct, numbers = distinct_rows(windows.reshape(-1, height * width))
            if len(distinct) > MAX_DISTINCT_SHARE * len(numbers):
                break
            patches = _look_up(table, distinct).flatten(1).float()
            matrix = weight.reshape(len(weight), -1, height, side, width, side).permute(0, 2, 4, 1, 3, 5).flatten(1)
            table = functional.linear(patches, matrix, layer.bias).relu_()
            index, done = numbers.reshape(windows.shape[:3]), done + 1
    if done:
        return _look_up(table, index).permute(0, 3, 1, 2), done
    return images.contiguous(memory_format=torch.channels_last).float(), 0


@functools.cache
def _windows(shape: tuple[int, int], kernel: tuple[int, int], stride: tuple[int, int]) -> np.ndarray:
    """Return the flat places in a map that each window of a convolution covers."""
    places = np.arange(shape[0] * shape[1]).reshape(shape)
    return sliding_window_view(places, kernel)[:: stride[0], :: stride[1]].copy()


def _distinct_blocks(images: Tensor) -> tuple[Tensor, np.ndarray]:
    """Cut the images into squares. Returns the distinct ones, and each square's number among them."""
    batch, channels, rows, columns = *images.shape[:2], images.shape[2] // BLOCK, images.shape[3] // BLOCK
    # A square's line is one word. torch takes any stride for contiguous on an axis of length 1, but not in this view.
    lines = images[..., : rows * BLOCK, : columns * BLOCK].contiguous().view(-1).view(torch.int32)
    strips = lines.view(batch, channels, rows, BLOCK * columns).transpose(1, 2).reshape(-1, channels * BLOCK, columns)
    blocks = strips.transpose(1, 2).contiguous()  # two simple copies are faster than one of five axes
    distinct, numbers = distinct_rows(blocks.numpy().reshape(-1, channels * BLOCK).view(np.int64))
    return torch.from_numpy(distinct.view(np.uint8)), numbers.reshape(batch, rows, columns)


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `distinct` and `numbers`, such that `distinct[numbers]` equals `rows`, a matrix of int64.

    Each row is compared with another that has the same hash, and is kept if they differ. A collision therefore costs a
    repeated row, and never gives a wrong one.
    """
    own = np.arange(len(rows))
    twins = _twins(rows.view(np.uint64) @ _multipliers(rows.shape[1]))
    collided = np.flatnonzero(rows.take(twins, axis=0) != rows) // rows.shape[1]
    twins[collided] = collided
    kept = np.flatnonzero(twins == own)
    own[kept] = np.arange(len(kept))
    return rows.take(kept, axis=0), own.take(twins)


def _twins(hashes: np.ndarray) -> np.ndarray:
    """Return for each hash the place of one equal hash. Sorting them all is slow, so most go through a hash table."""
    bits = len(hashes).bit_length() + 1
    slots, holders = (hashes >> np.uint64(64 - bits)).view(np.int64), np.empty(2**bits, np.int64)
    holders[slots] = np.arange(len(hashes))
    twins = holders.take(slots)
    crowded_out = np.flatnonzero(hashes.take(twins) != hashes)
    left = hashes.take(crowded_out)
    order = left.argsort(kind="stable")
    twins[crowded_out] = crowded_out.take(order.take(left.take(order).searchsorted(left)))
    return twins


@functools.cache
def _multipliers(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def _look_up(table: Tensor, index: np.ndarray) -> Tensor:
    return table.index_select(0, torch.from_numpy(index.ravel())).view(*index.shape, -1)
