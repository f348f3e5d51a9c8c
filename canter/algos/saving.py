"""Saves a model as an SB3 zip. Weights that a callback has pruned or parametrized are saved as plain ones."""

import contextlib
import io
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from torch import Tensor
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from canter.algos.alterations import patched_methods
from canter.algos.own.storage import zip_of_own_model
from canter.algos.weights import borrowing_torch, torch_policy

_NAMES_AS_BUILT: "weakref.WeakKeyDictionary[BaseAlgorithm, set[str]]" = weakref.WeakKeyDictionary()


def note_as_built(model: BaseAlgorithm) -> None:
    """Remember the names of the model's weights, before any callback has seen it."""
    with borrowing_torch(model):
        _NAMES_AS_BUILT[model] = set(torch_policy(model).state_dict())


def zip_of_model(model: BaseAlgorithm, is_own: bool = False) -> bytes:
    """Save the model with plain weights, and without methods that a callback has replaced, which seldom pickle.

    :param is_own: Whether its class is the user's own, which may keep more state than SB3's.
    """
    with borrowing_torch(model), contextlib.ExitStack() as cleanup:
        if "policy" in model._get_torch_save_params()[0]:  # a policy that is pickled would take the hook along
            hook = torch_policy(model).register_state_dict_post_hook(lambda _, weights, *rest: _fold(model, weights))
            cleanup.enter_context(hook)
        if is_own:
            return zip_of_own_model(model)
        file = io.BytesIO()  # not a file, since torch would disguise a full disk as an error of its own
        model.save(file, exclude=patched_methods(model))
        return file.getvalue()


def plain_weights(model: BaseAlgorithm) -> dict[str, Tensor]:
    """Return the policy's weights. One that was pruned or parametrized has its first name and the value in effect."""
    with borrowing_torch(model):
        weights = model.policy.state_dict()
        _fold(model, weights)
    return weights


@torch.no_grad()
def _fold(model: BaseAlgorithm, weights: dict[str, Any]) -> None:
    missing = _NAMES_AS_BUILT.get(model, set()) - weights.keys()
    if not missing:
        return
    for path, module in model.policy.named_modules(remove_duplicate=False):
        prefix = f"{path}." if path else ""
        for name, value in _computed_weights(module):
            if prefix + name in missing:
                parts = f"{prefix}{name}_", f"{prefix}parametrizations.{name}."
                for key in [key for key in weights if key.startswith(parts) and key not in _NAMES_AS_BUILT[model]]:
                    del weights[key]
                weights[prefix + name] = value


def _computed_weights(module: Any) -> Iterator[tuple[str, Tensor]]:
    for name, steps in getattr(module, "parametrizations", {}).items():
        was_training = steps.training
        value = steps.eval()()  # or a spectral norm would move its estimate
        steps.train(was_training)
        yield name, value
    for hook in module._forward_pre_hooks.values():
        if isinstance(hook, BasePruningMethod):
            yield hook._tensor_name, hook.apply_mask(module)
        elif isinstance(hook, SpectralNorm):
            yield hook.name, hook.compute_weight(module, do_power_iteration=False)
        elif isinstance(hook, WeightNorm):
            yield hook.name, hook.compute_weight(module)
