"""The part of an exported graph that leads from an encoder's input to the agent's raw observation."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.env_util import unwrap_wrapper
from torch import Tensor

from canter.config.classes import find_class
from canter.config.spec import RunSpec
from canter.encoders.wrapper import EncodeObservation
from canter.errors import CanterError
from canter.pipeline.encoding import add_encoder, around_encoder
from canter.pipeline.preprocessor import Relay
from canter.pipeline.vector import RawSpaces
from canter.runs.spaces import space_from_json
from canter.wrappers import HistoryWrapper

HISTORY = "history"


class EncoderGraph(torch.nn.Module):
    """The encoder, and a HistoryWrapper after it, which nobody could apply from outside."""

    def __init__(self, spec: RunSpec, action_space: gym.Space[Any]) -> None:
        super().__init__()
        assert spec.encoder is not None
        after = around_encoder(spec)[1]
        for index, call in enumerate(after):
            if index or find_class("env_wrapper", call.path, gym.Wrapper) is not HistoryWrapper:
                raise CanterError(f"{call.path} comes after the encoder, and cannot be put into an ONNX graph.")
        self.input_space = space_from_json(spec.encoder.input_space)  # type: ignore[arg-type]
        # The wrappers themselves, to check the graph against.
        self.relay = Relay(RawSpaces(self.input_space, action_space))
        self.wrapped: Any = add_encoder(spec, self.relay)
        encoder: Any = unwrap_wrapper(self.wrapped, EncodeObservation)
        self.encoding = encoder.encoding
        self.state = (
            {HISTORY: np.zeros((1, gym.spaces.flatdim(self.wrapped.observation_space)), np.float32)} if after else {}
        )

    def observe(self, parts: dict[Any, Tensor], state: dict[str, Tensor]) -> dict[Any, Tensor]:
        """As in the encoder, the key None stands for a whole observation."""
        encoded: dict[Any, Tensor] = self.encoding(parts)
        if self.state:
            width = encoded[None].shape[1]
            end = width * self.wrapped.horizon
            encoded[None] = state[HISTORY] = torch.cat(
                [state[HISTORY][:, width:end], encoded[None], state[HISTORY][:, end:]], 1
            )
        return encoded

    def remember(self, action: Tensor, state: dict[str, Tensor]) -> None:
        if self.state:
            first = -action.shape[1] * self.wrapped.horizon
            kept = state[HISTORY][:, first:][:, action.shape[1] :]
            state[HISTORY] = torch.cat([state[HISTORY][:, :first], kept, action], 1)
