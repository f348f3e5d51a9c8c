"""The entries for the policies of on-policy algorithms, and their action distributions."""

from typing import Any

from sb3_contrib.ars.policies import ARSPolicy
from stable_baselines3.common import distributions
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import (
    MlpExtractor,
)

from canter.algos.policies.beta import BetaDistribution, BetaPolicy
from canter.algos.translate.translator import Entries, NotCoveredError, Translator, known_class
from canter.engine.distributions import EPSILON, Sde
from canter.engine.layers import Layer
from canter.engine.networks import ActorCritic


def _actor_critic(t: Translator, policy: ActorCriticPolicy) -> Layer:
    known_class(policy.mlp_extractor, [MlpExtractor])
    extractors = {policy.features_extractor, policy.pi_features_extractor, policy.vf_features_extractor}
    if policy.share_features_extractor and len(extractors) > 1:
        raise NotCoveredError("a shared features extractor that was replaced in part")
    distribution, action_net = distribution_of(policy), t.layer(policy.action_net)
    latent_net = t.features(policy, policy.pi_features_extractor, policy.mlp_extractor.policy_net)
    gaussians = distributions.DiagGaussianDistribution, distributions.StateDependentNoiseDistribution
    log_std = t.name(policy.log_std) if isinstance(policy.action_dist, gaussians) else None
    value_net = t.features(policy, policy.vf_features_extractor, policy.mlp_extractor.value_net, policy.value_net)
    return ActorCritic(action_net, latent_net, log_std, **distribution, value_net=value_net)


def distribution_of(actor: Any) -> dict[str, Any]:
    """Return the fields of a `StochasticActor` that say which distribution it has."""
    own, kind = actor.action_dist, type(actor.action_dist)
    if kind is BetaDistribution:
        return {"beta_bounds": (tuple(own.low.tolist()), tuple(own.width.tolist()))}
    if kind in (distributions.CategoricalDistribution, distributions.DiagGaussianDistribution):
        fields: dict[str, Any] = {"is_squashed": False}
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
    **dict.fromkeys([ActorCriticPolicy, BetaPolicy], _actor_critic),
    ARSPolicy: lambda t, m: t.features(m, m.features_extractor, m.action_net),
}
