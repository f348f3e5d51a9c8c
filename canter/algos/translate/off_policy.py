"""The entries for the actors, critics and Q networks of off-policy algorithms."""

from typing import Any

from sb3_contrib.common.torch_layers import BatchRenorm1d
from sb3_contrib.crossq import policies as crossq
from sb3_contrib.qrdqn import policies as qrdqn
from sb3_contrib.tqc import policies as tqc
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.dqn import policies as dqn
from stable_baselines3.sac import policies as sac
from stable_baselines3.td3 import policies as td3
from torch import nn

from canter.algos.translate.on_policy import distribution_of
from canter.algos.translate.translator import Entries, NotCoveredError, Translator, known_class
from canter.algos.xqc.policies import BatchNormMlp
from canter.engine import layers
from canter.engine.batch_norm import BatchNorm, BatchRenorm
from canter.engine.layers import Layer, chain
from canter.engine.networks import Critics, StochasticActor
from canter.engine.quantiles import QuantileNetwork


def _soft_actor(t: Translator, actor: Any) -> Layer:
    action_net, features = t.layer(actor.mu), t.features(actor, actor.features_extractor)
    hidden = _renormalized(t, actor.latent_pi) if isinstance(actor, crossq.Actor) else t.layer(actor.latent_pi)
    limits = layers.Clip(sac.LOG_STD_MIN, sac.LOG_STD_MAX)
    log_std = t.name(actor.log_std) if actor.use_sde else chain(t.layer(actor.log_std), limits)
    return StochasticActor(action_net, chain(features, hidden), log_std, **distribution_of(actor))


def _critics(t: Translator, critic: ContinuousCritic | tqc.Critic) -> Layer:
    features, networks = t.features(critic, critic.features_extractor), tuple(map(t.layer, critic.q_networks))
    alone = [t.alone(network) for network in critic.q_networks]
    are_alike = len({(each.layer, *(tensor.shape for tensor in each.params.values())) for each in alone}) == 1
    has_norm = any(isinstance(module, nn.LayerNorm | nn.BatchNorm1d) for module in critic.q_networks[0].modules())
    names = (map(t.name, each.params.values()) for each in alone)
    # For two critics, stacking the weights costs more than it saves. XLA's batched LayerNorm is slow too,
    # and a batch norm's statistics are not stacked.
    stacks = tuple(zip(*names, strict=True)) if len(networks) > 2 and are_alike and not has_norm else ()
    return Critics(features, networks, stacks, learns_features=not critic.share_features_extractor)


def _crossq_critics(t: Translator, critic: crossq.CrossQCritic) -> Layer:
    features = t.features(critic, critic.features_extractor)
    networks = tuple(_renormalized(t, network) for network in critic.q_networks)
    return Critics(features, networks, stacks=(), learns_features=not critic.share_features_extractor)


def _renormalized(t: Translator, module: Any) -> Layer:
    """Translate a part of CrossQ's networks. Only its update has a training mode for `BatchRenorm1d`."""
    if type(module) not in (nn.Sequential, BatchRenorm1d):
        return t.layer(module)
    if known_class(module, [nn.Sequential, BatchRenorm1d]) is nn.Sequential:
        return chain(*(_renormalized(t, part) for part in module))
    if not module.affine:
        raise NotCoveredError("BatchRenorm1d(affine=False)")
    mean, var, steps = map(t.statistic, (module.ra_mean, module.ra_var, module.steps))
    names = t.name(module.scale), t.name(module.bias), mean, var, steps
    return BatchRenorm(*names, module.eps, module.momentum, module.warmup_steps, module.rmax, module.dmax)


def _batch_normalized(t: Translator, module: Any) -> Layer:
    """Translate a layer of XQC's networks."""
    if not isinstance(module, nn.BatchNorm1d):
        return t.layer(module)
    known_class(module, [nn.BatchNorm1d])
    if not (module.affine and module.track_running_stats and module.momentum):
        raise NotCoveredError(f"BatchNorm1d({module.extra_repr()})")
    statistics: Any = module.running_mean, module.running_var, module.num_batches_tracked
    mean, var, steps = map(t.statistic, statistics)
    scale, bias = t.name(module.weight), None if module.bias is None else t.name(module.bias)
    return BatchNorm(scale, bias, mean, var, steps, module.eps, module.momentum)


OFF_POLICY: Entries = {
    **dict.fromkeys([sac.Actor, tqc.Actor, crossq.Actor], _soft_actor),
    **dict.fromkeys([ContinuousCritic, tqc.Critic], _critics),
    **dict.fromkeys([td3.TD3Policy, sac.SACPolicy, tqc.TQCPolicy, crossq.CrossQPolicy], lambda t, m: t.layer(m.actor)),
    crossq.CrossQCritic: _crossq_critics,
    BatchNormMlp: lambda t, m: chain(*(_batch_normalized(t, part) for part in m)),
    td3.Actor: lambda t, m: t.features(m, m.features_extractor, m.mu),
    dqn.QNetwork: lambda t, m: t.features(m, m.features_extractor, m.q_net),
    dqn.DQNPolicy: lambda t, m: t.layer(m.q_net),
    qrdqn.QuantileNetwork: lambda t, m: QuantileNetwork(
        t.features(m, m.features_extractor, m.quantile_net), m.n_quantiles
    ),
    qrdqn.QRDQNPolicy: lambda t, m: t.layer(m.quantile_net),
}
