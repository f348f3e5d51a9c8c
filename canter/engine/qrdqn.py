"""QR-DQN (Dabney et al., 2018), as SB3-Contrib has it: DQN whose network gives quantiles of the return."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp

from canter.engine.algorithm import Network, ReplayBatch
from canter.engine.dqn import QLearning
from canter.engine.layers import Array, Arrays, namespace
from canter.engine.quantiles import QuantileNetwork
from canter.engine.tqc import quantile_loss


@dataclass(frozen=True)
class QRDQN(QLearning):
    quantile_net: QuantileNetwork

    networks: ClassVar = {"quantile_net": Network("policy.optimizer", target="quantile_net_target")}

    def td_target(self, target_params: Arrays, stats: Arrays, batch: ReplayBatch) -> Array:
        """y = r + discount * Z_target(s', a'), where a' is the action whose quantiles have the highest mean."""
        quantiles = self.quantile_net.quantiles(target_params, stats, batch.next_observation)
        greedy = quantiles.mean(axis=1, keepdims=True).argmax(axis=2, keepdims=True)
        return batch.reward + batch.discount * namespace(greedy).take_along_axis(quantiles, greedy, axis=2)[..., 0]

    def loss(
        self, params: Arrays, stats: Arrays, batch: ReplayBatch, target: Array, weight: Array
    ) -> tuple[Array, Array]:
        """The quantile Huber loss of Z(s, a), summed over its quantiles. The TD error is that of their mean."""
        quantiles = self.quantile_net.quantiles(params, stats, batch.observation)
        chosen = jnp.sum(quantiles * (batch.action == jnp.arange(quantiles.shape[2]))[:, None], axis=2)
        return chosen.shape[1] * quantile_loss(chosen[None], target, weight), (chosen - target).mean(axis=1)
