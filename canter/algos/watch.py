"""Notices what a callback has done to a model beyond its weights and its numbers.

Whatever differs from the start counts, unless it is known to be harmless. The usual answer, that nothing differs,
takes microseconds. Nothing here imports JAX.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from operator import is_
from typing import Any

import torch
from sb3_contrib.common.maskable.buffers import MaskableDictRolloutBuffer, MaskableRolloutBuffer
from sb3_contrib.common.maskable.distributions import MaskableCategorical
from sb3_contrib.common.recurrent.buffers import RecurrentDictRolloutBuffer, RecurrentRolloutBuffer
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common import buffers
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor, nn
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from canter.algos.alterations import (
    MODULE_HOOKS,
    classes_of,
    has_global_hooks,
    is_from_a_library,
    patched_code,
    patched_methods,
)
from canter.algos.buffers.n_step import NStepDictReplayBuffer
from canter.algos.buffers.prioritized import PriorityBuffer
from canter.algos.translate.tracing.traces import Traces

STOCK_PACKAGES = "stable_baselines3", "sb3_contrib"
TORCH_REGISTRIES = "_modules", "_parameters", "_buffers"
# What a module or a distribution notes as it computes, and torch's own bookkeeping.
TRANSIENT = {"distribution", "distributions", "gaussian_actions", "_output", "unit"}
TRANSIENT |= {"_latent_sde", "weights_dist", "exploration_mat", "exploration_matrices"}
TRANSIENT |= vars(nn.Module()).keys() - {*TORCH_REGISTRIES, *MODULE_HOOKS}
# Beside the model's classes, what SB3's updates call.
USED_TO_LEARN = (
    *(buffers.BaseBuffer, buffers.RolloutBuffer, buffers.DictRolloutBuffer, VecNormalize),
    *(buffers.ReplayBuffer, buffers.DictReplayBuffer, buffers.NStepReplayBuffer, HerReplayBuffer),
    *(NStepDictReplayBuffer, PriorityBuffer),
    *(Tensor, nn.utils, nn.functional, torch.distributions.Normal, torch.distributions.Categorical),
    *(torch.distributions.Bernoulli, MaskableCategorical, MaskableRolloutBuffer, MaskableDictRolloutBuffer),
    *(RecurrentRolloutBuffer, RecurrentDictRolloutBuffer),
)
# A model's numbers and schedules are read at each use. These are read once.
READ_ONCE = "policy", "observation_space", "action_space", "device", "use_sde"


class Watch:
    """Make it before any callback has seen the model.

    :param optimizers: Those whose steps are taken elsewhere.
    :param also_fixed: The model's attributes that are read once, beside `READ_ONCE`.
    :param accepts_the_start: Whether the hooks and patches that are already there are harmless.
    :param traces: Those of the policy's modules, which take the state that they read as fixed.
    """

    def __init__(
        self,
        model: BaseAlgorithm,
        optimizers: Sequence[torch.optim.Optimizer],
        also_fixed: Iterable[str] = (),
        accepts_the_start: bool = False,
        traces: Traces | None = None,
    ) -> None:
        self.traces = traces or Traces()
        policy = vars(model)["policy"]
        parts = dict(policy.named_modules(prefix="policy"))
        parts |= {
            f"{path}.action_dist": each.action_dist for path, each in parts.items() if hasattr(each, "action_dist")
        }
        self._model, self._parts, self._optimizers = model, _Parts(parts), list(map(_Optimizer, optimizers))
        self._attributes = _Entries([("model", vars(model), [*READ_ONCE, *also_fixed])])
        learned = (each for optimizer in optimizers for each in optimizer.param_groups[0]["params"])
        self._storage = _Storage(list(dict.fromkeys([*policy.parameters(), *learned])))
        self._acting_code = _Code(classes_of([model, *parts.values()]))
        # The classes of the user's own modules have been translated as they are now.
        own_classes = [kind for kind in classes_of(parts.values()) if not is_from_a_library(kind)]
        self._acting_code.accepted = set(_Code(own_classes).additions())
        stock_bases = (kind for kind in type(model).__mro__ if kind.__module__.startswith(STOCK_PACKAGES))
        stock_files = [sys.modules[kind.__module__] for kind in stock_bases]
        self._learning_code = _Code([*classes_of(optimizers), *USED_TO_LEARN, *stock_files])
        if accepts_the_start:
            for each in (self._parts, self._acting_code, self._learning_code):
                each.accepted = set(each.additions())

    def change_to_acting(self, has_torch: bool = True) -> str | None:
        """Name a change that could alter the actions. Without `has_torch`, no callback has taken a module."""
        if has_global_hooks():
            return "a hook on all modules"
        if names := patched_methods(self._model):
            return f"a replaced model.{names[0]}"
        found = self._attributes.change() or self._acting_code.change() or self.traces.change()
        return found or (self._parts.change() or self._storage.change() if has_torch else None)

    def change_to_learning(self, has_torch: bool = True) -> str | None:
        """Name a change that could alter the actions or the updates."""
        hooks = *_global_optimizer_pre_hooks.values(), *_global_optimizer_post_hooks.values()
        if not all(str(getattr(hook, "__module__", "")).startswith("canter.") for hook in hooks):
            return "a hook on all optimisers"
        for name in ("replay_buffer", "rollout_buffer", "_vec_normalize_env"):
            if (helper := getattr(self._model, name, None)) is not None and (names := patched_methods(helper)):
                return f"a replaced {type(helper).__name__}.{names[0]}"
        found = self.change_to_acting(has_torch) or self._learning_code.change()
        return found or next(filter(None, (each.change() for each in self._optimizers if has_torch)), None)


class _Entries:
    """Entries of dicts, which must stay the very same objects."""

    def __init__(self, tables: Iterable[tuple[str, dict[str, Any], Iterable[str]]]) -> None:
        entries = [(f"{path}.{key}", table, key, table.get(key)) for path, table, keys in tables for key in keys]
        self._paths, self._tables, self._keys, self._values = zip(*entries, strict=True)

    def change(self) -> str | None:
        are_same = list(map(is_, map(dict.get, self._tables, self._keys), self._values))
        return None if all(are_same) else f"a changed {self._paths[are_same.index(False)]}"


class _Parts:
    """A policy's modules and distributions, by their paths."""

    def __init__(self, parts: dict[str, Any]) -> None:
        self._parts, self._types = parts, list(map(type, parts.values()))
        modules = [(path, vars(each)) for path, each in parts.items() if isinstance(each, nn.Module)]
        self._registries = [(path, each[kind], list(each[kind])) for path, each in modules for kind in TORCH_REGISTRIES]
        self._hooks = [(path, each[kind]) for path, each in modules for kind in MODULE_HOOKS]
        attributes = [(path, vars(each), vars(each).keys() - TRANSIENT) for path, each in parts.items()]
        self._entries = _Entries([*self._registries, *attributes])
        self._tables = [each[1] for each in (*self._registries, *self._hooks, *attributes)]
        self._harmless_sizes: list[int] = []
        self.accepted: set[str] = set()

    def change(self) -> str | None:
        if (sizes := list(map(len, self._tables))) != self._harmless_sizes:
            if found := next((each for each in self.additions() if each not in self.accepted), None):
                return found
            self._harmless_sizes = sizes
        if (types := list(map(type, self._parts.values()))) != self._types:
            return f"a changed {list(self._parts)[list(map(is_, types, self._types)).index(False)]}"
        return self._entries.change()

    def additions(self) -> Iterator[str]:
        yield from (f"a changed {path}" for path, table, keys in self._registries if list(table) != keys)
        yield from (f"a hook on {path}" for path, hooks in self._hooks if hooks)
        yield from (f"a replaced {path}.{name}" for path, each in self._parts.items() for name in patched_methods(each))


