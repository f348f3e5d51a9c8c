"""TRPO (Schulman et al., 2015), as sb3-contrib has it: one step of the actor, then epochs of the critic's updates."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from canter.engine.a2c import A2C
from canter.engine.algorithm import RolloutBatch, Update
from canter.engine.layers import Array, Arrays
from canter.engine.train_state import TrainStates

SOLVED = 1e-10  # the squared residual at which conjugate gradients stop


class Hyperparams(NamedTuple):
    learning_rate: Array
    target_kl: Array
    cg_max_steps: Array
    cg_damping: Array
    line_search_max_iter: Array
    line_search_shrinking_factor: Array


class ActorBatch(NamedTuple):
    """The samples of the actor's step. The last two fields are laid out as the flat parameters are."""

    observation: Array
    action: Array
    old_log_prob: Array
    advantage: Array
    is_searched: Array  # whether the step may change the weight
    first_guess: Array  # of the step's direction, and 0 where it may not


class TRPO(A2C):
    """Its own updates are the critic's. They change only what the train state has as `trainable`."""

    hyperparams = Hyperparams  # type: ignore[assignment]
    uses_minibatches = True

    @functools.cached_property
    def actor_step(self) -> "ActorStep":
        return ActorStep(self.policy, self.normalize_advantage)

    def update(self, states: TrainStates, hp: Hyperparams, batch: RolloutBatch, step: Array) -> Update:  # type: ignore[override]
        """L = mean((V(s) - R)^2), without clipping."""
        state = states["policy"]

        def loss(params: Arrays) -> Array:
            return jnp.mean((self.policy.value(params, state.stats, batch.observation) - batch.returns) ** 2)

        value_loss, gradients = jax.value_and_grad(loss)(state.params)
        return {"policy": state.apply_gradients(gradients, hp.learning_rate)}, {"value_loss": value_loss}


class ActorStep(A2C):
    hyperparams = Hyperparams  # type: ignore[assignment]

    def update(self, states: TrainStates, hp: Hyperparams, batch: ActorBatch, step: Array) -> Update:  # type: ignore[override]
        """Raise mean(A * pi(a|s) / pi_old(a|s)) along the natural gradient, while KL(pi || pi_old) < target_kl."""
        state, advantage = states["policy"], self.advantage(batch)  # type: ignore[arg-type]

        def distribution_at(flat: Array) -> Any:
            return self.policy.distribution(state.layout.unpack(flat), state.stats, batch.observation)

        def objective_of(distribution: Any) -> Array:
            return jnp.mean(advantage * jnp.exp(distribution.log_prob(batch.action) - batch.old_log_prob))

        objective, gradient = jax.value_and_grad(lambda flat: objective_of(distribution_at(flat)))(state.flat)
        old, kl = distribution_at(state.flat).parameters(), distribution_at(state.flat).kl
        fisher = fisher_product(lambda flat: distribution_at(flat).parameters(), kl, state.flat)

        def product(vector: Array) -> Array:
            return jnp.where(batch.is_searched, fisher(vector), 0) + hp.cg_damping * vector

        gradient = jnp.where(batch.is_searched, gradient, 0)
        direction = conjugate_gradients(product, gradient, batch.first_guess, hp.cg_max_steps)
        longest = jnp.sqrt(2 * hp.target_kl / direction.dot(product(direction)))

        def try_step(search: tuple[Array, ...]) -> tuple[Array, ...]:
            tries, length = search[:2]
            flat = jnp.where(batch.is_searched, state.flat + length * direction, state.flat)
            distribution = distribution_at(flat)
            reached, divergence = objective_of(distribution), kl(distribution.parameters(), old).mean()
            is_found = (divergence < hp.target_kl) & (reached > objective)
            return tries + 1, length * hp.line_search_shrinking_factor, is_found, flat, reached, divergence

        unchanged = state.flat, objective, jnp.zeros(())
        _, _, is_found, *found = jax.lax.while_loop(
            lambda search: (search[0] < hp.line_search_max_iter) & ~search[2], try_step, (0, longest, False, *unchanged)
        )
        flat, objective, divergence = (jnp.where(is_found, *pair) for pair in zip(found, unchanged, strict=True))
        metrics = {"policy_objective": objective, "kl_divergence_loss": divergence, "is_line_search_success": is_found}
        return {"policy": replace(state, flat=flat)}, metrics


def fisher_product(
    parameters_at: Callable[[Array], Any], kl: Callable[[Any, Any], Array], flat: Array
) -> Callable[[Array], Array]:
    """Return v -> H v, where H is the Hessian at `flat` of the mean KL divergence from the distribution at `flat`.

    The divergence is least there, so H = J' M J, with the network's Jacobian J and the Hessian M by the distribution's
    parameters. That takes half the work of differentiating the network twice.
    """
    old, jacobian = jax.linearize(parameters_at, flat)
    _, hessian = jax.linearize(jax.grad(lambda new: kl(new, old).mean()), old)
    return lambda vector: jax.linear_transpose(jacobian, flat)(hessian(jacobian(vector)))[0]


def conjugate_gradients(product: Callable[[Array], Array], target: Array, guess: Array, max_steps: Array) -> Array:
    """Improve a guess at the x for which product(x) = target."""

    def improve(solver: tuple[Array, ...]) -> tuple[Array, ...]:
        steps, error, x, residual, direction = solver
        image = product(direction)
        length = error / direction.dot(image)
        residual -= length * image
        new_error = residual.dot(residual)
        return steps + 1, new_error, x + length * direction, residual, residual + new_error / error * direction

    residual = target - product(guess)
    start = 0, residual.dot(residual), guess, residual, residual
    return jax.lax.while_loop(lambda solver: (solver[0] < max_steps) & ~(solver[1] < SOLVED), improve, start)[2]
