"""The entries for operators that compute: arithmetic, activations, products, reductions and norms."""

import math
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from canter.algos.translate.errors import Untraceable
from canter.algos.translate.tracing.calls import Arguments, Call, Entry, axis_of, cast, dtype_name, for_each


def _elementwise(operation: str, *operands: str) -> Entry:
    return lambda a: Call(operation, *(cast(a[name], a.out.dtype) for name in ("x", *operands)))


def _comparison(operation: str) -> Entry:
    return lambda a: Call(operation, *(cast(each, torch.result_type(a.x, a.other)) for each in (a.x, a.other)))


def _scaled(value: Any, factor: float | None, dtype: torch.dtype) -> Any:
    value = value if isinstance(value, Call) else cast(value, dtype)
    return value if factor in (1, None) else Call("multiply", value, cast(factor, dtype))


def _sum_of(operation: str, first: str, second: str) -> Entry:
    return lambda a: Call(operation, cast(a[first], a.out.dtype), _scaled(a[second], a.alpha, a.out.dtype))


def _divide(a: Arguments) -> Call:
    quotient = _elementwise("floor_divide" if a.rounding_mode == "floor" else "divide", "other")(a)
    return Call("astype", Call("trunc", quotient), dtype_name(a.out.dtype)) if a.rounding_mode == "trunc" else quotient


def _power(a: Arguments) -> Call:
    exponent = cast(a.exponent, a.out.dtype) if isinstance(a.exponent, Tensor) else a.exponent
    is_whole = isinstance(exponent, float) and exponent.is_integer()
    return Call("power", cast(a.x, a.out.dtype), int(exponent) if is_whole else exponent)


def _clamp(a: Arguments) -> Any:
    x = cast(a.x, a.out.dtype)
    for operation, bound in (("at_least", a.min), ("at_most", a.max)):
        x = x if bound is None else Call(operation, x, cast(bound, a.out.dtype))
    return x


def _where(condition: Tensor, chosen: Any, other: Any, out: Tensor) -> Call:
    return Call("where", condition, cast(chosen, out.dtype), cast(other, out.dtype))


def _vector_or_row(tensor: Tensor | None) -> Call | None:
    """For an operand that is broadcast over rows. The engine acts with vectors as rows, so this saves a step."""
    return None if tensor is None else Call("vector_or_row", tensor)


def _product_and_sum(a: Arguments, left: Tensor, right: Tensor) -> Call:
    if (a.alpha, a.beta, left.ndim) == (1, 1, 2):
        return Call("linear", left, Call("swapaxes", right, 0, 1), _vector_or_row(a.x))
    product = _scaled(Call("matmul", left, right), a.alpha, a.out.dtype)
    return Call("add", product, _scaled(a.x, a.beta, a.out.dtype)) if a.beta else product


def _axes(a: Arguments) -> Any:
    return a.dim if isinstance(a.dim, int) else tuple(a.dim or ()) or None


def _reduction(name: str) -> Entry:
    return lambda a: Call("reduce", a.x, name, _axes(a), bool(a.keepdim))


def _extreme(name: str) -> Entry:
    """Along one axis, only the first of equal extremes gets a gradient."""

    def entry(a: Arguments) -> Any:
        if a.dim is None:
            return _reduction(name)(a) if a.other is None else _elementwise(f"{name}imum", "other")(a)
        index, shape = Call("reduce", a.x, f"arg{name}", a.dim, True), tuple(a.out[0].shape)
        return [Call("reshape", each, shape) for each in (Call("gather", a.x, index, axis_of(a)), index)]

    return entry


def _sort(a: Arguments) -> list[Call]:
    order = Call("stable_argsort", Call("negative", a.x) if a.descending else a.x, a.dim)
    return [Call("gather", a.x, order, axis_of(a)), order]


