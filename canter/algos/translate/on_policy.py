"""The entries for the policies of on-policy algorithms, and their action distributions."""

from typing import Any

from sb3_contrib.ars.policies import ARSPolicy
from sb3_contrib.common.maskable import distributions as maskable
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common import distributions
from stable_baselines3.common.policies import ActorCriticPolicy

from canter.algos.policies.beta import BetaDistribution, BetaPolicy
from canter.algos.policies.joint import JointDistribution, JointPolicy
from canter.algos.translate.translator import Entries, NotCoveredError, Translator
from canter.engine.choices import JointEntries
from canter.engine.distributions import EPSILON, Sde
from canter.engine.layers import Layer
from canter.engine.lookup import with_lookup
from canter.engine.networks import ActorCritic

OF_ONE_CHOICE = distributions.CategoricalDistribution, maskable.MaskableCategoricalDistribution
OF_SEVERAL_CHOICES = (
    distributions.MultiCategoricalDistribution,
    maskable.MaskableMultiCategoricalDistribution,
    maskable.MaskableBernoulliDistribution,  # which has two logits for each bit
)


def check_extractors(policy: ActorCriticPolicy) -> None:
    extractors = {policy.features_extractor, policy.pi_features_extractor, policy.vf_features_extractor}
    if policy.share_features_extractor and len(extractors) > 1:
        raise NotCoveredError("a shared features extractor that was replaced in part")


def _actor_critic(t: Translator, policy: ActorCriticPolicy) -> Layer:
    check_extractors(policy)
    actor_half, critic_half = t.halves(policy.mlp_extractor)
    distribution, action_net = distribution_of(policy), t.layer(policy.action_net)
    latent_net = t.features(policy, policy.pi_features_extractor, actor_half)
    log_std = log_std_of(t, policy)
    value_net = t.features(policy, policy.vf_features_extractor, critic_half, policy.value_net)
    return ActorCritic(action_net, with_lookup(latent_net), log_std, **distribution, value_net=with_lookup(value_net))


def log_std_of(t: Translator, policy: Any) -> str | None:
    """Name the parameter that holds the deviations of the policy's Gaussian, if it has one."""
    if isinstance(policy.action_dist, JointDistribution):
        return t.name(policy.action_dist.log_std)
    gaussians = distributions.DiagGaussianDistribution, distributions.StateDependentNoiseDistribution
    return t.name(policy.log_std) if isinstance(policy.action_dist, gaussians) else None


def distribution_of(actor: Any) -> dict[str, Any]:
    """Return the fields of a `StochasticActor` that say which distribution it has."""
    own, kind = actor.action_dist, type(actor.action_dist)
    if kind is BetaDistribution:
        return {"beta_bounds": (tuple(own.low.tolist()), tuple(own.width.tolist()))}
    fields: dict[str, Any]
    if kind in (*OF_ONE_CHOICE, distributions.DiagGaussianDistribution):
        fields = {"is_squashed": False}
    elif kind in OF_SEVERAL_CHOICES:
        fields = {"is_squashed": False, "counts": tuple(map(int, own.action_dims))}
    elif kind is distributions.BernoulliDistribution:
        fields = {"is_squashed": False, "has_bits": True}
    elif kind is JointDistribution:
        entries = own.reals, own.choices, (own.slots < own.size).sum(1), own.lowest
        fields = {"is_squashed": False, "joint": JointEntries(*(tuple(each.tolist()) for each in entries))}
    elif kind is distributions.SquashedDiagGaussianDistribution:
        fields = {"is_squashed": True}
    elif kind is distributions.StateDependentNoiseDistribution:
        sde = Sde((own.latent_sde_dim, own.action_dim), own.use_expln, own.learn_features)
        fields = {"is_squashed": own.bijector is not None, "sde": sde}
    else:
        raise NotCoveredError(kind.__name__)
    if fields["is_squashed"] != actor.squash_output or getattr(own, "epsilon", EPSILON) != EPSILON:
        raise NotCoveredError(f"a {kind.__name__} with settings of its own")
    return fields


ON_POLICY: Entries = {
    **dict.fromkeys([ActorCriticPolicy, MaskableActorCriticPolicy, BetaPolicy, JointPolicy], _actor_critic),
    ARSPolicy: lambda t, m: t.features(m, m.features_extractor, m.action_net),
}
