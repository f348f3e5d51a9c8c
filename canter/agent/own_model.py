"""Loads a checkpoint of the user's own algorithm class into a model: to play, to resume, or to start a new run."""

from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from canter.algos.alterations import is_foreign
from canter.algos.arguments import with_defaults
from canter.algos.own.attributes import plain_attributes
from canter.algos.own.storage import call_own_load, fill_model, loads_itself, pickled_attributes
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
        _fill(model, checkpoint, set())


def start_from_own_state(model: BaseAlgorithm, spec: RunSpec, checkpoint: Checkpoint) -> None:
    """For `-i`: load what the saved model has learned. The new model keeps its settings, and its counters at 0."""
    require_trust(model, checkpoint)
    if loads_itself(model):
        call_own_load(model, checkpoint.members, **AT_THE_START | _new_settings(model, spec, checkpoint.spec))
    else:
        settings = {prefix + name for name in find_algo(spec.algo).parameters for prefix in ("", "_")}
        _fill(model, checkpoint, settings | plain_attributes(model) | {"lr_schedule", "ent_coef_tensor"})


def _fill(model: BaseAlgorithm, checkpoint: Checkpoint, skipped: set[str]) -> None:
    if "policy" in model._get_torch_save_params()[0]:
        load_weights(torch_policy(model), checkpoint, checkpoint.spec)
    with reading(checkpoint.path):
        fill_model(model, checkpoint.members, skipped)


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
