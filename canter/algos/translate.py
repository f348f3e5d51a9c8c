"""Translates torch modules into the engine's layers. What is not in the table `LAYERS` stays on stock SB3.

Nothing here imports JAX.
"""

import inspect
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.ars.policies import ARSPolicy
from sb3_contrib.tqc import policies as tqc
from stable_baselines3.common import distributions
from stable_baselines3.common.policies import ActorCriticPolicy, BaseModel, ContinuousCritic
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.torch_layers import (
    BaseFeaturesExtractor,
    CombinedExtractor,
    FlattenExtractor,
    MlpExtractor,
)
from stable_baselines3.dqn import policies as dqn
from stable_baselines3.sac import policies as sac
from stable_baselines3.td3 import policies as td3
from torch import Tensor, nn

from canter.algos.alterations import alteration_of
from canter.algos.policies.beta import BetaDistribution, BetaPolicy
from canter.engine import layers
from canter.engine.distributions import EPSILON, Sde
from canter.engine.layers import Activation, Layer, chain
from canter.engine.networks import ActorCritic, Critics, StochasticActor

# A subclass that overrides only these computes as its base does.
BUILDING_METHODS = {
    *("__init__", "_build", "_build_mlp_extractor", "_get_constructor_parameters", "init_weights", "reset_parameters"),
    *("make_actor", "make_critic", "make_features_extractor", "make_q_net"),
}
# The engine follows these options. Any other must be off.
OPTIMIZERS = {
    torch.optim.Adam: {"betas", "eps"},
    torch.optim.AdamW: {"betas", "eps"},
    torch.optim.RMSprop: {"alpha", "eps"},
    RMSpropTFLike: {"alpha", "eps"},
}


class NotCoveredError(Exception):
    """Its text names what the engine cannot do exactly. `kind` is the class that is at fault, if one is."""

    def __init__(self, text: str, kind: type | None = None) -> None:
        super().__init__(text)
        self.kind = kind


class Translation(NamedTuple):
    layer: Layer
    params: dict[str, Tensor]  # those that the layer reads, in the order of the engine's flat vector
    stats: dict[str, Tensor]


class Translator:
    """Translates the parts of one module, and collects their tensors under the names that they have in it."""

    def __init__(self, root: nn.Module) -> None:
        self._names = {id(tensor): name for name, tensor in (*root.named_parameters(), *root.named_buffers())}
        self.params: dict[str, Tensor] = {}
        self.stats: dict[str, Tensor] = {}

    def layer(self, module: nn.Module) -> Layer:
        kind = known_class(module, LAYERS)
        layer = LAYERS[kind](self, module)
        if layer is None or getattr(module, "inplace", False):  # in place, it could change another network's input
            raise NotCoveredError(f"{kind.__name__}({module.extra_repr()})", type(module))
        return layer

    def chain(self, *modules: nn.Module) -> Layer:
        return chain(*map(self.layer, modules))

    def features(self, network: BaseModel, extractor: nn.Module, *modules: nn.Module) -> Layer:
        """Translate `extract_features`, which preprocesses the observations, and the modules that follow it."""
        return chain(preprocessing(network.observation_space), self.chain(extractor, *modules))

    def name(self, parameter: Tensor) -> str:
        name = self._names.get(id(parameter))
        if not (name and isinstance(parameter, nn.Parameter) and parameter.dtype is torch.float32 and parameter.is_cpu):
            raise NotCoveredError("a weight that is not a float32 parameter on the CPU")
        self.params[name] = parameter
        return name

    def statistic(self, buffer: Tensor) -> str:
        name = self._names[id(buffer)]
        self.stats[name] = buffer
        return name


def translate(module: nn.Module) -> Translation:
    """Translate a whole module, or raise `NotCoveredError`. A policy becomes the network that it acts with."""
    translator = Translator(module)
    return Translation(translator.layer(module), translator.params, translator.stats)


