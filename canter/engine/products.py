"""A linear layer's product in JAX, with a gradient that XLA computes faster than its own."""

from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero
from jax.lax import optimization_barrier

Array = Any


@jax.custom_jvp
def linear(x: Array, weight: Array) -> Array:
    """x @ weight.T, for a matrix x."""
    return x @ weight.T


def _differentiate(inputs: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """The weight's gradient is g.T @ x. On a CPU, XLA has only a slow kernel for a transposed left side.

    So the narrower of g and x is transposed by a copy. The barrier keeps XLA from folding that back into the product.
    """
    (x, weight), (dx, dweight) = inputs, tangents
    terms = [] if isinstance(dx, SymbolicZero) else [dx @ weight.T]
    if not isinstance(dweight, SymbolicZero):
        if len(weight) == 1:  # a vector needs no transposing
            terms.append(x @ dweight.T)
        elif len(weight) <= x.shape[1]:
            terms.append(optimization_barrier(dweight @ x.T).T)
        else:
            terms.append(optimization_barrier(x.T).T @ optimization_barrier(dweight.T))
    return linear(x, weight), sum(terms[1:], terms[0])


linear.defjvp(_differentiate, symbolic_zeros=True)
