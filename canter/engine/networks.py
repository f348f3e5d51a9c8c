"""Multilayer perceptrons as plain arrays. The same functions take JAX's to learn and NumPy's to act."""

import functools
import itertools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from canter.algos.numpy_policy import NUMPY_ACTIVATIONS, layer_norm

Array = Any  # JAX's or NumPy's
# Weight and bias, in torch's layout of outputs by inputs. Then the gain and shift of any LayerNorm that follows.
Layer = tuple[Array, ...]
Mlp = list[Layer]
Weights = Any  # layers, in lists and dicts

JAX_ACTIVATIONS = {
    "ReLU": jax.nn.relu,
    "Tanh": jax.nn.tanh,
    "ELU": jax.nn.elu,
    "LeakyReLU": jax.nn.leaky_relu,
    "SiLU": jax.nn.silu,
    "GELU": functools.partial(jax.nn.gelu, approximate=False),
}


def linear(layer: Layer, x: Array) -> Array:
    weight, bias, *norm = layer
    x = x.dot(weight.T) + bias
    return layer_norm(x, *norm) if norm else x


def hidden(layers: Mlp, activation: str, x: Array) -> Array:
    activate: Any = (NUMPY_ACTIVATIONS if isinstance(x, np.ndarray) else JAX_ACTIVATIONS)[activation]
    for layer in layers:
        x = activate(linear(layer, x))
    return x


def mlp(layers: Mlp, activation: str, x: Array) -> Array:
    return linear(layers[-1], hidden(layers[:-1], activation, x))


def q_values(critics: list[Mlp], activation: str, observation: Array, action: Array) -> Array:
    """Shaped (critics, batch, outputs)."""
    both = jax.numpy.concatenate([observation, action], axis=1)
    if len(critics[0][0]) > 2:  # XLA's batched LayerNorm is slow
        return jax.numpy.stack([mlp(critic, activation, both) for critic in critics])
    # As one batched product, each critic stays on one core. Separate products would each be split between cores.
    stacked = jax.tree.map(lambda *parts: jax.numpy.stack(parts), *critics)
    return jax.vmap(lambda critic: mlp(critic, activation, both))(stacked)


class Layout(NamedTuple):
    """Where each weight lies in one flat vector. JAX charges for every array that a call takes or gives."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]

    def spans(self) -> list[slice]:
        edges = itertools.pairwise([0, *itertools.accumulate(map(math.prod, self.shapes))])
        return list(itertools.starmap(slice, edges))

    def split(self, flat: Array) -> list[Array]:
        return [flat[span].reshape(shape) for span, shape in zip(self.spans(), self.shapes, strict=True)]

    def unpack(self, flat: Array) -> Weights:
        return jax.tree.unflatten(self.structure, self.split(flat))
