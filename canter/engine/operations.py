"""torch's operations on NumPy's or JAX's arrays, with torch's gradients even at kinks and ties.

An operation that is not here is the function of that name in `numpy` or `jax.numpy`. Those here take that module first.
"""

import functools
import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from canter.engine.layers import Array

ZERO, HALF, ONE = (np.array(value, np.float32) for value in (0, 0.5, 1))  # NumPy converts plain numbers at every call
Axes = int | tuple[int, ...] | None


def operation(xp: Any, name: str) -> Callable[..., Array]:
    """Return the operation for the arrays of `xp`, which is `numpy` or `jax.numpy`."""
    if xp is np and name in QUICKER_IN_NUMPY:
        return QUICKER_IN_NUMPY[name]
    return functools.partial(OPERATIONS[name], xp) if name in OPERATIONS else getattr(xp, name)


def _special(xp: Any) -> Any:
    return importlib.import_module("scipy.special" if xp is np else "jax.scipy.special")


def _stop_gradient(xp: Any, x: Array) -> Array:
    return x if xp is np else importlib.import_module("jax.lax").stop_gradient(x)


def _sigmoid(xp: Any, x: Array) -> Array:
    return ONE / (ONE + np.exp(-x)) if xp is np else importlib.import_module("jax.nn").sigmoid(x)


def _softplus(xp: Any, x: Array, beta: float = 1, threshold: float = 20) -> Array:
    return xp.where(x * beta > threshold, x, xp.log1p(xp.exp(xp.minimum(x * beta, threshold + 1))) / beta)


def _elu(xp: Any, x: Array, alpha: float, scale: float, input_scale: float) -> Array:
    return scale * xp.where(x > ZERO, x, alpha * xp.expm1(input_scale * xp.where(x > ZERO, ZERO, x)))


def _hardtanh(xp: Any, x: Array, low: Array, high: Array) -> Array:
    """Unlike `clamp`, it has no gradient at the bounds."""
    return xp.where(x <= low, low, xp.where(x >= high, high, x))


def _sum(xp: Any, x: Array, axes: Axes, keepdims: bool = True) -> Array:
    total: Any = np.add.reduce if xp is np else xp.sum
    return total(x, axis=axes, keepdims=keepdims)