def _windows(a: Arguments) -> Call:
    """Return a pooling's input with each window along one last axis."""
    plane = a.x.shape[-2:]
    if any(a.padding or ()) or a.ceil_mode or a.divisor_override or set(a.dilation or [1]) != {1}:
        raise Untraceable("uses pooling with padding, dilation, ceil_mode or a divisor")
    if a.output_size and np.remainder(plane, a.output_size).any():
        raise Untraceable("uses adaptive pooling with uneven windows")
    size = np.floor_divide(plane, a.output_size) if a.output_size else np.broadcast_to(a.kernel_size, 2)
    down, across = np.broadcast_to(a.stride or size, 2)
    windows = sliding_window_view(np.arange(math.prod(plane)).reshape(plane), tuple(size))[::down, ::across]
    positions = windows.reshape(*windows.shape[:2], -1)
    return Call("index", Call("reshape", a.x, (*a.x.shape[:-2], -1)), *[None] * (a.x.ndim - 2), positions)


def _max_pool(a: Arguments) -> list[Call]:
    windows = _windows(a)
    largest = Call("gather", windows, Call("reduce", windows, "argmax", -1, True), a.x.ndim)
    return [Call("reshape", largest, tuple(a.out[0].shape))]


def _variance(a: Arguments) -> Call:
    return Call("var", a.x, _axes(a), bool(a.keepdim), 1 if a.correction is None else a.correction)


def _norm(a: Arguments) -> Call:
    if not 1 <= a.ord < math.inf:
        raise Untraceable(f"uses a norm of order {a.ord}")
    powers = Call("square", a.x) if a.ord == 2 else Call("power", Call("abs", a.x), a.ord)
    return Call("root", Call("sum", powers, _axes(a), bool(a.keepdim)), a.ord)


def _affine(x: Any, weight: Any, bias: Any) -> Any:
    x = x if weight is None else Call("multiply", x, weight)
    return x if bias is None else Call("add", x, bias)


def _layer_norm(a: Arguments) -> list[Call]:
    axes = tuple(range(-len(a.normalized_shape), 0))
    affine = (each if a.input.ndim == 1 else _vector_or_row(each) for each in (a.weight, a.bias))
    return [_affine(Call("standardize", a.input, axes, cast(a.eps, a.input.dtype)), *affine)]


def _group_norm(a: Arguments) -> list[Call]:
    groups = Call("standardize", Call("reshape", a.input, (a.N, a.group, -1)), -1, cast(a.eps, a.input.dtype))
    by_channel = (each if each is None else Call("reshape", each, (-1, 1)) for each in (a.weight, a.bias))
    return [Call("reshape", _affine(Call("reshape", groups, (a.N, a.C, -1)), *by_channel), tuple(a.input.shape))]


def _attention(a: Arguments) -> list[Call]:
    scale = a.query.shape[-1] ** -0.5 if a.scale is None else a.scale
    scores = _scaled(Call("matmul", a.query, Call("swapaxes", a.key, -1, -2)), scale, a.query.dtype)
    if a.is_causal:
        scores = Call("where", np.tri(a.query.shape[-2], a.key.shape[-2], dtype=bool), scores, np.float32("-inf"))
    if a.attn_mask is not None:
        scores = Call("add", scores, a.attn_mask)
    return [Call("matmul", Call("softmax" if a.attn_mask is None else "safe_softmax", scores, -1), a.value)]


ALIKE = "abs ceil cos cosh erf exp expm1 floor log log10 log1p log2 reciprocal rsqrt sign sin sinh sqrt square tan tanh"
ALIKE += " trunc relu sigmoid silu mish hardsigmoid"
RENAMED = {"neg": "negative", "acos": "arccos", "asin": "arcsin", "atan": "arctan", "atanh": "arctanh"}
RENAMED |= {"asinh": "arcsinh", "bitwise_not": "invert", "logical_not": "logical_not"}
BINARY = {"mul": "multiply", "atan2": "arctan2"}
BINARY |= {name: name for name in ("maximum", "minimum", "remainder", "fmod", "floor_divide")}
BINARY |= {f"{kind}_{name}": f"{kind}_{name}" for kind in ("logical", "bitwise") for name in ("and", "or", "xor")}
COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}

