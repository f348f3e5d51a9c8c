"""A convolutional VAE. It works on a cropped and shrunken copy of each frame, which is what makes it quick."""

import itertools
import math
from typing import Annotated, Literal, Self

import numpy as np
import pydantic
import torch
from pydantic import Field
from torch import Tensor, nn

from canter.common.images import SMALLEST_SIDE, Shape
from canter.config.types import Arguments, Frozen

CHANNELS = (16, 32, 64, 128)
STRIDE = 2 ** len(CHANNELS)
DEFAULT_Z_SIZE, DEFAULT_SIZE = 32, 64
Side = Annotated[int, Field(ge=SMALLEST_SIDE, le=8192)]
WorkingSide = Annotated[int, Field(gt=0, le=1024, multiple_of=STRIDE)]
Margin = Annotated[int, Field(ge=0)]
Crop = tuple[Margin, Margin, Margin, Margin]  # pixels taken off the top, bottom, left and right


class VaeConfig(Frozen):
    frame_shape: tuple[Side, Side, Literal[1, 3]]
    crop: Crop
    size: tuple[WorkingSide, WorkingSide]  # the height and width that the crop is scaled to
    z_size: Annotated[int, Field(gt=0, le=4096)]
    training: Arguments | None = None  # how it was trained, if it was

    @classmethod
    def for_frames(
        cls, shape: Shape, crop: Crop = (0, 0, 0, 0), z_size: int = DEFAULT_Z_SIZE, longer_side: int = DEFAULT_SIZE
    ) -> Self:
        kept = shape[0] - sum(crop[:2]), shape[1] - sum(crop[2:])
        scale = min(longer_side / max(*kept, 1), 1)
        size = [max(round(side * scale / STRIDE), 1) * STRIDE for side in kept]
        return cls.model_validate({"frame_shape": shape, "crop": crop, "size": size, "z_size": z_size})

    @property
    def cropped_size(self) -> tuple[int, int]:
        return self.frame_shape[0] - sum(self.crop[:2]), self.frame_shape[1] - sum(self.crop[2:])

    @pydantic.model_validator(mode="after")
    def _leaves_an_image(self) -> Self:
        if min(self.cropped_size) < SMALLEST_SIDE:
            height, width, _ = self.frame_shape
            raise ValueError(f"the crop leaves under {SMALLEST_SIDE} pixels of a {width}x{height} frame")
        return self


class Vae(nn.Module):
    """The network. Its images are batch x channels x height x width, from 0 to 1."""

    typical_code: Tensor
    latent_std: Tensor

    def __init__(self, config: VaeConfig) -> None:
        super().__init__()
        self.config = config
        height, width, colours = config.frame_shape
        top, bottom, left, right = config.crop
        # As two matrix products, shrinking gives the same numbers in training, in an env and in ONNX.
        self._rows = _averages(height, top, bottom, config.size[0])
        self._columns = _averages(width, left, right, config.size[1]).T.contiguous()
        grid = CHANNELS[-1], config.size[0] // STRIDE, config.size[1] // STRIDE
        down, up = list[nn.Module](), list[nn.Module]()
        for narrow, wide in itertools.pairwise((colours, *CHANNELS)):
            down += [nn.Conv2d(narrow, wide, 4, 2, 1), nn.ReLU()]
            up[:0] = [nn.ReLU(), nn.ConvTranspose2d(wide, narrow, 4, 2, 1)]
        self.encoder = nn.Sequential(*down, nn.Flatten())
        features = math.prod(grid)
        self.mean, self.log_variance = nn.Linear(features, config.z_size), nn.Linear(features, config.z_size)
        self.decoder = nn.Sequential(nn.Linear(config.z_size, features), nn.Unflatten(1, grid), *up, nn.Sigmoid())
        # The typical code is the training code nearest to their mean, since the mean itself decodes to no real scene.
        self.register_buffer("typical_code", torch.zeros(config.z_size))
        self.register_buffer("latent_std", torch.ones(config.z_size))

    @classmethod
    def untrained(cls, config: VaeConfig, seed: int) -> "Vae":
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            vae = cls(config.model_copy(update={"training": None}))
            for layer in (*list(vae.encoder)[:-1:2], vae.mean):
                # With torch's default the signal fades at each layer, and random features would all be alike.
                nn.init.kaiming_normal_(layer.get_parameter("weight"))
        return vae

    def shrink(self, images: Tensor) -> Tensor:
        return self._rows @ images @ self._columns

    def posterior(self, shrunken: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and the log variance of the code's distribution."""
        features = self.encoder(2 * shrunken - 1)
        return self.mean(features), self.log_variance(features)

    def encode(self, images: Tensor) -> Tensor:
        code: Tensor = self.mean(self.encoder(2 * self.shrink(images) - 1))
        return code


def _averages(length: int, before: int, after: int, count: int) -> Tensor:
    """Row i averages the pixels that the i-th of `count` equal parts of the kept range covers."""
    edges, pixels = np.linspace(before, length - after, count + 1)[:, None], np.arange(length)
    overlaps = (np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels)).clip(0)
    return torch.from_numpy((overlaps / overlaps.sum(axis=1, keepdims=True)).astype(np.float32))
