"""The entries for the actors, critics and Q networks of off-policy algorithms."""

from typing import Any

from sb3_contrib.tqc import policies as tqc
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.dqn import policies as dqn
from stable_baselines3.sac import policies as sac
from stable_baselines3.td3 import policies as td3
from torch import nn

from canter.algos.translate.on_policy import distribution_of
from canter.algos.translate.translator import Entries, Translator
from canter.engine import layers
from canter.engine.layers import Layer, chain
from canter.engine.networks import Critics, StochasticActor


def _soft_actor(t: Translator, actor: Any) -> Layer:
    action_net, latent_net = t.layer(actor.mu), t.features(actor, actor.features_extractor, actor.latent_pi)
    limits = layers.Clip(sac.LOG_STD_MIN, sac.LOG_STD_MAX)
    log_std = t.name(actor.log_std) if actor.use_sde else chain(t.layer(actor.log_std), limits)
    return StochasticActor(action_net, latent_net, log_std, **distribution_of(actor))


def _critics(t: Translator, critic: ContinuousCritic | tqc.Critic) -> Layer:
    features, networks = t.features(critic, critic.features_extractor), tuple(map(t.layer, critic.q_networks))
    alone = [t.alone(network) for network in critic.q_networks]
    are_alike = len({(each.layer, *(tensor.shape for tensor in each.params.values())) for each in alone}) == 1
    has_norm = any(isinstance(module, nn.LayerNorm) for module in critic.q_networks[0].modules())
    names = (map(t.name, each.params.values()) for each in alone)
    stacks = tuple(zip(*names, strict=True)) if are_alike and not has_norm else ()  # XLA's batched LayerNorm is slow
    return Critics(features, networks, stacks, learns_features=not critic.share_features_extractor)


OFF_POLICY: Entries = {
    **dict.fromkeys([sac.Actor, tqc.Actor], _soft_actor),
    **dict.fromkeys([ContinuousCritic, tqc.Critic], _critics),
    **dict.fromkeys([td3.TD3Policy, sac.SACPolicy, tqc.TQCPolicy], lambda t, m: t.layer(m.actor)),
    td3.Actor: lambda t, m: t.features(m, m.features_extractor, m.mu),
    dqn.QNetwork: lambda t, m: t.features(m, m.features_extractor, m.q_net),
    dqn.DQNPolicy: lambda t, m: t.layer(m.q_net),
}
