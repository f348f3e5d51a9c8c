"""SB3's actors and critics, as layers."""

import importlib
import itertools
import operator
from dataclasses import dataclass, replace

from canter.engine.choices import Bernoulli, Joint, JointEntries, MaskedCategorical, MultiCategorical
from canter.engine.distributions import Beta, Categorical, Distribution, Gaussian, Sde, SdeGaussian, Squashed
from canter.engine.layers import Array, Arrays, Carry, Layer, chain, namespace, stop_gradient


@dataclass(frozen=True)
class StochasticActor(Layer):
    """An actor that gives a distribution. As a layer, it gives the logits, or a Gaussian's most likely action."""

    action_net: Layer
    latent_net: Layer  # from the observations to the last hidden layer
    log_std: Layer | str | None = None  # a Gaussian's: a layer on that hidden layer, or the name of a parameter
    sde: Sde | None = None
    is_squashed: bool = False
    beta_bounds: tuple[tuple[float, ...], ...] = ()  # the actions' lows and widths
    counts: tuple[int, ...] = ()  # with several choices, how many values each has
    has_bits: bool = False
    joint: JointEntries | None = None

    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        output = self.action_net.apply(params, stats, self.latent_net.apply(params, stats, x, carry, starts))
        return namespace(output).tanh(output) if self.is_squashed else output

    def distribution(self, params: Arrays, stats: Arrays, observation: Array, masks: Array = None) -> Distribution:
        return self.head(params, stats, self.latent_net.apply(params, stats, observation), masks)

    def head(self, params: Arrays, stats: Arrays, latent: Array, masks: Array = None) -> Distribution:
        """Give the distribution for the last hidden layer. `masks` are like the logits, and true where allowed."""
        output = self.action_net.apply(params, stats, latent)
        if self.log_std is None:
            if self.counts:
                return MultiCategorical(output, self.counts, masks)
            if self.has_bits:
                return Bernoulli(output)
            if self.beta_bounds:
                return Beta(output, *self.beta_bounds)
            return Categorical(output) if masks is None else MaskedCategorical(output, output.shape[1:], masks)
        log_std = params[self.log_std] if isinstance(self.log_std, str) else self.log_std.apply(params, stats, latent)
        if self.joint:
            return Joint(output, log_std, self.joint)
        gaussian = SdeGaussian(output, log_std, latent, self.sde) if self.sde else Gaussian(output, log_std)
        return Squashed(gaussian) if self.is_squashed else gaussian

    def greedy(self, output: Array, masks: Array = None) -> Array:
        """Turn the layer's output into the most likely actions, in NumPy. A Beta distribution has no such method."""
        if self.joint:
            return Joint(output, None, self.joint).mode()
        if self.log_std is not None:
            return output
        if self.counts:
            return MultiCategorical(output, self.counts, masks).mode()
        if self.has_bits:
            return Bernoulli(output).mode()
        return output.argmax(axis=1) if masks is None else MaskedCategorical(output, output.shape[1:], masks).mode()


@dataclass(frozen=True, kw_only=True)
class ActorCritic(StochasticActor):
    value_net: Layer  # from the observations

    def value(self, params: Arrays, stats: Arrays, observation: Array) -> Array:
        return self.value_net.apply(params, stats, observation)[:, 0]

    def split(self) -> tuple[Layer, "ActorCritic"]:
        """Return the first layers that the actor and the critic share, and the rest. Their gradient then runs once."""
        actor, critic = chain(self.latent_net).layers, chain(self.value_net).layers
        count = len(list(itertools.takewhile(bool, map(operator.eq, actor, critic))))
        return chain(*actor[:count]), replace(self, latent_net=chain(*actor[count:]), value_net=chain(*critic[count:]))


@dataclass(frozen=True)
class Critics(Layer):
    """Q networks. The input is a pair of observations and actions, and the output is (critics, batch, outputs)."""

    features: Layer
    q_networks: tuple[Layer, ...]
    # Where they run as one batched product: for each parameter of the first network, its name in every network.
    # Each critic then stays on one core, where separate products would each be split between cores.
    stacks: tuple[tuple[str, ...], ...]
    learns_features: bool = True

    def apply(self, params: Arrays, stats: Arrays, x: Array, carry: Carry = None, starts: Array = None) -> Array:
        jax, (observation, action) = importlib.import_module("jax"), x
        features = self.features.apply(params, stats, observation, carry, starts)
        both = jax.numpy.concatenate([features if self.learns_features else stop_gradient(features), action], axis=1)
        if not self.stacks:
            return jax.numpy.stack([network.apply(params, stats, both) for network in self.q_networks])
        count = len(self.q_networks)
        stacked = {names[0]: jax.numpy.stack([params[name] for name in names[:count]]) for names in self.stacks}
        return jax.vmap(lambda one: self.q_networks[0].apply(one, stats, both))(stacked)

    def first(self) -> "Critics":
        """Return the first critic alone, as SB3's `q1_forward` runs it."""
        return replace(self, q_networks=self.q_networks[:1], learns_features=False)
