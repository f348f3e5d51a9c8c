"""A model's torch weights, whichever engine is learning them."""

import contextlib
import sys
from collections.abc import Iterator

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import recursive_getattr

from canter.common.errors import DivergedError
from canter.common.patching import replaced


@contextlib.contextmanager
def borrowing_torch(model: BaseAlgorithm) -> Iterator[None]:
    """Enclose code that reads or writes the model's torch modules, and keeps none of them afterwards.

    On the engine, a module that is kept must be synced around every update, which slows the whole run.
    """
    with getattr(model, "borrowing_torch", contextlib.nullcontext)(), without_torch_compiler():
        yield


@contextlib.contextmanager
def without_torch_compiler() -> Iterator[None]:
    """Build, save or load an optimiser without importing `torch._dynamo`, which takes as long as torch itself.

    torch wraps these methods only to hide them from `torch.compile`. Its wrappers are back once the block ends.
    """
    with contextlib.ExitStack() as cleanup:
        if "torch._dynamo" not in sys.modules:
            for name in ("add_param_group", "state_dict", "load_state_dict"):
                if plain := getattr(getattr(torch.optim.Optimizer, name), "__wrapped__", None):
                    cleanup.enter_context(replaced(torch.optim.Optimizer, name, plain))
        yield


def torch_policy(model: BaseAlgorithm) -> torch.nn.Module:
    """Return the model's policy, or an empty module if the user's own class has none that is torch's."""
    policy = getattr(model, "policy", None)
    return policy if isinstance(policy, torch.nn.Module) else torch.nn.Module()


def optimizers_of(model: BaseAlgorithm) -> dict[str, torch.optim.Optimizer]:
    """Return the model's optimisers, under the names of their members in a zip."""
    saved = {name: recursive_getattr(model, name) for name in model._get_torch_save_params()[0]}
    return {name: part for name, part in saved.items() if isinstance(part, torch.optim.Optimizer)}


def variables_of(model: BaseAlgorithm) -> dict[str, torch.Tensor]:
    """Return what is learned outside the policy: SAC's entropy coefficient, unless it is fixed."""
    saved = {name: recursive_getattr(model, name) for name in model._get_torch_save_params()[1]}
    return {name: variable for name, variable in saved.items() if variable is not None and variable.requires_grad}


def check_weights(model: BaseAlgorithm) -> None:
    with borrowing_torch(model):
        for name, tensor in _tensors(model):
            if not tensor.isfinite().all():
                found = "NaN" if tensor.isnan().any() else "infinity"
                raise DivergedError(
                    f"at step {model.num_timesteps:,}, {found} is in the weights ({name}), so they were not saved. "
                    "A lower learning_rate, or normalize, may help."
                )


def _tensors(model: BaseAlgorithm) -> Iterator[tuple[str, torch.Tensor]]:
    yield from torch_policy(model).state_dict().items()
    yield from variables_of(model).items()
    for name, optimizer in optimizers_of(model).items():
        for state in optimizer.state.values():
            yield from ((f"{name}'s {key}", value) for key, value in state.items() if torch.is_tensor(value))
