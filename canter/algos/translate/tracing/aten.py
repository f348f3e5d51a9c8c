"""The entries for ATen's operators, into which torch breaks all its modules, functions and methods.

An entry takes the operator's arguments, and gives a `Call` for its result, or a list with one for each result.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from canter.algos.translate.errors import Untraceable


class Call:
    """One of the engine's operations, with arguments that may be tensors and other calls."""

    def __init__(self, operation: str, *arguments: Any) -> None:
        self.operation, self.arguments = operation, arguments


class Arguments(dict[str, Any]):
    """By their names in the operator's schema, with `x` for `self` and the result as `out`. The rest are None."""

    def __getattr__(self, name: str) -> Any:
        return self.get(name)


Entry = Callable[[Arguments], Any]


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def cast(value: Any, dtype: torch.dtype) -> Any:
    """NumPy, JAX and torch each promote types in their own way, so every operand gets torch's choice beforehand."""
    if isinstance(value, Tensor):
        return value if value.dtype is dtype else Call("astype", value, dtype_name(dtype))
    return np.array(value).astype(dtype_name(dtype))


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


def _axis(a: Arguments) -> int:
    return int(a.dim % max(a.x.ndim, 1))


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
        return [Call("reshape", each, shape) for each in (Call("gather", a.x, index, _axis(a)), index)]

    return entry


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


def checked(index: Tensor, size: int, may_be_negative: bool = False) -> Call:
    """An index that must be in range, as torch insists."""
    return Call("checked", index, -size if may_be_negative else 0, size)


def _embedding(a: Arguments) -> Call:
    if a.sparse or a.scale_grad_by_freq:
        raise Untraceable("uses an embedding with sparse or scale_grad_by_freq")
    rows = Call("index", a.weight, checked(a.indices, len(a.weight)))
    if a.padding_idx < 0:
        return rows
    is_padding = Call("expand_dims", Call("equal", a.indices, a.padding_idx), -1)
    return Call("where", is_padding, Call("stop_gradient", rows), rows)


def _index(a: Arguments) -> Call:
    if any(each is not None and each.dtype is torch.bool for each in a.indices):  # a constant, as the recorder sees to
        return Call("index", a.x, *a.indices)
    pairs = zip(a.indices, a.x.shape, strict=False)
    return Call("index", a.x, *(each if each is None else checked(each, size, True) for each, size in pairs))


def _index_put(a: Arguments) -> Call:
    mask, *others = a.indices
    if a.accumulate or others or mask.dtype is not torch.bool or a.get("values").ndim:
        raise Untraceable("assigns to elements that a tensor or a list picks")
    padded = Call("reshape", mask, (*mask.shape, *[1] * (a.x.ndim - mask.ndim)))
    return Call("where", padded, cast(a.get("values"), a.x.dtype), a.x)


def _split(a: Arguments) -> list[Call]:
    edges = np.cumsum([0, *(each.shape[a.dim] for each in a.out)]).tolist()
    return [Call("slice", a.x, _axis(a), *edges[index : index + 2], 1) for index in range(len(a.out))]


def _joined(operation: str) -> Entry:
    def entry(a: Arguments) -> Call:
        parts = (each for each in a.tensors if each.shape != (0,))  # which torch skips, whatever the others' shape
        return Call(operation, a.dim, *(cast(each, a.out.dtype) for each in parts))

    return entry


def _pad(a: Arguments) -> Call:
    widths = [*zip(a.pad[::2], a.pad[1::2], strict=True), *[(0, 0)] * a.x.ndim][: a.x.ndim]
    return Call("pad", a.x, tuple(reversed(widths)), cast(a.value, a.x.dtype))


def _filled(value: Any, out: Tensor) -> Call:
    return Call("broadcast_to", cast(value, out.dtype), tuple(out.shape))


def _arange(a: Arguments) -> Any:
    if a.out.is_floating_point():
        return a.out.numpy().copy()
    return Call("arange", a.start or 0, a.end, a.step or 1)  # so that it may count the rows


