"""torch's modules as functions of plain arrays. The same layer takes JAX's arrays to learn and NumPy's to act."""

import functools
import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = Any  # JAX's or NumPy's
Arrays = dict[str, Array]  # by torch's names, such as `mu.0.weight`
Carry = dict[str, Any] | None

ZERO = np.zeros((), np.float32)  # NumPy would convert a plain 0 at every call
# By their names in `jax.nn`, and with its arguments.
NUMPY_ACTIVATIONS: dict[str, Callable[..., np.ndarray]] = {
    "relu": lambda x: np.maximum(x, ZERO),
    "tanh": np.tanh,
    "elu": lambda x, alpha: np.maximum(x, ZERO) + alpha * np.expm1(np.minimum(x, ZERO)),
    "leaky_relu": lambda x, slope: np.maximum(x, slope * x),
    "silu": lambda x: x * special(x).expit(x),
    "gelu": lambda x, _approximate: x * special(x).ndtr(x),
}


def namespace(x: Array) -> Any:
    """Return `numpy` or `jax.numpy`, whichever the array belongs to."""
    return np if type(x) is np.ndarray else x.__array_namespace__()


def special(x: Array) -> Any:
    """Return SciPy's special functions or JAX's. Both are slow to import and seldom needed."""
    return importlib.import_module("scipy.special" if type(x) is np.ndarray else "jax.scipy.special")


def stop_gradient(x: Array) -> Array:
    return x if type(x) is np.ndarray else importlib.import_module("jax.lax").stop_gradient(x)


def as_rows(params: Arrays) -> Arrays:
    """View each vector as one row. NumPy adds it to a batch of one in half the time, since it need not broadcast."""
    return {name: array[None] if array.ndim == 1 else array for name, array in params.items()}


class Layer:
    """A layer holds no arrays, only their names. It is hashable, so equal networks share a compiled program."""

    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        """Compute the layer's output.

        :param params: The parameters of the whole network.
        :param stats: Its statistics, which torch calls buffers. A layer that updates one replaces its entry.
        :param x: A batch of inputs. For a whole network, these are the observations: an array or a dict of arrays.
        :param carry: The memory of the recurrent layers. Each replaces its own entry.
        :param starts: For each row, whether an episode starts, which clears its memory.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class Sequential(Layer):
    layers: tuple[Layer, ...]

    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        for layer in self.layers:
            x = layer.apply(params, stats, x, carry, starts)
        return x


def chain(*layers: Layer) -> Sequential:
    """Join layers without nesting, since each level would cost a call at every env step."""
    parts = (layer.layers if isinstance(layer, Sequential) else [layer] for layer in layers)
    return Sequential(tuple(layer for part in parts for layer in part))


@dataclass(frozen=True)
class Linear(Layer):
    weight: str
    bias: str | None

    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        if type(x) is np.ndarray or x.ndim != 2:
            x = x.dot(params[self.weight].T)
        else:
            x = importlib.import_module("canter.engine.products").linear(x, params[self.weight])
        if self.bias:
            x += params[self.bias]
        return x


@dataclass(frozen=True)
class LayerNorm(Layer):
    weight: str
    bias: str
    eps: float = 1e-5

    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        centred = x - x.sum(axis=-1, keepdims=True) / x.shape[-1]
        variance = (centred * centred).sum(axis=-1, keepdims=True) / x.shape[-1]
        return centred / namespace(x).sqrt(variance + self.eps) * params[self.weight] + params[self.bias]


@dataclass(frozen=True)
class Activation(Layer):
    name: str
    options: tuple[float, ...] = ()

    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        if type(x) is np.ndarray:
            function = NUMPY_ACTIVATIONS[self.name]
            return function(x, *self.options) if self.options else function(x)
        if self.name == "leaky_relu":  # at 0, where a layer without input starts, JAX's has another slope than torch's
            return namespace(x).where(x > 0, x, self.options[0] * x)
        return getattr(importlib.import_module("jax.nn"), self.name)(x, *self.options)


@dataclass(frozen=True)
class Scale(Layer):
    factor: float

    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        return x * self.factor


@dataclass(frozen=True)
class FirstEntries(Layer):
    """Keeps the first `count` entries of each frame in a stack."""

    count: int
    frame_size: int

    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        return x.reshape(len(x), -1, self.frame_size)[:, :, : self.count].reshape(len(x), -1)


@dataclass(frozen=True)
class Clip(Layer):
    low: float
    high: float

    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        return x.clip(self.low, self.high)


class Hardtanh(Clip):
    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        if type(x) is np.ndarray:
            return x.clip(self.low, self.high)
        where = namespace(x).where  # like torch's, it has no gradient at the bounds
        return where(x <= self.low, self.low, where(x >= self.high, self.high, x))


@dataclass(frozen=True)
class Flatten(Layer):
    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        return x if x.ndim == 2 else x.reshape(len(x), -1)


@dataclass(frozen=True)
class Preprocess(Layer):
    """SB3's `preprocess_obs` for one array: float32, and one-hot where it holds one of `classes` choices."""

    classes: int | None = None

    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        if self.classes is None:
            return x.astype(np.float32, copy=False)
        if type(x) is not np.ndarray:
            return (x.reshape(-1, 1) == np.arange(self.classes)).astype(np.float32)
        rows = np.zeros((len(x), self.classes), np.float32)
        rows[np.arange(len(x)), x.astype(int, copy=False).ravel()] = 1  # an index, so that an illegal choice raises
        return rows