COMPUTING: dict[str, Entry] = {
    **{name: _elementwise(name) for name in ALIKE.split()},
    **{name: _elementwise(ours) for name, ours in RENAMED.items()},
    **{name: _elementwise(ours, "other") for name, ours in BINARY.items()},
    **{name: _comparison(ours) for name, ours in COMPARISONS.items()},
    **{name: _reduction(name) for name in ("any", "all", "argmax", "argmin")},
    **for_each("clamp clamp_min clamp_max", _clamp),
    "mm": lambda a: Call("linear", a.x, Call("swapaxes", a.mat2, 0, 1)),
    "bmm": lambda a: Call("matmul", a.x, a.mat2),
    "add": _sum_of("add", "x", "other"),
    "sub": _sum_of("subtract", "x", "other"),
    "rsub": _sum_of("subtract", "other", "x"),
    "div": _divide,
    "pow": _power,
    "round": lambda a: Call("round", a.x, a.decimals or 0),
    "isnan": lambda a: Call("isnan", a.x),
    "isinf": lambda a: Call("isinf", a.x),
    "nan_to_num": lambda a: Call("nan_to_num", a.x, True, a.nan or 0.0, a.posinf, a.neginf),
    "where": lambda a: _where(a.condition, a.x, a.other, a.out),
    "masked_fill": lambda a: _where(a.mask, a.value, a.x, a.out),
    "lerp": lambda a: Call("add", a.x, Call("multiply", cast(a.weight, a.out.dtype), Call("subtract", a.end, a.x))),
    "addcmul": lambda a: Call("add", a.x, _scaled(Call("multiply", a.tensor1, a.tensor2), a.value, a.out.dtype)),
    "leaky_relu": _elementwise("leaky_relu", "negative_slope"),
    "_prelu_kernel": _elementwise("leaky_relu", "weight"),
    "threshold": _elementwise("threshold", "threshold", "value"),
    "hardtanh": _elementwise("hardtanh", "min_val", "max_val"),
    "hardswish": lambda a: Call("multiply", a.x, Call("hardsigmoid", a.x)),
    "elu": lambda a: Call("elu", a.x, a.alpha, a.scale, a.input_scale),
    "celu": lambda a: Call("elu", a.x, a.alpha, 1, 1 / a.alpha),
    "gelu": lambda a: Call("gelu" if a.approximate == "none" else "gelu_tanh", a.x),
    "softplus": lambda a: Call("softplus", a.x, a.beta, a.threshold),
    "log_sigmoid_forward": lambda a: [Call("log_sigmoid", a.x)],
    "glu": lambda a: Call(
        "multiply",
        Call("slice", a.x, axis_of(a), a.out.shape[a.dim]),
        Call("sigmoid", Call("slice", a.x, axis_of(a), a.out.shape[a.dim], None)),
    ),
    "addmm": lambda a: _product_and_sum(a, a.mat1, a.mat2),
    "baddbmm": lambda a: _product_and_sum(a, a.batch1, a.batch2),
    "mv": lambda a: Call("matmul", a.x, a.vec),
    "dot": lambda a: Call("matmul", a.x, a.tensor),
    "sum": lambda a: Call("sum", cast(a.x, a.out.dtype), _axes(a), bool(a.keepdim)),
    "mean": lambda a: Call("mean", cast(a.x, a.out.dtype), _axes(a), bool(a.keepdim)),
    "prod": lambda a: Call("reduce", cast(a.x, a.out.dtype), "prod", _axes(a), bool(a.keepdim)),
    "cumsum": lambda a: Call("cumsum", cast(a.x, a.out.dtype), a.dim),
    "amax": _reduction("max"),
    "amin": _reduction("min"),
    "max": _extreme("max"),
    "min": _extreme("min"),
    "sort": _sort,
    **for_each("adaptive_max_pool2d max_pool2d_with_indices", _max_pool),
    **for_each("_adaptive_avg_pool2d avg_pool2d", lambda a: Call("mean", _windows(a), -1, False)),
    "var": _variance,
    "std": lambda a: Call("root", _variance(a), 2),
    "linalg_vector_norm": _norm,
    "logsumexp": lambda a: Call("logsumexp", a.x, _axes(a), a.keepdim),
    "_softmax": lambda a: Call("softmax", a.x, a.dim),
    "_safe_softmax": lambda a: Call("safe_softmax", a.x, a.dim),
    "_log_softmax": lambda a: Call("log_softmax", a.x, a.dim),
    "native_layer_norm": _layer_norm,
    "native_group_norm": _group_norm,
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
}