def _mean(xp: Any, x: Array, axes: Axes, keepdims: bool = True) -> Array:
    total = _sum(xp, x, axes, keepdims)
    return total / (x.size // total.size)


def _standardize(xp: Any, x: Array, axes: Axes, eps: Array) -> Array:
    centred = x - _mean(xp, x, axes)
    return centred / xp.sqrt(_mean(xp, centred * centred, axes) + eps)


def _shifted(xp: Any, x: Array, axis: int) -> Array:
    return x - _stop_gradient(xp, x.max(axis=axis, keepdims=True))


def _softmax(xp: Any, x: Array, axis: int) -> Array:
    powers = xp.exp(_shifted(xp, x, axis))
    return powers / _sum(xp, powers, axis)


def _log_softmax(xp: Any, x: Array, axis: int) -> Array:
    shifted = _shifted(xp, x, axis)
    return shifted - xp.log(_sum(xp, xp.exp(shifted), axis))


def _safe_softmax(xp: Any, x: Array, axis: int) -> Array:
    """Give zeros where all is masked."""
    is_masked = (x == -math.inf).all(axis=axis, keepdims=True)
    return xp.where(is_masked, ZERO, _softmax(xp, xp.where(is_masked, ZERO, x), axis))


def _root(xp: Any, x: Array, degree: float) -> Array:
    """The last step of a norm or a deviation, whose gradient at 0 is 0."""
    return xp.where(x == 0, ZERO, xp.where(x == 0, ONE, x) ** (1 / degree))


def _index(xp: Any, x: Array, *indices: Array) -> Array:
    return xp.asarray(x)[tuple(slice(None) if each is None else each for each in indices)]


def _gather(xp: Any, x: Array, index: Array, axis: int) -> Array:
    """torch does not broadcast here, but lets the index be the smaller."""
    used = tuple(slice(None if each == axis else size) for each, size in enumerate(index.shape))
    return xp.take_along_axis(x[used], index, axis)


def _write(xp: Any, x: Array, positions: Array, values: Array) -> Array:
    """Return a copy with other values at these positions, which count through all its axes."""
    if xp is not np:
        return xp.ravel(x).at[positions].set(values).reshape(x.shape)
    flat = x.flatten()
    flat[positions] = values
    return flat.reshape(x.shape)


def _is_in_range(xp: Any, index: Array, low: int, size: int) -> Array:
    is_in_range = ((index >= low) & (index < size)).all()
    if xp is np and not is_in_range:
        raise IndexError(f"index out of range: a table of {size} got indices from {index.min()} to {index.max()}")
    return is_in_range


def _nan_unless(xp: Any, x: Array, *conditions: Array) -> Array:
    """Compiled code cannot raise. With NaN in all outputs and gradients, the run stops as one that has diverged."""
    return x * xp.where(xp.stack(conditions).all(), ONE, np.float32("nan"))


def _standardize_in_numpy(x: np.ndarray, axes: Axes, eps: np.ndarray) -> Array:
    if axes != (-1,) or x.ndim != 2:
        return _standardize(np, x, axes, eps)
    average = _averaging(x.shape[1])  # a product takes half the time of a sum
    x = x - x.dot(average)
    x /= np.sqrt((x * x).dot(average) + eps)
    return x


@functools.cache
def _averaging(size: int) -> np.ndarray:
    return np.full((size, 1), 1 / size, np.float32)


def _linear(xp: Any, x: Array, weight: Array, bias: Array = None) -> Array:
    x = importlib.import_module("canter.engine.products").linear(x, weight)
    return x if bias is None else x + bias


def _linear_in_numpy(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    x = x.dot(weight.T)
    if bias is not None:
        x += bias
    return x


OPERATIONS: dict[str, Callable[..., Array]] = {
    "identity": lambda xp, x: x,
    "stop_gradient": _stop_gradient,
    "astype": lambda xp, x, dtype: x.astype("int32" if dtype == "int64" and xp is not np else dtype),
    "linear": _linear,
    # Shapes and indices.
    "slice": lambda xp, x, axis, *limits: x[(slice(None),) * axis + (slice(*limits),)],
    "select": lambda xp, x, axis, index: x[(slice(None),) * axis + (index,)],
    "concatenate": lambda xp, axis, *parts: xp.concatenate(parts, axis),
    "stack": lambda xp, axis, *parts: xp.stack(parts, axis),
    "pad": lambda xp, x, widths, value: xp.pad(x, widths, constant_values=value),
    "positions": lambda xp, shape: np.arange(math.prod(shape)).reshape(shape),
    "one_hot": lambda xp, x, classes: x[..., None] == np.arange(classes),
    "index": _index,
    "gather": _gather,
    "write": _write,
    "is_in_range": _is_in_range,
    "nan_unless": _nan_unless,
    # Functions of each element.
    "abs": lambda xp, x: x * xp.sign(x),
    "power": lambda xp, x, exponent: x**exponent,
    "rsqrt": lambda xp, x: ONE / xp.sqrt(x),
    "root": _root,
    "erf": lambda xp, x: _special(xp).erf(x),
    "at_least": lambda xp, x, low: xp.where(x < low, low, x),
    "at_most": lambda xp, x, high: xp.where(x > high, high, x),
    "relu": lambda xp, x: importlib.import_module("jax.nn").relu(x),
    "leaky_relu": lambda xp, x, slope: xp.where(x > ZERO, x, slope * x),
    "threshold": lambda xp, x, threshold, value: xp.where(x <= threshold, value, x),
    "elu": _elu,
    "hardtanh": _hardtanh,
    "hardsigmoid": lambda xp, x: _hardtanh(xp, x + 3, ZERO, 6 * ONE) / 6,
    "sigmoid": _sigmoid,
    "log_sigmoid": lambda xp, x: -_softplus(xp, -x),
    "softplus": _softplus,
    "silu": lambda xp, x: x * _sigmoid(xp, x),
    "mish": lambda xp, x: x * xp.tanh(_softplus(xp, x)),
    "gelu": lambda xp, x: HALF * x * (ONE + _special(xp).erf(x * math.sqrt(0.5))),
    "gelu_tanh": lambda xp, x: HALF * x * (ONE + xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))),
    # Along axes.
    "sum": _sum,
    "mean": _mean,
    "reduce": lambda xp, x, name, axes, keepdims: getattr(x, name)(axis=axes, keepdims=keepdims),
    "var": lambda xp, x, axes, keepdims, correction: x.var(axis=axes, keepdims=keepdims, ddof=correction),
    "logsumexp": lambda xp, x, axes, keepdims: _special(xp).logsumexp(x, axis=axes, keepdims=keepdims),
    "stable_argsort": lambda xp, x, axis: xp.argsort(x, axis, stable=True),
    "standardize": _standardize,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "safe_softmax": _safe_softmax,
}
# On a few rows, each call in Python costs as much as the arithmetic.
QUICKER_IN_NUMPY: dict[str, Callable[..., Array]] = {
    "linear": _linear_in_numpy,
    "standardize": _standardize_in_numpy,
    "reshape": lambda x, shape: x.reshape(shape),
    "transpose": lambda x, axes: x.transpose(axes),
    "swapaxes": lambda x, first, second: x.swapaxes(first, second),
    "abs": np.abs,
    "at_least": np.maximum,
    "at_most": np.minimum,
    "relu": lambda x: np.maximum(x, ZERO),
    "nan_unless": lambda x, *conditions: x,
}
