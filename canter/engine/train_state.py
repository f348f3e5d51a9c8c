"""One network's parameters while it learns, with its target, its statistics and its optimiser's state."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import optax

from canter.engine.layers import Array, Arrays


class Layout(NamedTuple):
    """Where each parameter lies in one flat vector. Every array that a compiled call takes or gives costs time."""

    names: tuple[str, ...]
    shapes: tuple[tuple[int, ...], ...]

    def spans(self) -> list[slice]:
        edges = itertools.accumulate(map(math.prod, self.shapes), initial=0)
        return [slice(start, stop) for start, stop in itertools.pairwise(edges)]

    def unpack(self, flat: Array) -> Arrays:
        return {name: flat[span].reshape(shape) for name, shape, span in zip(*self, self.spans(), strict=True)}

    def pack(self, arrays: Arrays) -> Array:
        # On several threads, XLA would fuse a concatenation with what computes its parts, into one very slow loop.
        spans = self.spans()
        flat = jax.lax.optimization_barrier(jnp.zeros(spans[-1].stop))  # or XLA would pad the first part, slowly
        for name, span in zip(self.names, spans, strict=True):
            part = jax.lax.optimization_barrier(arrays[name].ravel())
            flat = jax.lax.dynamic_update_slice(flat, part, (span.start,))
        return flat


class Adam(NamedTuple):
    b1: float
    b2: float
    eps: float
    weight_decay: float  # AdamW's

    def direction(self, gradient: Array, state: "TrainState") -> tuple[Array, Arrays]:
        moments = optax.ScaleByAdamState(state.steps, state.moments["exp_avg"], state.moments["exp_avg_sq"])
        direction, moments = optax.scale_by_adam(self.b1, self.b2, self.eps).update(gradient, moments)
        if self.weight_decay:
            direction += self.weight_decay * state.flat
        return direction, {"exp_avg": moments.mu, "exp_avg_sq": moments.nu}


class RmsProp(NamedTuple):
    decay: float
    eps: float
    eps_in_sqrt: bool  # as in TensorFlow

    def direction(self, gradient: Array, state: "TrainState") -> tuple[Array, Arrays]:
        scale = optax.scale_by_rms(self.decay, self.eps, eps_in_sqrt=self.eps_in_sqrt)
        direction, moments = scale.update(gradient, optax.ScaleByRmsState(state.moments["square_avg"]))
        return direction, {"square_avg": moments.nu}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TrainState:
    layout: Layout = field(metadata={"static": True})
    optimizer: Adam | RmsProp = field(metadata={"static": True})
    flat: Array
    flat_target: Array | None
    stats: Arrays
    moments: Arrays  # flat, under torch's names for them
    steps: Array  # the optimiser's count; with `trainable`, one for each parameter
    trainable: Array | None = None  # a flag for each parameter, once one is or has been frozen
    # torch's `.grad`, where a callback could read it, and whether a step has set it.
    gradient: Array | None = None
    has_gradient: Array | None = None

    @property
    def params(self) -> Arrays:
        return self.layout.unpack(self.flat)

    @property
    def target_params(self) -> Arrays:
        return self.layout.unpack(self.flat_target)

    def with_params(self, params: Arrays) -> Self:
        """Take parameters that were found without the optimiser, as by a line search."""
        return replace(self, flat=self.layout.pack(params))

    def apply_gradients(self, gradients: Arrays, learning_rate: Array, max_grad_norm: Array = None) -> Self:
        """Take one optimiser step, after torch's clipping: g <- g * min(max_grad_norm / (|g| + 1e-6), 1)."""
        if self.trainable is not None:  # a frozen parameter has no part in the norm
            flags = zip(self.layout.names, self.trainable, strict=True)
            gradients = {name: jnp.where(is_trainable, gradients[name], 0) for name, is_trainable in flags}
        gradient = self.layout.pack(gradients)
        if max_grad_norm is not None:
            gradient *= jnp.minimum(max_grad_norm / (jnp.linalg.norm(gradient) + 1e-6), 1)
        state = (self._step if self.trainable is None else self._step_each_trainable)(gradient, learning_rate)
        return state if self.gradient is None else replace(state, gradient=gradient, has_gradient=jnp.array(True))

    def accumulate_gradients(self, loss: Callable[[Arrays], Array]) -> Self:
        """Add to `.grad`, as torch's `backward` does for a loss that only passes through this network."""
        if self.gradient is None:
            return self
        return replace(self, gradient=self.gradient + self.layout.pack(jax.grad(loss)(self.params)))

    def polyak_update(self, tau: Array) -> Self:
        """target <- tau * params + (1 - tau) * target"""
        return replace(self, flat_target=optax.incremental_update(self.flat, self.flat_target, tau))

    def _step(self, gradient: Array, learning_rate: Array) -> Self:
        direction, moments = self.optimizer.direction(gradient, self)
        return replace(self, flat=self.flat - learning_rate * direction, moments=moments, steps=self.steps + 1)

    def _step_each_trainable(self, gradient: Array, learning_rate: Array) -> Self:
        assert self.trainable is not None
        parts = []
        for index, span in enumerate(self.layout.spans()):
            moments = {name: moment[span] for name, moment in self.moments.items()}
            before = replace(self, flat=self.flat[span], moments=moments, steps=self.steps[index])
            after = before._step(gradient[span], learning_rate)
            choose = functools.partial(jnp.where, self.trainable[index])
            parts.append(jax.tree.map(choose, (after.flat, after.moments), (before.flat, before.moments)))
        flat, moments = jax.tree.map(lambda *pieces: jnp.concatenate(pieces), *parts)
        return replace(self, flat=flat, moments=moments, steps=self.steps + self.trainable)


TrainStates = dict[str, TrainState]
