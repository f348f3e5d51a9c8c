"""Policies for a state and images together, after Cheng, Agarwal and Fragkiadaki (2018)."""

import functools
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

FUSED, STATE_ONLY, FACTORED = NAMES = "FusedPolicy", "StateOnlyPolicy", "FactoredPolicy"
SHORTEST_SIDE, LONGEST_SIDE_OF_FEATURES = 16, 5
MAX_CHANNELS = 4  # of a float array that is taken for an image by default
FIRST_FILTERS, MAX_FILTERS = 8, 64  # twice as many at first would double the time on a CPU


def is_image_like(space: spaces.Space[Any]) -> bool:
    """Tell whether a space holds a colour or depth image, with its channels first, last or absent."""
    return isinstance(space, spaces.Box) and len(space.shape) in (2, 3) and sorted(space.shape)[-2] >= SHORTEST_SIDE


def is_depth_image(space: spaces.Space[Any], is_stacked: bool = False) -> bool:
    """Tell whether a space that SB3 does not take for an image is one, and not a table or a history of vectors.

    :param space: Floats or 16-bit integers count, if every entry has the same bounds.
    :param is_stacked: Whether it may be a stack of frames, which can have any proportions.
    """
    if not (isinstance(space, spaces.Box) and is_image_like(space)):
        return False
    is_uniform = (space.low == space.low.flat[0]).all() and (space.high == space.high.flat[0]).all()
    if not is_uniform or not (np.issubdtype(space.dtype, np.floating) or space.dtype == np.uint16):
        return False
    *channels, short, long = sorted(space.shape)
    if channels:
        has_channel_axis = channels[0] in (space.shape[0], space.shape[2]) and channels[0] <= MAX_CHANNELS
        return is_stacked or (has_channel_axis and long <= 4 * short)
    # Without a channel axis there is less to go by, so it must be larger, nearly square, and never negative.
    return bool(short >= 2 * SHORTEST_SIDE and space.low.flat[0] >= 0 and (is_stacked or long <= 2 * short))


