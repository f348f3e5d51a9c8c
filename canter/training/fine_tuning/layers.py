"""A policy's layers, under the names that torch gives them."""

import fnmatch
import itertools
from collections.abc import Collection, Iterable

from sb3_contrib.common.torch_layers import BatchRenorm1d
from torch import Tensor, nn

# In SB3's policies, the parts that have no say in the action.
VALUE_FUNCTION = "value_net", "mlp_extractor.value_net", "vf_features_extractor", "lstm_critic", "critic"


def tensors_of(policy: nn.Module) -> dict[str, Tensor]:
    """Return the policy's own parameters and statistics. One that several networks share has each of its names."""
    return {name: each for name, each in policy.state_dict(keep_vars=True).items() if isinstance(each, Tensor)}


def layers_of(policy: nn.Module) -> dict[str, list[str]]:
    """Return each layer with the names of its tensors. A loose parameter, such as `log_std`, is a layer by itself."""
    modules, layers = dict(policy.named_modules(remove_duplicate=False)), dict[str, list[str]]()
    for name in tensors_of(policy):
        path = name.rpartition(".")[0]
        is_layer = path and path in modules and not any(modules[path].children())
        layers.setdefault(path if is_layer else name, []).append(name)
    return layers


def trained_layers_of(policy: nn.Module) -> dict[str, list[str]]:
    """Return each layer once, under its first name, and none of a target network's."""
    tensors, layers = tensors_of(policy), dict[int, tuple[str, list[str]]]()
    for layer, names in layers_of(policy).items():
        if not source_of(layer, policy):
            layers.setdefault(id(tensors[names[0]]), (layer, names))
    return dict(layers.values())


def source_of(name: str, policy: nn.Module) -> str | None:
    """For a name in a target network, such as `critic_target.qf0`, return that of what it follows: `critic.qf0`."""
    network, dot, rest = name.partition(".")
    source = network.removesuffix("_target")
    return source + dot + rest if source != network and isinstance(getattr(policy, source, None), nn.Module) else None


def paths_to(name: str) -> list[str]:
    """Return `a`, `a.b` and `a.b.c` for `a.b.c`."""
    return list(itertools.accumulate(name.split("."), "{}.{}".format))


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """Return the names that the pattern matches, or that lie inside a module that it matches."""
    return [
        name for name in names if any(path == pattern or fnmatch.fnmatchcase(path, pattern) for path in paths_to(name))
    ]


def shortest_names(chosen: Collection[str], policy: nn.Module) -> list[str]:
    """Name some of the policy's tensors in few words: a module stands for its tensors if all of them are chosen."""
    tensors = tensors_of(policy)
    taken = {id(tensors[name]) for name in chosen}
    partly = {path for name, each in tensors.items() if id(each) not in taken for path in paths_to(name)}
    names = (name for layer in trained_layers_of(policy).values() for name in layer if id(tensors[name]) in taken)
    return list(dict.fromkeys(next(path for path in paths_to(name) if path not in partly) for name in names))


def freeze_tensors(policy: nn.Module, names: Iterable[str], is_on_engine: bool = False) -> None:
    """Freeze parameters and running statistics.

    A hook sends a run from the engine to stock SB3, so there only batch norms get one. No other buffer changes there.
    """
    tensors = tensors_of(policy)
    for name in names:
        if isinstance(tensors[name], nn.Parameter):
            tensors[name].requires_grad_(False)
            continue
        module = policy.get_submodule(name.rpartition(".")[0])
        if not is_on_engine or isinstance(module, nn.BatchNorm1d | BatchRenorm1d):
            module.register_forward_pre_hook(_use_stored_statistics)


def _use_stored_statistics(module: nn.Module, _inputs: object) -> None:
    """A frozen batch norm computes as in evaluation, whichever mode the algorithm has just set."""
    module.training = False