@dataclass(frozen=True)
class OneHots(Layer):
    """SB3's `preprocess_obs` for a MultiDiscrete: each choice one-hot, side by side."""

    counts: tuple[int, ...]

    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        columns, values = _one_hot_columns(self.counts)
        rows = (x.reshape(len(x), -1)[:, columns] == values).astype(np.float32)
        if type(x) is np.ndarray and np.count_nonzero(rows) != x.size:
            raise IndexError(f"an observation is outside MultiDiscrete({list(self.counts)})")
        return rows


@functools.cache
def _one_hot_columns(counts: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """For each output, give the choice that it shows and the value that it stands for."""
    return np.repeat(np.arange(len(counts)), counts), np.concatenate([np.arange(count) for count in counts])


@dataclass(frozen=True)
class ByKey(Layer):
    """A layer for each entry of a dict. The outputs are concatenated, or else stay a dict."""

    layers: tuple[tuple[str, Layer], ...]
    concatenates: bool

    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        if not self.concatenates:
            return {key: layer.apply(params, stats, x[key], carry, starts) for key, layer in self.layers}
        outputs = [layer.apply(params, stats, x[key], carry, starts) for key, layer in self.layers]
        return namespace(outputs[0]).concatenate(outputs, axis=1)


@dataclass(frozen=True)
class LSTM(Layer):
    """One step of one LSTM layer. Its memory, the hidden state and the cell, is in `carry` under its first weight."""

    weights: tuple[str, ...]

    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        assert carry is not None
        memory = carry[self.weights[0]]
        if starts is not None:
            memory = [namespace(x).where(starts[:, None], 0, part) for part in memory]
        carry[self.weights[0]] = memory = lstm_step(namespace(x), [params[name] for name in self.weights], x, *memory)
        return memory[0]


def lstm_step(xp: Any, weights: Sequence[Array], x: Array, hidden: Array, cell: Array) -> tuple[Array, Array]:
    """c' = sigmoid(f) * c + sigmoid(i) * tanh(g) and h' = sigmoid(o) * tanh(c'), for (i, f, g, o) = W x + U h + b.

    :param xp: The module of the arrays: NumPy, `jax.numpy` or torch.
    :param weights: W, U and any biases, as in one entry of torch's `all_weights`.
    :return: The new hidden state h' and the new cell c'.
    """
    gates, size = x @ weights[0].T + hidden @ weights[1].T, cell.shape[1]
    for bias in weights[2:]:
        gates += bias
    sigmoid = 0.5 + 0.5 * xp.tanh(0.5 * gates)  # in this form it cannot overflow
    cell = sigmoid[:, size : 2 * size] * cell + sigmoid[:, :size] * xp.tanh(gates[:, 2 * size : 3 * size])
    return sigmoid[:, 3 * size :] * xp.tanh(cell), cell
