"""A small CNN for stacks of small grey frames, which `-conf atari-quick` uses."""

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from canter.common.errors import SettingError

KERNEL, STRIDE = 4, 2
# These bring a ball of less than one pixel, and a frame's contrast, to about unit size.
CHANGE_GAIN, FRAME_GAIN = 8.0, 4.0


class MotionCNN(BaseFeaturesExtractor):
    """It sees the newest frame, and the changes between frames, in which a small moving object stands out.

    :param observation_space: Stacked grey frames, with the oldest first.
    :param features_dim: The width of the linear layer.
    :param channels: The channels of each convolution. Each halves the image.
    """

    def __init__(
        self, observation_space: spaces.Box, features_dim: int = 128, channels: tuple[int, ...] = (16, 32)
    ) -> None:
        super().__init__(observation_space, features_dim)
        shape = observation_space.shape or ()
        if len(shape) != 3 or min(shape[1:]) < 3 * STRIDE ** len(channels) - 2:
            raise SettingError("policy_kwargs", f"MotionCNN needs a stack of larger frames than {observation_space}.")
        depth, *sides = shape
        self.cnn = nn.Sequential()
        for count in channels:
            self.cnn.extend([nn.Conv2d(depth, count, KERNEL, STRIDE), nn.ReLU(inplace=True)])
            depth, sides = count, [(side - KERNEL) // STRIDE + 1 for side in sides]
        linear = nn.Linear(depth * sides[0] * sides[1], features_dim)
        self.head = nn.Sequential(nn.Flatten(), linear, nn.LayerNorm(features_dim), nn.ReLU())

    def forward(self, frames: Tensor) -> Tensor:
        newest = frames[:, -1:]
        changes, centred = frames[:, 1:] - frames[:, :-1], newest - newest.mean((1, 2, 3), keepdim=True)
        features: Tensor = self.head(self.cnn(torch.cat([CHANGE_GAIN * changes, FRAME_GAIN * centred], dim=1)))
        return features
