"""Loads a checkpoint of the user's own algorithm class into a model: to play, to resume, or to start a new run."""

from collections.abc import Collection
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from canter.agent.preprocessor import Preprocessor
from canter.algos.alterations import is_foreign
from canter.algos.arguments import with_defaults
from canter.algos.build.model import build_model_to_act
from canter.algos.own.attributes import Path
from canter.algos.own.storage import call_own_load, fill_model, loads_itself, parts_of_model, pickled_attributes
from canter.algos.registry import find_algo
from canter.algos.weights import torch_policy
from canter.common.errors import CanterError, SettingError
from canter.common.reading import reading
from canter.config.spec import RunSpec
from canter.runs.checkpoint import Checkpoint, load_weights
from canter.runs.trust import HINT

# SB3 converts these arguments as it builds a model, and does so again as it loads one.
CONVERTED = ("learning_rate", "clip_range", "clip_range_vf", "train_freq")
AT_THE_START = {"num_timesteps": 0, "_episode_num": 0, "_current_progress_remaining": 1.0, "ep_info_buffer": None}


def acts_by_itself(model: BaseAlgorithm) -> bool:
    """Whether only the whole model acts as it should, and not its policy alone."""
    return is_foreign(type(model).predict) or loads_itself(model)


def require_trust(model: BaseAlgorithm, checkpoint: Checkpoint) -> None:
    """Refuse a checkpoint that cannot be loaded whole without unpickling it, unless the user trusts it."""
    name = checkpoint.spec.algo_name
    if checkpoint.is_trusted:
        return
    if loads_itself(model):
        raise CanterError(f"{checkpoint.path} must be read by {name}'s own load(), which unpickles it. {HINT}")
    with reading(checkpoint.path):
        pickled = pickled_attributes(checkpoint.members)
    if pickled:
        raise CanterError(f"{checkpoint.path} holds {name}'s {', '.join(pickled)} only as a pickle. {HINT}")


def load_own_state(model: BaseAlgorithm, checkpoint: Checkpoint) -> None:
    """Make a new model what the saved one was, but for its replay buffer and the optimisers that SB3 saves."""
    require_trust(model, checkpoint)
    if loads_itself(model):
        call_own_load(model, checkpoint.members)
    else:
        _fill(model, checkpoint)


def start_from_own_state(model: BaseAlgorithm, spec: RunSpec, checkpoint: Checkpoint) -> None:
    """For `-i`: load what the saved model has learned. The new model keeps its settings, and its counters at 0."""
    require_trust(model, checkpoint)
    if loads_itself(model):
        fresh: Any = getattr(model, "ent_coef_state", None)
        call_own_load(model, checkpoint.members, **AT_THE_START | _new_settings(model, spec, checkpoint.spec))
        if hasattr(fresh, "tx"):  # SBX fixes this one learning rate as it builds the model
            vars(model)["ent_coef_state"] = vars(model)["ent_coef_state"].replace(tx=fresh.tx)
        return
    parts, arguments = parts_of_model(model), find_algo(spec.algo).parameters
    kept = {(prefix + name,) for name in (*arguments, "lr_schedule") for prefix in ("", "_")}
    kept |= {(name,) for name, value in vars(model).items() if isinstance(value, int | float | str | np.generic)}
    kept |= {path for path, part in parts.items() if isinstance(part, LRScheduler)}
    optimizers = [part for part in parts.values() if isinstance(part, Optimizer)]
    rates = [optimizer.state_dict()["param_groups"] for optimizer in optimizers]
    _fill(model, checkpoint, kept | _made_from_settings(spec, checkpoint))
    for optimizer, groups in zip(optimizers, rates, strict=True):  # they take only their moments
        optimizer.load_state_dict(optimizer.state_dict() | {"param_groups": groups})


def _fill(model: BaseAlgorithm, checkpoint: Checkpoint, skipped: Collection[Path] = ()) -> None:
    if "policy" in model._get_torch_save_params()[0]:
        load_weights(torch_policy(model), checkpoint, checkpoint.spec)
    with reading(checkpoint.path):
        fill_model(model, checkpoint.members, skipped)


def _made_from_settings(spec: RunSpec, checkpoint: Checkpoint) -> set[Path]:
    """Find the arrays that training left as the constructor made them, and that the new settings make differently.

    Both models are built from the stored seed, so that a random draw does not count.
    """
    stored = checkpoint.spec.model_copy(update={"algo": spec.algo})
    if spec.hyperparams == stored.hyperparams or checkpoint.spaces is None:
        return set()
    envs = Preprocessor(stored, checkpoint.spaces).layers
    old = build_model_to_act(stored, envs, "cpu")
    new = build_model_to_act(stored.model_copy(update={"hyperparams": spec.hyperparams}), envs, "cpu")
    as_built, with_new_settings = _arrays_of(old), _arrays_of(new)
    _fill(old, checkpoint)
    trained = _arrays_of(old)
    unlearned = {path for path, array in as_built.items() if np.array_equal(array, trained.get(path, ()))}
    return {path for path in unlearned if not np.array_equal(as_built[path], with_new_settings.get(path, ()))}


def _arrays_of(model: BaseAlgorithm) -> dict[Path, np.ndarray]:
    parts = parts_of_model(model).items()
    arrays = {path: part.detach() if isinstance(part, Tensor) else part for path, part in parts}
    return {path: np.asarray(part).copy() for path, part in arrays.items() if isinstance(part, Tensor | np.ndarray)}


def _new_settings(model: BaseAlgorithm, spec: RunSpec, stored: RunSpec) -> dict[str, Any]:
    """`load` can replace only attributes, so a changed setting must be one that the class keeps as it was given."""
    new, old, arguments = spec.hyperparams, stored.hyperparams, with_defaults(spec)
    changed = [name for name in {*new, *old} if new.get(name) != old.get(name) and (new.get(name) or old.get(name))]
    for name in changed:
        if name == "policy_kwargs" or not (name in CONVERTED or vars(model).get(name, ...) == arguments.get(name)):
            raise SettingError(
                name, f"{spec.algo_name}'s own load() keeps the stored {name}, so set it to {old.get(name)!r}."
            )
    return {name: vars(model)[name] for name in {*changed, "seed", "action_noise"} & vars(model).keys()}
