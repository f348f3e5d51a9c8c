"""PPO (Schulman et al., 2017), as SB3 has it. It has A2C's network and acts as A2C does."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from canter.engine.a2c import A2C
from canter.engine.algorithm import Metrics, RolloutBatch, Update
from canter.engine.layers import Array, Arrays
from canter.engine.train_state import TrainStates


class Hyperparams(NamedTuple):
    learning_rate: Array
    max_grad_norm: Array
    ent_coef: Array
    vf_coef: Array
    clip_range: Array
    clip_range_vf: Array = math.inf
    target_kl: Array = math.inf


class PPO(A2C):
    hyperparams = Hyperparams  # type: ignore[assignment]
    uses_minibatches = True

    def update(self, states: TrainStates, hp: Hyperparams, batch: RolloutBatch, step: Array) -> Update:  # type: ignore[override]
        """L = -mean(min(r * A, clip(r, 1 - e, 1 + e) * A)) + A2C's other terms, where r = pi(a|s) / pi_old(a|s)."""
        state, advantage = states["policy"], self.advantage(batch)

        def loss(params: Arrays) -> tuple[Array, Metrics]:
            distribution, value = self.evaluate(params, state.stats, batch)
            log_ratio = distribution.log_prob(batch.action) - batch.old_log_prob
            ratio = jnp.exp(log_ratio)
            surrogates = ratio * advantage, jnp.clip(ratio, 1 - hp.clip_range, 1 + hp.clip_range) * advantage
            policy_loss = -jnp.minimum(*surrogates).mean()
            entropy_loss = -distribution.entropy(batch.action).mean()

            if hp.clip_range_vf is not math.inf:
                value = batch.old_value + jnp.clip(value - batch.old_value, -hp.clip_range_vf, hp.clip_range_vf)
            value_loss = jnp.mean((value - batch.returns) ** 2)

            total = policy_loss + hp.ent_coef * entropy_loss + hp.vf_coef * value_loss
            return total, {
                "loss": total,
                "policy_gradient_loss": policy_loss,
                "entropy_loss": entropy_loss,
                "value_loss": value_loss,
                "approx_kl": jnp.mean(ratio - 1 - log_ratio),
                "clip_fraction": jnp.mean(jnp.abs(ratio - 1) > hp.clip_range),
            }

        gradients, metrics = self.average(jax.grad(loss, has_aux=True)(state.params))
        updated = state.apply_gradients(gradients, hp.learning_rate, hp.max_grad_norm)
        if hp.target_kl is math.inf:  # choosing between two states passes over all the weights
            return {"policy": updated}, metrics
        stops = metrics["approx_kl"] > 1.5 * hp.target_kl
        kept = jax.tree.map(lambda old, new: jnp.where(stops, old, new), state, updated)
        return {"policy": kept}, metrics | {"stops": stops}

    def summarize(self, metrics: Metrics, hp: Hyperparams) -> dict[str, float]:
        """SB3 logs the last loss, the last epoch's KL divergence, and the means of the rest."""
        epoch = metrics.pop("epoch")
        last = {"loss": metrics["loss"][-1:], "approx_kl": metrics["approx_kl"][epoch == epoch[-1]]}
        logged = super().summarize(metrics | last, hp) | {"clip_range": hp.clip_range}
        return logged if hp.clip_range_vf == math.inf else logged | {"clip_range_vf": hp.clip_range_vf}
