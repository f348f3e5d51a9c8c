"""XQC (Palenicek et al., 2025): CrossQ's joint batch, with target networks, categorical critics and unit weights."""

import math
from dataclasses import replace
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from canter.engine.algorithm import Network, ReplayBatch, Update
from canter.engine.atoms import atoms_of, project
from canter.engine.batch_norm import Training
from canter.engine.crossq import CrossQ
from canter.engine.layers import Array, Arrays
from canter.engine.train_state import TrainState, TrainStates


class Hyperparams(NamedTuple):
    learning_rate: Array
    tau: Array
    reward_scale: Array
    policy_delay: Array
    target_entropy: Array
    ent_coef_tensor: Array = math.nan  # the entropy coefficient, unless it is learned


class XQC(CrossQ):
    networks: ClassVar = {**CrossQ.networks, "critic": Network("critic.optimizer", target="critic_target")}
    hyperparams = Hyperparams  # type: ignore[assignment]
    may_start_early = False  # each env step changes `reward_scale`

    def _update_critic(
        self,
        states: TrainStates,
        hp: Hyperparams,  # type: ignore[override]
        batch: ReplayBatch,
        ent_coef: Array,
    ) -> tuple[TrainState, Array]:
        """Minimise the cross-entropy with r + discount * (Z(s', a') - alpha * log pi(a'|s')).

        Z is the distribution of whichever target network has the lower mean.
        """
        critic, size = states["critic"], len(batch.action)
        joint, next_log_prob = self._joint_batch(states["actor"], batch)
        chances = jax.nn.softmax(self.critic.apply(critic.target_params, Training(critic.stats), joint)[:, size:])
        lowest = chances[(chances * atoms_of(chances)).sum(axis=2).argmin(axis=0), jnp.arange(size)]
        soft_atoms = atoms_of(chances) - ent_coef * next_log_prob[:, None]
        target = project(hp.reward_scale * batch.reward + batch.discount * soft_atoms, lowest)

        def loss(params: Arrays) -> tuple[Array, Arrays]:
            stats = Training(critic.stats)
            logs = jax.nn.log_softmax(self.critic.apply(params, stats, joint)[:, :size])
            return -(target * logs).sum() / size, dict(stats)

        (value, stats), gradients = jax.value_and_grad(loss, has_aux=True)(critic.params)
        critic = with_unit_weights(critic.apply_gradients(gradients, hp.learning_rate))
        return replace(critic.polyak_update(hp.tau), stats=stats), value

    def _update_actor(self, states: TrainStates, hp: Hyperparams, batch: ReplayBatch, ent_coef: Array) -> Update:  # type: ignore[override]
        states, metrics = super()._update_actor(states, hp, batch, ent_coef)  # type: ignore[arg-type]
        return states | {"actor": with_unit_weights(states["actor"])}, metrics

    def _q_values(self, outputs: Array) -> Array:
        return (jax.nn.softmax(outputs) * atoms_of(outputs)).sum(axis=2)


def with_unit_weights(state: TrainState) -> TrainState:
    """Rescale each unit's incoming weights to length 1, except in the features extractor and in frozen layers."""
    params = state.params
    for index, (name, weight) in enumerate(state.params.items()):
        if weight.ndim == 2 and name.endswith(".weight") and not name.startswith("features_extractor"):
            unit = weight / jnp.maximum(jnp.linalg.norm(weight, axis=1, keepdims=True), 1e-12)
            params[name] = unit if state.trainable is None else jnp.where(state.trainable[index], unit, weight)
    return state.with_params(params)
