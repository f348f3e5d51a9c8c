"""A linear layer on a one-hot observation only picks a column of its weight, so it needs no matrix product."""

import importlib
from dataclasses import dataclass

import numpy as np

from canter.engine.layers import Array, Arrays, Carry, Flatten, Layer, Linear, Preprocess, chain

MIN_CLASSES = 64  # with fewer, there is little to gain


@dataclass(frozen=True)
class Lookup(Layer):
    weight: str
    bias: str | None

    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        weight, x = params[self.weight], x.astype(np.int32).ravel()
        if type(x) is np.ndarray:
            columns = weight.T[x]
        else:  # on a GPU, the gradient of an index is summed in no fixed order, and a seed would not repeat
            columns = importlib.import_module("jax.lax").platform_dependent(
                cpu=lambda: weight.T[x], default=lambda: Preprocess(weight.shape[1]).apply({}, {}, x) @ weight.T
            )
        return columns + params[self.bias] if self.bias else columns


def with_lookup(network: Layer) -> Layer:
    """Return a network that computes the same, with a `Lookup` if it starts with a linear layer on many classes."""
    match chain(network).layers:
        case Preprocess(classes=int(count)), Flatten(), Linear(weight, bias), *rest if count >= MIN_CLASSES:
            return chain(Lookup(weight, bias), *rest)
    return network
