"""sb3-contrib's RecurrentPPO: PPO's loss on minibatches of whole sequences, which start from their stored memory."""

from dataclasses import dataclass
from typing import NamedTuple

from canter.engine.distributions import Distribution
from canter.engine.layers import Array, Arrays, stop_gradient
from canter.engine.lstm import lstm_layer
from canter.engine.ppo import PPO
from canter.engine.recurrent_networks import RecurrentActorCritic, Trunk
from canter.engine.sequences import Packing


class SequenceBatch(NamedTuple):
    """A `RolloutBatch` whose rows are in the order of its `packing`."""

    observation: Array
    action: Array
    old_log_prob: Array
    old_value: Array
    advantage: Array
    returns: Array
    masks: Array
    packing: Packing
    # The memories that sequences start from, for the actor and the critic: hidden states and cells, each of the shape
    # (memories, layers, units). Only a few are not the first one, which is all zeros.
    memories: tuple[tuple[Array, Array], tuple[Array, Array]]
    memory_index: Array  # for each row; 0 unless a sequence starts there


@dataclass(frozen=True)
class RecurrentPPO(PPO):
    policy: RecurrentActorCritic

    def evaluate(self, params: Arrays, stats: Arrays, batch: SequenceBatch) -> tuple[Distribution, Array]:  # type: ignore[override]
        def unroll(trunk: Trunk, x: Array, memories: tuple[Array, Array]) -> Array:
            for layer, names in enumerate(trunk.lstm):
                hidden, cell = (part[:, layer][batch.memory_index] for part in memories)
                x = lstm_layer([params[name] for name in names], x, hidden, cell, batch.packing)
            return trunk.plain.apply(params, stats, x) if trunk.plain else x

        policy = self.policy
        for_actor, for_critic = policy.features(params, stats, batch.observation)
        for_actor = unroll(policy.actor, for_actor, batch.memories[0])
        for_critic = unroll(policy.critic, for_critic, batch.memories[1]) if policy.critic else stop_gradient(for_actor)
        return policy.distribution(params, stats, for_actor, batch.masks), policy.value(params, stats, for_critic)
