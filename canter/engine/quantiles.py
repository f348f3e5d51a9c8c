"""QR-DQN's network, as a layer. It is apart from the update so that acting imports no JAX."""

from dataclasses import dataclass

from canter.engine.layers import Array, Arrays, Carry, Layer


@dataclass(frozen=True)
class QuantileNetwork(Layer):
    """As a layer, it gives each action's Q value, which is the mean of its quantiles."""

    net: Layer
    n_quantiles: int

    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        return self.quantiles(params, stats, x).sum(axis=1) / self.n_quantiles

    def quantiles(self, params: Arrays, stats: Arrays, observation: Array) -> Array:
        """Return them as (batch, quantiles, actions)."""
        output = self.net.apply(params, stats, observation)
        return output.reshape(len(output), self.n_quantiles, -1)
