"""Replaces each image in an observation by its code."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from canter.common.errors import SettingError
from canter.common.images import Shape, describe_shape, images_in, to_frames
from canter.common.threads import torch_threads
from canter.vae.network import Vae

# HER computes rewards from these, so they must stay as they are.
GOALS = ("achieved_goal", "desired_goal")
Parts = dict[Any, Tensor]  # batches, by their keys in a Dict. None stands for the whole observation


class Encoding(torch.nn.Module):
    """Encodes the images, and joins all parts into one vector. A Dict with goals or discrete parts stays a Dict."""

    def __init__(self, space: spaces.Space[Any], vae_for: Callable[[Shape], Vae]) -> None:
        super().__init__()
        self.images = {key: layout for key, layout in images_in(space).items() if key not in GOALS}
        if not self.images:
            raise SettingError("vae_path", f"an encoder needs images, and the env observes {space}.")
        self.vae = vae_for(next(iter(self.images.values())).shape)
        for key, layout in self.images.items():
            if layout.shape != self.vae.config.frame_shape:
                raise SettingError(
                    "vae_path",
                    f"the encoder takes {describe_shape(self.vae.config.frame_shape)} frames, and "
                    f"{'the env' if key is None else repr(key)} gives {describe_shape(layout.shape)} ones. "
                    "To collect frames behind a preset's wrappers, give `canter vae collect` that --algo.",
                )
        code = spaces.Box(-np.inf, np.inf, (self.vae.config.z_size,), np.float32)
        parts: dict[Any, Any] = dict(space.spaces) if isinstance(space, spaces.Dict) else {None: space}
        parts |= dict.fromkeys(self.images, code)
        self.keys = list(parts)
        self.space: spaces.Space[Any]
        if all(isinstance(part, spaces.Box) and key not in GOALS for key, part in parts.items()):
            low, high = (np.hstack([getattr(part, end).ravel() for part in parts.values()]) for end in ("low", "high"))
            self.space = spaces.Box(low.astype(np.float32), high.astype(np.float32))
        else:
            self.space = spaces.Dict(list(parts.items()))

    def forward(self, observations: Tensor | Parts) -> Tensor | Parts:
        parts: Parts = observations if isinstance(observations, dict) else {None: observations}
        parts = parts | {key: self.vae.encode(layout.to_unit(parts[key])) for key, layout in self.images.items()}
        if isinstance(self.space, spaces.Dict):
            return parts
        return torch.cat([parts[key].reshape(parts[key].shape[0], -1).float() for key in self.keys], 1)


class EncodeObservation(gym.ObservationWrapper[Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], vae_for: Callable[[Shape], Vae]) -> None:
        super().__init__(env)
        self.encoding = Encoding(env.observation_space, vae_for)
        self.observation_space = self.encoding.space
        self.reconstruction_size = self.encoding.vae.config.cropped_size  # the part of a frame that is encoded

    def observation(self, observation: Any) -> Any:
        parts = observation if isinstance(observation, dict) else {None: observation}
        # One thread is fastest for one frame, and gives the same bits in every process.
        with torch_threads(1), torch.inference_mode():
            encoded = self.encoding({key: torch.from_numpy(np.array(parts[key]))[None] for key in self.encoding.keys})
        if isinstance(encoded, dict):
            return {key: part[0].numpy() for key, part in encoded.items()}
        return encoded[0].numpy()

    @torch.inference_mode()
    def reconstruct_frame(self, frame: np.ndarray) -> np.ndarray:
        """Encode a frame of height x width x channels and decode it again, to show what the code keeps of it."""
        vae = self.encoding.vae
        return to_frames(vae.decoder(vae.encode(torch.from_numpy(frame).permute(2, 0, 1)[None] / 255)))[0]
