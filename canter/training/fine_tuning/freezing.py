"""The `freeze` setting. It clears `requires_grad`, which torch's optimisers, the engine and a3c's workers all follow.

A target network is left alone: it goes on following its source, and so settles on the frozen values.
"""

from collections.abc import Iterator

from sb3_contrib import TRPO
from stable_baselines3.common.base_class import BaseAlgorithm
from torch import nn

from canter.algos.registry import find_algo
from canter.algos.weights import borrowing_torch, torch_policy
from canter.common.errors import SettingError, did_you_mean
from canter.config.spec import RunSpec
from canter.training.context import RunContext
from canter.training.fine_tuning.layers import (
    VALUE_FUNCTION,
    freeze_tensors,
    matching,
    paths_to,
    shortest_names,
    source_of,
    tensors_of,
    trained_layers_of,
)
from canter.training.fine_tuning.own_updates import FrozenWeightCheck, adapt_updates

MOST_LAYERS_LISTED = 24


def freeze_layers(context: RunContext) -> None:
    """Freeze the layers that the run's `freeze` names in its new model, and add a note that lists them."""
    spec, model = context.spec, context.model
    if not spec.freeze:
        return
    with borrowing_torch(model):
        policy = torch_policy(model)
        if not list(policy.parameters()):
            raise _refusal(f"{spec.algo_name} keeps no torch weights in its policy, so Canter cannot freeze any.")
        names = frozen_names(spec, policy)
        freeze_tensors(policy, names, is_on_engine=spec.engine == "jax")
        _check_something_learns(spec, model, policy)
        context.notes.append(_describe(names, policy, is_trained=bool(spec.trained_agent or spec.init_from)))
    adapt_updates(model)
    if find_algo(spec.algo).own_class:
        context.callbacks.insert(0, FrozenWeightCheck(spec.algo_name, policy, names, may_thaw=bool(context.callbacks)))


def frozen_names(spec: RunSpec, policy: nn.Module) -> list[str]:
    """Return the names of the parameters and statistics that `freeze` matches. Each of its entries must match some."""
    trained = [name for name in tensors_of(policy) if not source_of(name, policy)]
    names = []
    for pattern in (part.strip() for entry in spec.freeze for part in entry.split(",")):
        if not (found := matching(pattern, trained)):
            raise _refusal(_why_nothing_matches(pattern, policy))
        names += found
    return list(dict.fromkeys(names))


def _why_nothing_matches(pattern: str, policy: nn.Module) -> str:
    tensors, layers = tensors_of(policy), list(trained_layers_of(policy))
    if targets := matching(pattern, tensors):
        source = source_of(pattern, policy) or source_of(targets[0], policy)
        return f"'{pattern}' is in a target network, which is not trained but follows its source. Name '{source}'."
    if pattern in ("log_ent_coef", "ent_coef"):
        return "the entropy coefficient is no layer. To keep it fixed, set ent_coef to a number."
    more = f" and {len(layers) - MOST_LAYERS_LISTED} more" if len(layers) > MOST_LAYERS_LISTED else ""
    listed = f"The layers are {', '.join(layers[:MOST_LAYERS_LISTED])}{more}."
    if matching(pattern, (path for path, _ in policy.named_modules(remove_duplicate=False) if path)):
        return f"'{pattern}' has no weights. {listed}"
    known = {path for name in tensors if not source_of(name, policy) for path in paths_to(name)}
    return f"no layer matches '{pattern}'.{did_you_mean(pattern.removeprefix('policy.'), sorted(known))} {listed}"


def _check_something_learns(spec: RunSpec, model: BaseAlgorithm, policy: nn.Module) -> None:
    for part, parameters in _parts_with_a_loss(model, policy):
        if not any(each.requires_grad and each.numel() for each in parameters):
            raise _refusal(
                f"this freezes all of {part}, and {spec.algo_name} has a loss that trains nothing else. "
                "Leave at least one of its layers out, such as the last."
            )


def _parts_with_a_loss(model: BaseAlgorithm, policy: nn.Module) -> Iterator[tuple[str, set[nn.Parameter]]]:
    """torch refuses a loss without any gradient. An off-policy actor's always has one, through the critics."""
    named = {
        name: each for name, each in policy.named_parameters(remove_duplicate=False) if not source_of(name, policy)
    }
    yield "the policy", set(named.values())
    actor, critic = getattr(policy, "actor", None), getattr(policy, "critic", None)
    if isinstance(actor, nn.Module) and isinstance(critic, nn.Module):
        yield "the critic", set(critic.parameters()) - set(actor.parameters())  # only the actor trains what they share
    of_values = {name for part in VALUE_FUNCTION for name in matching(part, named)}
    if isinstance(model, TRPO) or not getattr(model, "has_critic", True):
        yield "the actor", {each for name, each in named.items() if name not in of_values}
    if isinstance(model, TRPO) and model.n_critic_updates:
        yield "the critic", {named[name] for name in of_values}


def _describe(names: list[str], policy: nn.Module, is_trained: bool) -> str:
    parameters = [each for name, each in policy.named_parameters() if not source_of(name, policy)]
    frozen = sum(each.numel() for each in parameters if not each.requires_grad)
    share = f"{frozen:,} of {sum(each.numel() for each in parameters):,} weights"
    values = "" if is_trained else ", at their initial values"
    return f"Frozen: {', '.join(shortest_names(names, policy))} ({share}{values})"


def _refusal(reason: str) -> SettingError:
    return SettingError("freeze", f"freeze: {reason}")