class _Storage:
    """The parameters' memory. A parameter may get other data of the same shape, dtype and device."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self._parameters, self._kinds = parameters, self._kinds_of(parameters)
        self._addresses: list[int] = []

    def change(self) -> str | None:
        if (addresses := list(map(Tensor.data_ptr, self._parameters))) != self._addresses:
            if self._kinds_of(self._parameters) != self._kinds:
                return "a parameter of another shape, dtype or device"
            if len(set(addresses)) < len(addresses):
                return "parameters that share their memory"
            self._addresses = addresses
        return None

    @staticmethod
    def _kinds_of(parameters: list[Tensor]) -> list[Any]:
        return [(each.shape, each.dtype, each.device) for each in parameters]


class _Optimizer:
    def __init__(self, optimizer: Any) -> None:
        self._optimizer, self._parameters = optimizer, list(optimizer.param_groups[0]["params"])
        self._options = self._options_now()

    def change(self) -> str | None:
        optimizer = self._optimizer
        if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
            return "a hook on an optimiser"
        if names := patched_methods(optimizer):
            return f"a replaced optimizer.{names[0]}, as by a learning rate scheduler"
        if [list(map(id, group["params"])) for group in optimizer.param_groups] != [list(map(id, self._parameters))]:
            return "changed param_groups"
        if (options := self._options_now()) != self._options:
            names = [name for name in options | self._options if options.get(name) != self._options.get(name)]
            return f"an optimiser's changed {', '.join(names)}"
        if any(each._backward_hooks or each._post_accumulate_grad_hooks for each in self._parameters):
            return "a hook on a parameter"
        return None

    def _options_now(self) -> dict[str, Any]:
        """Leave out the learning rate, which SB3 sets before each update."""
        group = self._optimizer.param_groups[0]
        return {name: group[name] for name in group.keys() - {"params", "lr", "initial_lr"}} | {
            "betas": tuple(group.get("betas", ()))  # a list could change in place
        }


class _Code:
    """Classes and Python modules. A patch counts even if it was there from the start."""

    def __init__(self, owners: list[Any]) -> None:
        self._owners, self._namespaces = owners, list(map(vars, owners))
        self._harmless: list[dict[str, Any]] = []
        self.accepted: set[str] = set()

    def change(self) -> str | None:
        if self._namespaces != self._harmless:
            if found := next((each for each in self.additions() if each not in self.accepted), None):
                return found
            self._harmless = list(map(dict, self._namespaces))
        return None

    def additions(self) -> Iterator[str]:
        return (f"a replaced {name}" for name in patched_code(self._owners))
