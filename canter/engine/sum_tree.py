"""A sum tree in one array. The root is node 1, and node i has the children 2i and 2i + 1."""

import jax
import jax.numpy as jnp

from canter.engine.layers import Array


def build(leaves: Array) -> Array:
    """Return the tree over a power of two of leaves, which are its second half."""
    levels = [leaves]
    while len(levels[-1]) > 1:
        levels.append(jax.lax.optimization_barrier(levels[-1][::2] + levels[-1][1::2]))  # or XLA would sum them anew
    return jnp.concatenate([jnp.zeros(1), *reversed(levels)])


def descend(tree: Array, nodes: Array, uniform: Array, depth: int) -> Array:
    """Draw a node `depth` levels below each of `nodes`, in proportion to its sum, by a uniform number in (0, 1].

    A node whose sum is 0 is never drawn, however the sums were rounded.
    """

    def step(_: Array, loop: tuple[Array, Array]) -> tuple[Array, Array]:
        nodes, mass = loop
        left, right = tree[2 * nodes], tree[2 * nodes + 1]
        goes_right = ((mass > left) | (left == 0)) & (right > 0)
        return 2 * nodes + goes_right, jnp.where(goes_right, mass - left, mass)

    return jax.lax.fori_loop(0, depth, step, (nodes, uniform * tree[nodes]))[0]


def with_leaves(tree: Array, nodes: Array, values: Array) -> Array:
    """Set some leaves, and the sums above them."""

    def step(level: Array, tree: Array) -> Array:
        parents = nodes >> level
        return tree.at[parents].set(tree[2 * parents] + tree[2 * parents + 1])

    return jax.lax.fori_loop(1, len(tree).bit_length() - 1, step, tree.at[nodes].set(values))
