"""Corrupts images for `--denoise`, so that an encoder learns to ignore shade, blur and occlusion."""

import torch
from torch import Tensor
from torch.nn import functional


def augment(images: Tensor, rng: torch.Generator) -> tuple[Tensor, Tensor]:
    """Return the corrupted inputs, and the clean images to reconstruct. Half of the pairs are mirrored."""

    def sometimes(chance: float, changed: Tensor, unchanged: Tensor) -> Tensor:
        return torch.where(_uniform(images, 0, 1, rng) < chance, changed, unchanged)

    corrupted = clean = sometimes(0.5, images.flip(3), images)
    for chance, corrupt in ((0.3, _shade), (0.5, _blur), (0.4, _change_light), (0.3, _cut_out)):
        corrupted = sometimes(chance, corrupt(corrupted, rng), corrupted)
    return corrupted.clamp(0, 1), clean


def _shade(images: Tensor, rng: torch.Generator) -> Tensor:
    """Darken one side of a random line."""
    (y, x), angle = _grid(images), _uniform(images, 0, 2 * torch.pi, rng)
    is_shaded = x * angle.cos() + y * angle.sin() > _uniform(images, -0.2, 0.3, rng)
    return images * torch.where(is_shaded, _uniform(images, 0.4, 0.8, rng), 1)


def _blur(images: Tensor, rng: torch.Generator) -> Tensor:
    """Blur by a separate amount along each axis, which imitates both bad focus and motion."""
    padded = functional.pad(images, (1, 1, 1, 1), "replicate")
    rows = padded[..., 1:-1, :].lerp((padded[..., :-2, :] + padded[..., 2:, :]) / 2, _uniform(images, 0, 2 / 3, rng))
    return rows[..., 1:-1].lerp((rows[..., :-2] + rows[..., 2:]) / 2, _uniform(images, 0, 2 / 3, rng))


def _change_light(images: Tensor, rng: torch.Generator) -> Tensor:
    return images * _uniform(images, 0.7, 1.3, rng) + _uniform(images, -0.1, 0.1, rng)


def _cut_out(images: Tensor, rng: torch.Generator) -> Tensor:
    y, x = _grid(images)
    for _ in range(3):
        rows, columns = ((axis - _uniform(images, -0.5, 0.5, rng)).abs() < 0.1 for axis in (y, x))
        images = torch.where(rows & columns, _uniform(images, 0, 1, rng), images)
    return images


def _uniform(images: Tensor, low: float, high: float, rng: torch.Generator) -> Tensor:
    """Draw one number for each image."""
    return low + (high - low) * torch.rand(len(images), 1, 1, 1, generator=rng)


def _grid(images: Tensor) -> tuple[Tensor, Tensor]:
    return torch.linspace(-0.5, 0.5, images.shape[2])[:, None], torch.linspace(-0.5, 0.5, images.shape[3])
