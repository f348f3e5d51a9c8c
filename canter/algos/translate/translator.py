"""Walks a torch module, and collects its layers and the names of its tensors."""

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import MlpExtractor
from torch import Tensor, nn

from canter.algos.alterations import alteration_of
from canter.algos.translate.errors import NotCoveredError as NotCoveredError
from canter.algos.translate.tracing.samples import Inputs
from canter.algos.translate.tracing.traces import Half, Traces
from canter.engine import layers
from canter.engine.layers import Layer, chain

# A subclass that overrides only these computes as its base does.
BUILDING_METHODS = {
    *("__init__", "_build", "_build_mlp_extractor", "_get_constructor_parameters", "init_weights", "reset_parameters"),
    *("make_actor", "make_critic", "make_features_extractor", "make_q_net"),
}


class Translation(NamedTuple):
    layer: Layer
    params: dict[str, Tensor]  # those that the layer reads, in the order of the engine's flat vector
    stats: dict[str, Tensor]


class Translator:
    """Translates the parts of one module, and collects their tensors under the names that they have in it.

    With `traces`, a module that the entries lack is traced, wherever the shape of its input is known.
    """

    def __init__(self, root: nn.Module, entries: "Entries", traces: Traces | None = None) -> None:
        self._entries, self._traces = entries, traces
        self._is_in_extractor = False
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
        translator = type(self)(module, self._entries, self._traces)
        return Translation(translator.layer(module), translator.params, translator.stats)

    def chain(self, *modules: nn.Module | Half, width: int | None = None) -> Layer:
        """Translate modules that run one after another. `width` is that of the first one's input, if it is known."""
        parts, is_fresh = [], False
        for module in self._unpacked(modules):
            inputs = None if width is None or self._is_in_extractor else Inputs.hidden(width, may_be_written=is_fresh)
            layer, traced_width = self.layer_or_trace(module, inputs)
            parts.append(layer)
            width, is_fresh = (
                traced_width or _width_after(module, width),
                isinstance(layer, layers.Linear | layers.LayerNorm),
            )
        return chain(*parts)

    def halves(self, mlp_extractor: nn.Module) -> tuple[nn.Module | Half, nn.Module | Half]:
        """Return the actor's and the critic's part of a policy's `mlp_extractor`, for `chain` or `features`."""
        with contextlib.suppress(NotCoveredError):
            known_class(mlp_extractor, [MlpExtractor])
            return mlp_extractor.get_submodule("policy_net"), mlp_extractor.get_submodule("value_net")
        return Half(mlp_extractor, "forward_actor", 0), Half(mlp_extractor, "forward_critic", 1)

    def features(self, network: BaseModel, extractor: nn.Module, *modules: nn.Module | Half) -> Layer:
        """Translate `extract_features`, which preprocesses the observations, and the modules that follow it."""
        preprocess = preprocessing(network.observation_space)
        self._is_in_extractor = True  # where a tensor may have any shape, so it is traced as a whole
        try:
            features, width = self.layer_or_trace(extractor, Inputs(network.observation_space))
        finally:
            self._is_in_extractor = False
        return chain(
            preprocess, features, self.chain(*modules, width=width or getattr(extractor, "features_dim", None))
        )

    def layer_or_trace(self, part: nn.Module | Half, inputs: Inputs | None) -> tuple[Layer, int | None]:
        """Return a module's layer, and the width of its output if it was traced."""
        if inputs is None or self._traces is None:
            if isinstance(part, Half):
                raise NotCoveredError(type(part.module).__name__, type(part.module))
            return self.layer(part), None
        learners = set(self._traces.learners)
        if not isinstance(part, Half):
            with contextlib.suppress(NotCoveredError):
                return self.layer(part), None
        self._traces.learners = learners  # without those of an entry that got only part of the way
        trace = self._traces.of(part, inputs)
        names: dict[Tensor, str] = {each: self._held(each) for each in trace.module.parameters()}
        weights = tuple(names[each] for each in trace.parameters.values())
        return dataclasses.replace(trace.graph, weights=weights), trace.width

    def name(self, parameter: Tensor) -> str:
        """Return the name of a parameter that a layer uses."""
        if self._traces is not None:
            self._traces.learners.add(parameter)
        return self._held(parameter)

    def _held(self, parameter: Tensor) -> str:
        name = self._names.get(id(parameter))
        if not (name and isinstance(parameter, nn.Parameter) and parameter.dtype is torch.float32 and parameter.is_cpu):
            raise NotCoveredError("a weight that is not a float32 parameter on the CPU")
        self.params[name] = parameter
        return name

    def statistic(self, buffer: Tensor) -> str:
        name = self._names[id(buffer)]
        self.stats[name] = buffer
        return name

    def _unpacked(self, modules: Iterable[nn.Module | Half]) -> Iterator[nn.Module | Half]:
        for module in modules:
            if type(module) is nn.Sequential and not alteration_of(module):
                yield from self._unpacked(module)
            else:
                yield module


def _width_after(module: Any, width: int | None) -> int | None:
    if isinstance(module, nn.Linear | nn.LSTM):
        return module.out_features if isinstance(module, nn.Linear) else module.hidden_size
    return None if next(module.children(), None) is not None else width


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
        raise NotCoveredError(kind.__name__, kind)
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