def _each(names: str, entry: Entry) -> dict[str, Entry]:
    return dict.fromkeys(names.split(), entry)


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

# Their results share their first argument's memory. Each call has that argument first, and plain data after it.
VIEWS: dict[str, Entry] = {
    **_each("view squeeze unsqueeze _reshape_alias", lambda a: Call("reshape", a.x, tuple(a.out.shape))),
    **_each("split split_with_sizes", _split),
    "alias": lambda a: Call("identity", a.x),
    "detach": lambda a: Call("stop_gradient" if a.x.requires_grad else "identity", a.x),
    "expand": lambda a: (
        Call("broadcast_to", a.x, tuple(a.out.shape)) if a.out.shape != a.x.shape else Call("identity", a.x)
    ),
    "t": lambda a: Call("swapaxes", a.x, 0, a.x.ndim - 1),
    "transpose": lambda a: Call("swapaxes", a.x, a.dim0, a.dim1),
    "permute": lambda a: Call("transpose", a.x, tuple(a.dims)),
    "slice": lambda a: Call("slice", a.x, _axis(a), a.start, a.end, a.step),
    "select": lambda a: Call("select", a.x, _axis(a), a.index),
    "unbind": lambda a: [Call("select", a.x, _axis(a), index) for index in range(len(a.out))],
    "diagonal": lambda a: Call("diagonal", a.x, a.offset, a.dim1, a.dim2),
}
# They read no more than a tensor's shape and type.
FACTORIES: dict[str, Entry] = {
    **_each("zeros zeros_like new_zeros empty empty_like new_empty", lambda a: _filled(0, a.out)),
    **_each("ones ones_like new_ones", lambda a: _filled(1, a.out)),
    **_each("full full_like new_full", lambda a: _filled(a.fill_value, a.out)),
    **_each("lift_fresh scalar_tensor eye linspace logspace", lambda a: a.out.numpy().copy()),
    "arange": _arange,
}
OPERATORS: dict[str, Entry] = {
    **VIEWS,
    **FACTORIES,
    **{name: _elementwise(name) for name in ALIKE.split()},
    **{name: _elementwise(ours) for name, ours in RENAMED.items()},
    **{name: _elementwise(ours, "other") for name, ours in BINARY.items()},
    **{name: _comparison(ours) for name, ours in COMPARISONS.items()},
    **{name: _reduction(name) for name in ("any", "all", "argmax", "argmin")},
    **_each("clone _to_copy", lambda a: cast(a.x, a.out.dtype)),
    **_each("clamp clamp_min clamp_max", _clamp),
    **_each("mm bmm", lambda a: Call("matmul", a.x, a.mat2)),
    **_each("unsafe_split unsafe_split_with_sizes", _split),
    "_unsafe_view": VIEWS["view"],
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
        Call("slice", a.x, _axis(a), a.out.shape[a.dim]),
        Call("sigmoid", Call("slice", a.x, _axis(a), a.out.shape[a.dim], None)),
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
    "embedding": _embedding,
    "index": _index,
    "index_put": _index_put,
    "index_select": lambda a: Call("index", a.x, *[None] * _axis(a), checked(a.index, a.x.shape[a.dim])),
    "gather": lambda a: Call("gather", a.x, checked(a.index, a.x.shape[a.dim]), _axis(a)),
    "cat": _joined("concatenate"),
    "stack": _joined("stack"),
    "repeat": lambda a: Call("tile", a.x, tuple(a.repeats)),
    "flip": lambda a: Call("flip", a.x, tuple(a.dims)),
    "roll": lambda a: Call("roll", a.x, tuple(a.shifts), tuple(a.dims) or None),
    "tril": lambda a: Call("tril", a.x, a.diagonal),
    "triu": lambda a: Call("triu", a.x, a.diagonal),
    "constant_pad_nd": _pad,
    "copy": lambda a: _filled(a.src, a.out),
    "fill": lambda a: _filled(a.value, a.out),
    "zero": lambda a: _filled(0, a.out),
}