def views_of(tensors: dict[str, Tensor]) -> dict[str, np.ndarray]:
    """Return NumPy arrays on the tensors' own memory."""
    return {name: tensor.detach().numpy() for name, tensor in tensors.items()}


def preprocessing(space: spaces.Space[Any]) -> Layer:
    if isinstance(space, spaces.Dict):
        return layers.ByKey(tuple((key, preprocessing(part)) for key, part in space.items()), concatenates=False)
    if is_image_space(space):
        raise NotCoveredError("image observations")
    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiBinary):
        raise NotCoveredError(f"{type(space).__name__} observations")
    return layers.Preprocess(int(space.n) if isinstance(space, spaces.Discrete) else None)


def known_class(module: nn.Module, known: Collection[type]) -> type:
    """Return the known class whose code, and no other, runs when the module is called."""
    kind = type(module)
    base = next((each for each in kind.__mro__ if each in known), None)
    if base is None:
        is_extractor = isinstance(module, BaseFeaturesExtractor)
        raise NotCoveredError(f"{kind.__name__}, which has its own forward" if is_extractor else kind.__name__, kind)
    for owner in (each for each in kind.__mro__ if each not in base.__mro__):
        for name, value in vars(owner).items():
            is_code = callable(value) or inspect.isroutine(value) or isinstance(value, property)
            if is_code and hasattr(base, name) and name not in BUILDING_METHODS:
                raise NotCoveredError(f"{kind.__name__}, which overrides {name}", kind)
    if alteration := alteration_of(module):
        raise NotCoveredError(alteration)
    return base


def check_trainable(policy: BaseModel) -> None:
    """Raise `NotCoveredError` unless the engine can run each of the policy's networks and optimisers."""
    taken: set[Tensor] = set()
    for network in (each for each in policy.modules() if isinstance(each, BaseModel)):
        params = set(translate(network).params.values())
        if not any(isinstance(child, BaseModel) for child in network.children()):
            if params & taken:
                raise NotCoveredError("weights that two networks share, as with share_features_extractor")
            taken |= params
        if optimizer := getattr(network, "optimizer", None):
            check_optimizer(optimizer, params)


def check_optimizer(optimizer: torch.optim.Optimizer, params: set[Tensor]) -> None:
    kind, (group, *other_groups) = type(optimizer), optimizer.param_groups
    if kind not in OPTIMIZERS:
        raise NotCoveredError(kind.__name__, kind)
    if other_groups or set(group["params"]) != params:
        raise NotCoveredError("an optimiser that does not hold just its network's parameters, in one group")
    followed = {"params", "lr", "initial_lr", *OPTIMIZERS[kind]}
    if group.get("decoupled_weight_decay"):
        followed |= {"decoupled_weight_decay", "weight_decay"}
    if others := [name for name, value in group.items() if name not in followed and value]:
        raise NotCoveredError(f"an optimiser with {others[0]}")


def _layer_norm(t: Translator, norm: nn.LayerNorm) -> Layer | None:
    if len(norm.normalized_shape) > 1 or norm.bias is None:
        return None
    return layers.LayerNorm(t.name(norm.weight), t.name(norm.bias), norm.eps)


def _lstm(t: Translator, lstm: Any) -> Layer | None:
    if lstm.bidirectional or lstm.proj_size or lstm.dropout:
        return None
    return chain(*(layers.LSTM(tuple(map(t.name, weights))) for weights in lstm.all_weights))


def _actor_critic(t: Translator, policy: ActorCriticPolicy) -> Layer:
    known_class(policy.mlp_extractor, [MlpExtractor])
    extractors = {policy.features_extractor, policy.pi_features_extractor, policy.vf_features_extractor}
    if policy.share_features_extractor and len(extractors) > 1:
        raise NotCoveredError("a shared features extractor that was replaced in part")
    distribution, action_net = _distribution(policy), t.layer(policy.action_net)
    latent_net = t.features(policy, policy.pi_features_extractor, policy.mlp_extractor.policy_net)
    gaussians = distributions.DiagGaussianDistribution, distributions.StateDependentNoiseDistribution
    log_std = t.name(policy.log_std) if isinstance(policy.action_dist, gaussians) else None
    value_net = t.features(policy, policy.vf_features_extractor, policy.mlp_extractor.value_net, policy.value_net)
    return ActorCritic(action_net, latent_net, log_std, **distribution, value_net=value_net)


