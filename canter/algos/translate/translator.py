"""Walks a torch module, and collects its layers and the names of its tensors."""

import inspect
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import (
    BaseFeaturesExtractor,
)
from torch import Tensor, nn

from canter.algos.alterations import alteration_of
from canter.engine import layers
from canter.engine.layers import Layer, chain

# A subclass that overrides only these computes as its base does.
BUILDING_METHODS = {
    *("__init__", "_build", "_build_mlp_extractor", "_get_constructor_parameters", "init_weights", "reset_parameters"),
    *("make_actor", "make_critic", "make_features_extractor", "make_q_net"),
}


class NotCoveredError(Exception):
    """Its text names what the engine cannot do exactly. `kind` is the class that is at fault, if one is."""

    def __init__(self, text: str, kind: type | None = None) -> None:
        super().__init__(text)
        self.kind = kind


class Translation(NamedTuple):
    layer: Layer
    params: dict[str, Tensor]  # those that the layer reads, in the order of the engine's flat vector
    stats: dict[str, Tensor]


class Translator:
    """Translates the parts of one module, and collects their tensors under the names that they have in it."""

    def __init__(self, root: nn.Module, entries: "Entries") -> None:
        self._entries = entries
        self._names = {id(tensor): name for name, tensor in (*root.named_parameters(), *root.named_buffers())}
        self.params: dict[str, Tensor] = {}
        self.stats: dict[str, Tensor] = {}

    def layer(self, module: nn.Module) -> Layer:
        kind = known_class(module, self._entries)
        layer = self._entries[kind](self, module)
        if layer is None or getattr(module, "inplace", False):  # in place, it could change another network's input
            raise NotCoveredError(f"{kind.__name__}({module.extra_repr()})", type(module))
        return layer

    def alone(self, module: nn.Module) -> Translation:
        """Translate a module as a network of its own, whose tensors have the names that they have in it."""
        translator = type(self)(module, self._entries)
        return Translation(translator.layer(module), translator.params, translator.stats)

    def chain(self, *modules: nn.Module) -> Layer:
        return chain(*map(self.layer, modules))

    def features(self, network: BaseModel, extractor: nn.Module, *modules: nn.Module) -> Layer:
        """Translate `extract_features`, which preprocesses the observations, and the modules that follow it."""
        return chain(preprocessing(network.observation_space), self.chain(extractor, *modules))

    def name(self, parameter: Tensor) -> str:
        name = self._names.get(id(parameter))
        if not (name and isinstance(parameter, nn.Parameter) and parameter.dtype is torch.float32 and parameter.is_cpu):
            raise NotCoveredError("a weight that is not a float32 parameter on the CPU")
        self.params[name] = parameter
        return name

    def statistic(self, buffer: Tensor) -> str:
        name = self._names[id(buffer)]
        self.stats[name] = buffer
        return name


def views_of(tensors: dict[str, Tensor]) -> dict[str, np.ndarray]:
    """Return NumPy arrays on the tensors' own memory."""
    return {name: tensor.detach().numpy() for name, tensor in tensors.items()}


def preprocessing(space: spaces.Space[Any]) -> Layer:
    if isinstance(space, spaces.Dict):
        return layers.ByKey(tuple((key, preprocessing(part)) for key, part in space.items()), concatenates=False)
    if is_image_space(space):
        raise NotCoveredError("image observations")
    if isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1:
        return layers.OneHots(tuple(space.nvec.tolist()))
    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiBinary):
        raise NotCoveredError(f"{type(space).__name__} observations")
    return layers.Preprocess(int(space.n) if isinstance(space, spaces.Discrete) else None)


def known_class(module: nn.Module, known: Collection[type]) -> type:
    """Return the known class whose code, and no other, runs when the module is called."""
    kind = type(module)
    base = next((each for each in kind.__mro__ if each in known), None)
    if base is None:
        is_extractor = isinstance(module, BaseFeaturesExtractor)
        raise NotCoveredError(f"{kind.__name__}, which has its own forward" if is_extractor else kind.__name__, kind)
    for owner in (each for each in kind.__mro__ if each not in base.__mro__):
        for name, value in vars(owner).items():
            is_code = callable(value) or inspect.isroutine(value) or isinstance(value, property)
            if is_code and hasattr(base, name) and name not in BUILDING_METHODS:
                raise NotCoveredError(f"{kind.__name__}, which overrides {name}", kind)
    if alteration := alteration_of(module):
        raise NotCoveredError(alteration)
    return base


# Each entry gives a module's layer, or None where the module has options that the layer lacks.
Entries = dict[type, Callable[[Translator, Any], Layer | None]]
