"""Weights that are being learned, with their slowly following copy and their optimiser's moments."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from canter.engine.networks import Array, Layout, Weights


class Adam(NamedTuple):
    b1: float
    b2: float
    eps: float
    weight_decay: float = 0  # AdamW's

    def direction(self, gradient: Array, learner: "Learner") -> tuple[Array, dict[str, Array]]:
        state = optax.ScaleByAdamState(learner.steps, learner.moments["exp_avg"], learner.moments["exp_avg_sq"])
        direction, state = optax.scale_by_adam(self.b1, self.b2, self.eps).update(gradient, state)
        if self.weight_decay:
            direction += self.weight_decay * learner.flat
        return direction, {"exp_avg": state.mu, "exp_avg_sq": state.nu}


class RmsProp(NamedTuple):
    decay: float
    eps: float
    eps_in_sqrt: bool  # as in TensorFlow

    def direction(self, gradient: Array, learner: "Learner") -> tuple[Array, dict[str, Array]]:
        scale = optax.scale_by_rms(self.decay, self.eps, eps_in_sqrt=self.eps_in_sqrt)
        direction, state = scale.update(gradient, optax.ScaleByRmsState(learner.moments["square_avg"]))
        return direction, {"square_avg": state.nu}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Learner:
    flat: Array
    flat_target: Array | None
    moments: dict[str, Array]  # by torch's names for them
    steps: Array  # one count, or with `trainable` one for each parameter
    layout: Layout = field(metadata={"static": True})
    optimizer: Adam | RmsProp = field(metadata={"static": True})
    trainable: Array | None = None  # of each parameter, once one is or has been frozen
    # torch's `.grad`, where a callback could read it, and whether a step has set it.
    gradient: Array | None = None
    has_gradient: Array | None = None

    @property
    def weights(self) -> Weights:
        return self.layout.unpack(self.flat)

    @property
    def target(self) -> Weights:
        return self.layout.unpack(self.flat_target)

    def descend(
        self, loss: Callable[[Weights], tuple[Array, Any]], learning_rate: Array, max_norm: Array | None = None
    ) -> tuple["Learner", Any]:
        """One step down `loss`, which returns its value and something to report."""
        gradients, report = jax.grad(loss, has_aux=True)(self.weights)
        if self.trainable is not None:  # a frozen parameter has no part in the norm
            gradients = [jnp.where(self.trainable[i], each, 0) for i, each in enumerate(jax.tree.leaves(gradients))]
        gradient = ravel_pytree(gradients)[0]
        if max_norm is not None:
            gradient *= jnp.minimum(max_norm / (jnp.linalg.norm(gradient) + 1e-6), 1)  # torch's formula
        after = (self._step if self.trainable is None else self._step_each_trainable)(gradient, learning_rate)
        return after if self.gradient is None else replace(
            after, gradient=gradient, has_gradient=jnp.array(True)
        ), report

    def accumulate(self, loss: Callable[[Weights], Array]) -> "Learner":
        """As `backward` does for a loss that only passes through these weights."""
        if self.gradient is None:
            return self
        return replace(self, gradient=self.gradient + ravel_pytree(jax.grad(loss)(self.weights))[0])

    def _step(self, gradient: Array, learning_rate: Array) -> "Learner":
        direction, moments = self.optimizer.direction(gradient, self)
        return replace(self, flat=self.flat - learning_rate * direction, moments=moments, steps=self.steps + 1)

    def _step_each_trainable(self, gradient: Array, learning_rate: Array) -> "Learner":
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

    def follow(self, tau: Array) -> "Learner":
        """target <- tau * weights + (1 - tau) * target"""
        return replace(self, flat_target=optax.incremental_update(self.flat, self.flat_target, tau))


Learners = dict[str, Learner]