def _soft_actor(t: Translator, actor: Any) -> Layer:
    action_net, latent_net = t.layer(actor.mu), t.features(actor, actor.features_extractor, actor.latent_pi)
    limits = layers.Clip(sac.LOG_STD_MIN, sac.LOG_STD_MAX)
    log_std = t.name(actor.log_std) if actor.use_sde else chain(t.layer(actor.log_std), limits)
    return StochasticActor(action_net, latent_net, log_std, **_distribution(actor))


def _distribution(actor: Any) -> dict[str, Any]:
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


def _critics(t: Translator, critic: ContinuousCritic | tqc.Critic) -> Layer:
    features, networks = t.features(critic, critic.features_extractor), tuple(map(t.layer, critic.q_networks))
    alone = [translate(network) for network in critic.q_networks]
    are_alike = len({(each.layer, *(tensor.shape for tensor in each.params.values())) for each in alone}) == 1
    has_norm = any(isinstance(module, nn.LayerNorm) for module in critic.q_networks[0].modules())
    names = (map(t.name, each.params.values()) for each in alone)
    stacks = tuple(zip(*names, strict=True)) if are_alike and not has_norm else ()  # XLA's batched LayerNorm is slow
    return Critics(features, networks, stacks, learns_features=not critic.share_features_extractor)


# Each entry gives a module's layer, or None where the module has options that the layer lacks.
# Agents act through a policy's entry on either engine (`numpy_policy`), so it must give the greedy action, or a score
# for each discrete action.
LAYERS: dict[type, Callable[[Translator, Any], Layer | None]] = {
    nn.Linear: lambda t, m: layers.Linear(t.name(m.weight), None if m.bias is None else t.name(m.bias)),
    nn.LayerNorm: _layer_norm,
    nn.LSTM: _lstm,
    nn.ReLU: lambda t, m: Activation("relu"),
    nn.Tanh: lambda t, m: Activation("tanh"),
    nn.ELU: lambda t, m: Activation("elu", (m.alpha,)),
    nn.LeakyReLU: lambda t, m: Activation("leaky_relu", (m.negative_slope,)) if m.negative_slope <= 1 else None,
    nn.SiLU: lambda t, m: Activation("silu"),
    nn.GELU: lambda t, m: Activation("gelu", (False,)) if m.approximate == "none" else None,
    nn.Hardtanh: lambda t, m: layers.Clip(m.min_val, m.max_val),
    nn.Identity: lambda t, m: chain(),
    nn.Flatten: lambda t, m: layers.Flatten() if (m.start_dim, m.end_dim) == (1, -1) else None,
    nn.Sequential: lambda t, m: t.chain(*m),
    FlattenExtractor: lambda t, m: t.layer(m.flatten),
    CombinedExtractor: lambda t, m: layers.ByKey(
        tuple((key, t.layer(part)) for key, part in m.extractors.items()), concatenates=True
    ),
    **dict.fromkeys([ActorCriticPolicy, BetaPolicy], _actor_critic),
    **dict.fromkeys([sac.Actor, tqc.Actor], _soft_actor),
    **dict.fromkeys([ContinuousCritic, tqc.Critic], _critics),
    **dict.fromkeys([td3.TD3Policy, sac.SACPolicy, tqc.TQCPolicy], lambda t, m: t.layer(m.actor)),
    td3.Actor: lambda t, m: t.features(m, m.features_extractor, m.mu),
    dqn.QNetwork: lambda t, m: t.features(m, m.features_extractor, m.q_net),
    dqn.DQNPolicy: lambda t, m: t.layer(m.q_net),
    ARSPolicy: lambda t, m: t.features(m, m.features_extractor, m.action_net),
}
