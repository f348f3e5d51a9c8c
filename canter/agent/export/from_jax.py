"""Runs a policy that computes in JAX, as SBX's do, with torch's operations, so that ONNX export can trace it.

JAX traces one observation. Here each value gets one more axis in front, for the batch.
"""

import string
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import torch
from gymnasium import spaces
from jax.extend.core import Literal
from torch import Tensor

from canter.common.errors import CanterError

Value = Tensor | np.ndarray  # an array is a constant, and has no batch axis
ELEMENTWISE: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in ("add", "sub", "mul", "div", "neg", "abs", "sign", "square")},
    **{name: getattr(torch, name) for name in ("exp", "expm1", "log", "log1p", "sqrt", "rsqrt", "tanh", "erf")},
    **{name: getattr(torch, name) for name in ("sin", "cos", "eq", "ne", "lt", "le", "gt", "ge")},
    "max": torch.maximum,
    "min": torch.minimum,
    "logistic": torch.sigmoid,
    "select_n": lambda chooses_second, first, second: torch.where(chooses_second, second, first),
    **dict.fromkeys(("stop_gradient", "copy", "copy_p"), lambda value: value),
}
REDUCTIONS: dict[str, Any] = {"reduce_sum": torch.sum, "reduce_max": torch.amax, "reduce_min": torch.amin}


class JaxPolicy(torch.nn.Module):
    """The policy's deterministic action, before it is scaled to the env's bounds."""

    def __init__(self, policy: Any) -> None:
        super().__init__()
        self._space = space = policy.observation_space
        shape = (spaces.flatdim(space),) if isinstance(space, spaces.Dict) else space.shape
        example = jax.ShapeDtypeStruct((1, *shape), np.float32)
        try:
            self._program = jax.make_jaxpr(lambda batch: policy._predict(batch, deterministic=True))(example)
        except TypeError:
            raise CanterError(f"{type(policy).__name__} computes in neither torch nor JAX alone.") from None

    def forward(self, observation: Any) -> Tensor:
        if isinstance(self._space, spaces.Dict):  # as SBX joins the parts
            observation = torch.cat([observation[key].flatten(1).float() for key in self._space], 1)
        (action,) = _run(self._program, [observation.float()[:, None]])
        return _tensor(action)[:, 0]


def _run(program: Any, inputs: Sequence[Value]) -> list[Value]:
    """Compute only what the outputs need, since a policy also computes what sampling would need."""
    jaxpr = getattr(program, "jaxpr", program)
    constants = map(np.asarray, getattr(program, "consts", ()))
    values: dict[Any, Value] = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))
    needed, steps = {each for each in jaxpr.outvars if not isinstance(each, Literal)}, []
    for step in reversed(jaxpr.eqns):
        if needed.intersection(step.outvars):
            steps.append(step)
            needed |= {each for each in step.invars if not isinstance(each, Literal)}

    def read(variable: Any) -> Value:
        is_constant = isinstance(variable, Literal)
        return np.asarray(variable.val, variable.aval.dtype) if is_constant else values[variable]

    for step in reversed(steps):
        arguments = list(map(read, step.invars))
        if inner := step.params.get("jaxpr") or step.params.get("call_jaxpr"):
            if step.primitive.name == "scan":
                raise CanterError("the policy has a loop in JAX, which cannot be put into an ONNX graph.")
            results = _run(inner, arguments)
        else:
            results = [_operation(step, list(map(_tensor, arguments)))]
        values |= zip(step.outvars, results, strict=True)
    return list(map(read, jaxpr.outvars))


def _tensor(value: Value) -> Tensor:
    return value if isinstance(value, Tensor) else torch.from_numpy(np.array(value))[None]


def _operation(step: Any, arguments: list[Tensor]) -> Tensor:
    name, options, result = step.primitive.name, step.params, step.outvars[0].aval
    if name in ELEMENTWISE:  # whose arguments have the result's number of axes, or are scalars
        return ELEMENTWISE[name](*(each[(..., *[None] * (result.ndim + 1 - each.ndim))] for each in arguments))
    if name == "dot_general":
        return torch.einsum(_formula(step), *arguments)
    first = arguments[0] if arguments else torch.empty(0)
    if name in ("reshape", "squeeze") and not (name == "reshape" and options["dimensions"]):
        return first.reshape(-1, *result.shape)
    if name == "broadcast_in_dim":
        sizes = dict(zip(options["broadcast_dimensions"], first.shape[1:], strict=True))
        return first.reshape(-1, *(sizes.get(axis, 1) for axis in range(result.ndim))).expand(-1, *result.shape)
    if name == "convert_element_type":
        return first.to(_tensor(np.zeros((), result.dtype)).dtype)
    if name == "integer_pow":
        return first ** options["y"]
    if name in REDUCTIONS:
        return REDUCTIONS[name](first, [axis + 1 for axis in options["axes"]]) if options["axes"] else first
    if name == "argmax":
        return first.argmax(options["axes"][0] + 1)
    raise CanterError(f"the policy uses JAX's {name}, which cannot be put into an ONNX graph.")


def _formula(step: Any) -> str:
    """Write a `dot_general` for `einsum`."""
    letters = iter(string.ascii_letters)
    left, right = ([next(letters) for _ in range(each.aval.ndim)] for each in step.invars)
    summed, batched = step.params["dimension_numbers"]
    for of_left, of_right in (*zip(*summed, strict=True), *zip(*batched, strict=True)):
        right[of_right] = left[of_left]
    free = [letter for letter in left + right if (letter in left) != (letter in right)]
    result = [*(left[axis] for axis in batched[0]), *free]
    return f"...{''.join(left)},...{''.join(right)}->...{''.join(result)}"
