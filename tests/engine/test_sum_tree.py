import jax.numpy as jnp
import numpy as np

from canter.engine import sum_tree

LEAVES = jnp.array([0.0, 1, 0, 3, 4, 0, 0, 0])


def drawn(tree, *uniform):
    return (sum_tree.descend(tree, jnp.ones(len(uniform), int), jnp.array(uniform), 3) - 8).tolist()


def test_leaves_are_drawn_by_their_share_and_never_an_empty_one():
    assert drawn(sum_tree.build(LEAVES), 0.0, 0.125, 0.13, 0.5, 0.51, 1.0, 1.01) == [1, 1, 3, 3, 4, 4, 4]


def test_new_leaves_change_every_sum_above_them():
    tree = sum_tree.with_leaves(sum_tree.build(LEAVES), jnp.array([9, 15, 9]), jnp.array([5.0, 2, 5]))
    np.testing.assert_array_equal(tree, [0, 14, 8, 6, 5, 3, 4, 2, 0, 5, 0, 3, 4, 0, 0, 2])
