"""A categorical critic's distribution: a chance for each of some evenly spaced values, which are called atoms."""

import numpy as np

from canter.engine.layers import Array, namespace

MAX_VALUE = 5.0  # the highest atom, and minus the lowest


def atoms_of(chances: Array) -> np.ndarray:
    return np.linspace(-MAX_VALUE, MAX_VALUE, chances.shape[-1], dtype=np.float32)


def project(values: Array, chances: Array) -> Array:
    """Share each value's chance between the two atoms beside it (Bellemare et al., 2017). The arrays are JAX's."""
    xp, (rows, count) = namespace(chances), chances.shape
    places = (values.clip(-MAX_VALUE, MAX_VALUE) + MAX_VALUE) * ((count - 1) / (2 * MAX_VALUE))
    below = xp.minimum(xp.floor(places), count - 2)
    above_share = chances * (places - below)
    index = (below.astype(np.int32) + count * np.arange(rows)[:, None]).ravel()
    target = xp.zeros(rows * count).at[index].add((chances - above_share).ravel())
    return target.at[index + 1].add(above_share.ravel()).reshape(rows, count)
