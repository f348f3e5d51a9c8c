"""The table of all that can be translated, and the checks of a whole policy. Anything else stays on stock SB3."""

import torch
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from torch import Tensor, nn

from canter.algos.translate.modules import MODULES
from canter.algos.translate.off_policy import OFF_POLICY
from canter.algos.translate.on_policy import ON_POLICY
from canter.algos.translate.recurrent import RECURRENT
from canter.algos.translate.tracing.traces import Traces
from canter.algos.translate.translator import NotCoveredError, Translation, Translator

# Agents act through a policy's entry on either engine (`numpy_policy`), so it must give the greedy action, or a score
# for each discrete action.
LAYERS = MODULES | ON_POLICY | RECURRENT | OFF_POLICY
# The engine follows these options. Any other must be off.
OPTIMIZERS = {
    torch.optim.Adam: {"betas", "eps"},
    torch.optim.AdamW: {"betas", "eps"},
    torch.optim.RMSprop: {"alpha", "eps"},
    RMSpropTFLike: {"alpha", "eps"},
}


def translate(module: nn.Module, traces: Traces | None = None) -> Translation:
    """Translate a whole module, or raise `NotCoveredError`. A policy becomes the network that it acts with.

    :param module: The module.
    :param traces: With this, modules that the table lacks are traced. The layer is right until it reports a `change`.
    """
    translator = Translator(module, LAYERS, traces)
    return Translation(translator.layer(module), translator.params, translator.stats)


def check_trainable(policy: BaseModel) -> Traces:
    """Raise `NotCoveredError` unless the engine can run each of the policy's networks and optimisers."""
    taken, traces = set[Tensor](), Traces()
    for network in (each for each in policy.modules() if isinstance(each, BaseModel)):
        params = set(translate(network, traces).params.values())
        if not any(isinstance(child, BaseModel) for child in network.children()):
            if params & taken:
                raise NotCoveredError("weights that two networks share, as with share_features_extractor")
            taken |= params
        if optimizer := getattr(network, "optimizer", None):
            check_optimizer(optimizer, params)
    return traces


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
