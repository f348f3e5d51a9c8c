"""Multilayer perceptrons as plain arrays: in JAX for learning, in NumPy for acting."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import optax
import scipy.special
from jax import Array

# A (weight, bias) pair per layer, with weights in torch's layout: outputs by inputs.
Mlp = list[tuple[Array, Array]]


class Activation(NamedTuple):
    in_jax: Callable[[Array], Array]
    in_numpy: Callable[[np.ndarray], np.ndarray]


# By the name of the torch module, with that module's default parameters.
ACTIVATIONS = {
    "ReLU": Activation(jax.nn.relu, lambda x: np.maximum(x, 0)),
    "Tanh": Activation(jax.nn.tanh, np.tanh),
    "ELU": Activation(jax.nn.elu, lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0))),
    "LeakyReLU": Activation(jax.nn.leaky_relu, lambda x: np.maximum(x, 0.01 * x)),
    "SiLU": Activation(jax.nn.silu, lambda x: x * scipy.special.expit(x)),
    "GELU": Activation(functools.partial(jax.nn.gelu, approximate=False), lambda x: x * scipy.special.ndtr(x)),
}


def mlp(layers: Mlp, activation: str, x: Array) -> Array:
    for weight, bias in layers[:-1]:
        x = ACTIVATIONS[activation].in_jax(x @ weight.T + bias)
    weight, bias = layers[-1]
    return x @ weight.T + bias


class NumpyMlp:
    """A copy of a network. On a few rows it has finished before JAX or torch would have started."""

    def __init__(self, layers: Mlp, activation: str) -> None:
        *self._hidden, self._last = [(np.array(weight).T, np.array(bias)) for weight, bias in layers]
        self._activation = ACTIVATIONS[activation].in_numpy

    def __call__(self, x: np.ndarray) -> np.ndarray:
        for weight, bias in self._hidden:
            x = self._activation(x @ weight + bias)
        weight, bias = self._last
        return np.asarray(x @ weight + bias)


class Adam(NamedTuple):
    b1: float
    b2: float
    eps: float


class Learner(NamedTuple):
    """Weights that are being learned, their slowly following copy and their Adam moments."""

    params: optax.Params
    target: optax.Params
    moments: optax.ScaleByAdamState

    def descend(self, gradients: optax.Updates, adam: Adam, learning_rate: Array) -> "Learner":
        direction, moments = optax.scale_by_adam(*adam).update(gradients, self.moments)
        params = jax.tree.map(lambda value, step: value - learning_rate * step, self.params, direction)
        return self._replace(params=params, moments=moments)

    def follow(self, tau: Array) -> "Learner":
        """target <- tau * params + (1 - tau) * target"""
        return self._replace(target=optax.incremental_update(self.params, self.target, tau))
