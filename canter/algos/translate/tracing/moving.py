"""The entries for operators that make, view, pick or join values, and compute nothing."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from canter.algos.translate.errors import Untraceable
from canter.algos.translate.tracing.calls import Arguments, Call, Entry, axis_of, cast, checked, for_each


def _as_strided(a: Arguments) -> Call:
    """torch's average pooling calls it only to change the strides of axes of length 1."""
    strides = zip(a.size, a.stride, a.x.stride(), strict=False)
    if (
        tuple(a.size) != a.x.shape
        or a.storage_offset is not None
        or any(n > 1 and new != old for n, new, old in strides)
    ):
        raise Untraceable("uses the operation as_strided")
    return Call("identity", a.x)


def _split(a: Arguments) -> list[Call]:
    edges = np.cumsum([0, *(each.shape[a.dim] for each in a.out)]).tolist()
    return [Call("slice", a.x, axis_of(a), *edges[index : index + 2], 1) for index in range(len(a.out))]


def _filled(value: Any, out: Tensor) -> Call:
    return Call("broadcast_to", cast(value, out.dtype), tuple(out.shape))


def _arange(a: Arguments) -> Any:
    if a.out.is_floating_point():
        return a.out.numpy().copy()
    return Call("arange", a.start or 0, a.end, a.step or 1)  # so that it may count the rows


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
    if a.accumulate or others or mask.dtype is not torch.bool or a["values"].ndim:
        raise Untraceable("assigns to elements that a tensor or a list picks")
    padded = Call("reshape", mask, (*mask.shape, *[1] * (a.x.ndim - mask.ndim)))
    return Call("where", padded, cast(a["values"], a.x.dtype), a.x)


def _scatter(a: Arguments) -> Call:
    """Only of one number, which is how one-hot vectors are often made."""
    axis, others = axis_of(a), [np.delete(each.shape, a.dim).tolist() for each in (a.x, a.index)]
    if a.value is None or a.reduce or others[0] != others[1]:
        raise Untraceable("uses the operation scatter")
    size = a.x.shape[axis]
    hits = Call("reduce", Call("one_hot", checked(a.index, size), size), "any", axis, False)
    return Call("where", Call("moveaxis", hits, -1, axis), cast(a.value, a.x.dtype), a.x)


def _joined(operation: str) -> Entry:
    def entry(a: Arguments) -> Call:
        parts = (each for each in a.tensors if each.shape != (0,))  # which torch skips, whatever the others' shape
        return Call(operation, a.dim, *(cast(each, a.out.dtype) for each in parts))

    return entry


def _pad(a: Arguments) -> Call:
    widths = [*zip(a.pad[::2], a.pad[1::2], strict=True), *[(0, 0)] * a.x.ndim][: a.x.ndim]
    return Call("pad", a.x, tuple(reversed(widths)), cast(a.value, a.x.dtype))


# Their results share their first argument's memory. Each call has that argument first, and plain data after it.
VIEWS: dict[str, Entry] = {
    **for_each("view squeeze unsqueeze _reshape_alias", lambda a: Call("reshape", a.x, tuple(a.out.shape))),
    **for_each("split split_with_sizes", _split),
    "alias": lambda a: Call("identity", a.x),
    "detach": lambda a: Call("stop_gradient" if a.x.requires_grad else "identity", a.x),
    "expand": lambda a: (
        Call("broadcast_to", a.x, tuple(a.out.shape)) if a.out.shape != a.x.shape else Call("identity", a.x)
    ),
    "t": lambda a: Call("swapaxes", a.x, 0, a.x.ndim - 1),
    "transpose": lambda a: Call("swapaxes", a.x, a.dim0, a.dim1),
    "as_strided": _as_strided,
    "permute": lambda a: Call("transpose", a.x, tuple(a.dims)),
    "slice": lambda a: Call("slice", a.x, axis_of(a), a.start, a.end, a.step),
    "select": lambda a: Call("select", a.x, axis_of(a), a.index),
    "unbind": lambda a: [Call("select", a.x, axis_of(a), index) for index in range(len(a.out))],
    "diagonal": lambda a: Call("diagonal", a.x, a.offset, a.dim1, a.dim2),
}
# They read no more than a tensor's shape and type.
FACTORIES: dict[str, Entry] = {
    **for_each("zeros zeros_like new_zeros empty empty_like new_empty", lambda a: _filled(0, a.out)),
    **for_each("ones ones_like new_ones", lambda a: _filled(1, a.out)),
    **for_each("full full_like new_full", lambda a: _filled(a.fill_value, a.out)),
    **for_each("lift_fresh scalar_tensor eye linspace logspace", lambda a: a.out.numpy().copy()),
    "arange": _arange,
}
MOVING: dict[str, Entry] = {
    **VIEWS,
    **FACTORIES,
    **for_each("clone _to_copy", lambda a: cast(a.x, a.out.dtype)),
    **for_each("unsafe_split unsafe_split_with_sizes", _split),
    "_unsafe_view": VIEWS["view"],
    "scatter": _scatter,
    "embedding": _embedding,
    "index": _index,
    "index_put": _index_put,
    "index_select": lambda a: Call("index", a.x, *[None] * axis_of(a), checked(a.index, a.x.shape[a.dim])),
    "gather": lambda a: Call("gather", a.x, checked(a.index, a.x.shape[a.dim]), axis_of(a)),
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