class ImageEncoder(nn.Module):
    """Convolutions halve the image until it is small. Averaging it then would lose where things are."""

    def __init__(self, space: spaces.Box, features: int, frames: int = 1) -> None:
        super().__init__()
        self._shape = space.shape if len(space.shape) == 3 else (1, *space.shape)
        frames = 1 if is_image_space(space) else frames  # SB3 stacks any other array along its last axis
        self._has_channels_last = self._shape[2] // frames < self._shape[0]
        self._side_by_side = 1 if self._has_channels_last else frames
        channels, *sides = np.roll(self._shape, int(self._has_channels_last)).tolist()
        channels, sides[1] = channels * self._side_by_side, sides[1] // self._side_by_side
        low, high = (0, 1) if is_image_space(space) else (float(space.low.min()), float(space.high.max()))
        is_bounded = 0 < high - low < 1e30
        self._middle, self._width = (low + high) / 2 if is_bounded else 0.0, high - low if is_bounded else 1.0
        layers: list[nn.Module] = []
        while max(sides) > LONGEST_SIDE_OF_FEATURES and min(sides) > 1:
            filters = min(2 * channels, MAX_FILTERS) if layers else FIRST_FILTERS
            layers += [nn.Conv2d(channels, filters, 4, 2, 1), nn.ReLU()]
            channels, sides = filters, [side // 2 for side in sides]
        linear = nn.Linear(channels * sides[0] * sides[1], features)
        self.layers = nn.Sequential(*layers, nn.Flatten(), linear, nn.LayerNorm(features), nn.Tanh())

    def forward(self, images: Tensor) -> Tensor:
        images = (images.reshape(-1, *self._shape) - self._middle) / self._width
        if self._side_by_side > 1:
            images = torch.cat(images.chunk(self._side_by_side, 3), 1)
        features: Tensor = self.layers(images.permute(0, 3, 1, 2) if self._has_channels_last else images)
        return features


class StateAndImages(BaseFeaturesExtractor):
    """The state's numbers as they are, and then the features of each image."""

    def __init__(
        self, observation_space: spaces.Dict, picture_features: int = 64, sees: bool = True, frames: int = 1
    ) -> None:
        images = {key: part for key, part in observation_space.items() if is_image_like(part) and sees}
        state = [key for key, part in observation_space.items() if not is_image_like(part)]
        state_size = sum(get_flattened_obs_dim(observation_space[key]) for key in state)
        super().__init__(observation_space, state_size + picture_features * len(images))
        self._state, self._images, self.state_size = state, list(images), state_size
        self.encoders = nn.ModuleList(ImageEncoder(images[key], picture_features, frames) for key in self._images)  # type: ignore[arg-type]

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        state = [observations[key].reshape(observations[key].shape[0], -1) for key in self._state]
        seen = [encoder(observations[key]) for key, encoder in zip(self._images, self.encoders, strict=True)]
        return torch.cat([*state, *seen], 1)


class ImageExtractor(BaseFeaturesExtractor):
    """Reads images of any dtype and channel order, alone or in a Dict. Other observations are flattened.

    :param frames: The run's `frame_stack`. The frames become channels, along whichever axis SB3 has stacked them.
    """

    def __init__(self, observation_space: spaces.Space[Any], picture_features: int = 128, frames: int = 1) -> None:
        is_dict = isinstance(observation_space, spaces.Dict)
        parts = observation_space if is_dict else spaces.Dict(image=observation_space)
        inner = StateAndImages(parts, picture_features, frames=frames)  # type: ignore[arg-type]
        super().__init__(observation_space, int(inner.features_dim))  # torch's LSTM refuses a NumPy number
        self.parts, self._is_dict = inner, is_dict

    def forward(self, observations: Any) -> Tensor:
        features: Tensor = self.parts(observations if self._is_dict else {"image": observations})
        return features


IMAGE_EXTRACTOR = f"{__name__}.{ImageExtractor.__name__}"


class _BlindAndSeeing(nn.Sequential):
    """Runs its layers on the features without the images', and with them. The results are stacked."""

    state_size: int

    def forward(self, features: Tensor) -> Tensor:
        blind = nn.functional.pad(features[:, : self.state_size], (0, features.shape[1] - self.state_size))
        both: Tensor = super().forward(torch.stack([blind, features]))
        return both


class _CameraFromSeeing(nn.Module):
    def __init__(self, camera_actions: int) -> None:
        super().__init__()
        self._first = -camera_actions

    def forward(self, both: Tensor) -> Tensor:
        return torch.cat([both[0, :, : self._first], both[1, :, self._first :]], 1)

    def extra_repr(self) -> str:
        return f"camera_actions={-self._first}"


class _Fused:
    sees = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["features_extractor_kwargs"] = (kwargs.get("features_extractor_kwargs") or {}) | {"sees": self.sees}
        super().__init__(*args, **kwargs, features_extractor_class=StateAndImages)  # type: ignore[call-arg]


class _StateOnly(_Fused):
    sees = False


class _Factored(_Fused):
    """The actor's layers run twice. The last `camera_actions` entries are taken from the pass that sees."""

    def __init__(self, *args: Any, camera_actions: int, **kwargs: Any) -> None:
        self._camera_actions = camera_actions
        super().__init__(*args, **kwargs)

    def make_actor(self, *args: Any, **kwargs: Any) -> Any:
        """Build the actor of DDPG, TD3, SAC or TQC."""
        actor = super().make_actor(*args, **kwargs)  # type: ignore[misc]
        if hasattr(actor, "latent_pi"):
            actor.latent_pi = _twice(actor.latent_pi, actor.features_extractor)
            actor.mu, actor.log_std = self._picking(actor.mu), self._picking(actor.log_std)
        else:
            actor.mu = _twice(self._picking(*actor.mu), actor.features_extractor)
        return actor

    def _build(self: Any, *args: Any) -> None:
        super()._build(*args)  # type: ignore[misc]
        if hasattr(self, "mlp_extractor"):  # of PPO and A2C
            self.mlp_extractor.policy_net = _twice(self.mlp_extractor.policy_net, self.pi_features_extractor)
            self.action_net = self._picking(self.action_net)

    def _picking(self, *layers: nn.Module) -> nn.Sequential:
        return nn.Sequential(*layers, _CameraFromSeeing(self._camera_actions))


def _twice(layers: nn.Sequential, extractor: StateAndImages) -> nn.Sequential:
    network = _BlindAndSeeing(*layers)
    network.state_size = extractor.state_size
    return network


@functools.cache
def vision_policies(stock: type[BasePolicy]) -> dict[str, type[BasePolicy]]:
    """Derive the three policies from an algorithm's MultiInputPolicy."""
    members = {"hands_arguments_to": stock, "__module__": __name__}
    mixins = zip(NAMES, (_Fused, _StateOnly, _Factored), strict=True)
    return {name: type(name, (mixin, stock), members) for name, mixin in mixins}
