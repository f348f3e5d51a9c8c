"""Pickles some attributes of a model. What they share with the rest, such as the policy's weights, stays shared."""

import io
import pickle
from collections.abc import Collection
from typing import Any

import cloudpickle
import torch
from stable_baselines3.common.base_class import BaseAlgorithm


def pickle_attributes(model: BaseAlgorithm, names: Collection[str]) -> bytes:
    keys = {id(part): key for key, part in _the_rest(model, names).items()}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, part: object) -> str | None:
            return keys.get(id(part))

    Pickler(file := io.BytesIO()).dump({name: vars(model)[name] for name in names})
    return file.getvalue()


def unpickle_attributes(model: BaseAlgorithm, names: Collection[str], content: bytes) -> dict[str, Any]:
    """This runs any code that the pickle holds."""
    rest = _the_rest(model, names)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: str) -> Any:
            return rest[key]

    return dict(Unpickler(io.BytesIO(content)).load())


def _the_rest(model: BaseAlgorithm, names: Collection[str]) -> dict[str, Any]:
    rest: dict[str, Any] = {"": model}
    for name, value in vars(model).items():
        if name in names:
            continue
        if isinstance(value, torch.nn.Module):
            rest |= dict(value.named_modules(prefix=name)) | dict(value.named_parameters(name))
        elif isinstance(value, torch.Tensor) or (name in ("env", "replay_buffer", "rollout_buffer") and value):
            rest[name] = value
    return rest
