"""`--init-from`: a new run, of the same or another algorithm, from an agent's actor, critic and statistics."""

from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from canter.agent.agent import policy_of
from canter.agent.evaluation import own_random_streams
from canter.algos.registry import algos_where, find_algo
from canter.algos.weights import borrowing_torch
from canter.common.errors import CanterError
from canter.common.spaces import RawSpaces, misfit_spaces
from canter.config.presets import PRESETS
from canter.config.request import Request
from canter.config.spec import RunSpec, without_module
from canter.config.yaml_file import read_yaml
from canter.runs.checkpoint import Checkpoint
from canter.training.warm_start import inherited_settings, load_learned
from canter.wrappers.base import Env

SCORING = {"env_kwargs", "eval_env_kwargs", "training_only_kwargs", "eval_episodes"}


def prepare_hand_over(request: Request, source: Checkpoint, is_from_preset: bool, has_dataset: bool) -> None:
    """The source's network replaces a preset's. A user's config keeps its own, and is refused if that differs."""
    for name in (source.spec.algo, request.algo):
        if not find_algo(name).has_plain_actor_critic:
            family = algos_where(lambda each: each.has_plain_actor_critic)
            raise CanterError(f"--init-from works between {family}, which share one network. For {name}, use -i.")
    inherited = inherited_settings(source)
    network = {name: value for name, value in (inherited.pop("policy_kwargs") or {}).items() if not _of_optimizer(name)}
    if "use_sde" in find_algo(request.algo).defaults:
        inherited.setdefault("use_sde", False)
    else:
        inherited.pop("use_sde", None)
    if without_module(request.env) == source.spec.env_id:
        inherited |= source.spec.model_dump(include=SCORING)
    given = request.settings.get("policy_kwargs") or {}
    if is_from_preset:
        gentler = PRESETS / "hand_over" / f"{request.algo}.yml"
        if gentler.is_file() and not has_dataset:
            request.override(f"hyperparams/hand_over/{gentler.name}", read_yaml(gentler), is_users=False)
        inherited["policy_kwargs"] = (
            network | {name: value for name, value in given.items() if _of_optimizer(name)} or None
        )
    else:
        if own := request.settings.get("env_kwargs"):
            request.override(request.entry_origin, {"env_kwargs": inherited.get("env_kwargs", {}) | own})
        inherited = {name: value for name, value in inherited.items() if name not in request.settings}
        inherited |= {f"policy_kwargs.{name}": value for name, value in network.items() if name not in given}
    request.override(str(source.path), inherited, is_users=False)


def hand_over(model: BaseAlgorithm, spec: RunSpec, env: Env, source: Checkpoint) -> list[str]:
    """Returns the names of what was carried over. `env` is the builder's first half."""
    if misfit := misfit_spaces(RawSpaces(*source.spaces), env):
        raise CanterError(f"{source.path} does not fit {spec.env_id} as it is here: {misfit}.")
    with borrowing_torch(model), own_random_streams(0):
        theirs, ours = _design(source.spec, policy_of(source)), _design(spec, model.policy)
    for name in (name for name in theirs | ours if theirs.get(name) != ours.get(name)):
        raise CanterError(
            f"the network does not match that of {source.path}. Its {name} is {theirs.get(name, 'absent')}, "
            f"and this run's {ours.get(name, 'is absent')}. Leave the setting out, and it is taken from there."
        )
    load_learned(model, spec, source)
    has_critic = "gamma" in find_algo(source.spec.algo).defaults
    return ["actor", *["critic"] * has_critic, *["statistics"] * bool(source.statistics)]


def _design(spec: RunSpec, policy: BasePolicy) -> dict[str, Any]:
    """All that gives weights their meaning. Their shapes alone would let ReLU pass for Tanh."""
    scaling = spec.normalize and spec.normalize.model_dump(exclude={"gamma", "clip_reward"})
    return {
        "frame_stack": spec.frame_stack or 1,
        "normalize": scaling,
        "env_wrapper": [call.model_dump() for call in spec.env_wrapper],
        "vec_env_wrapper": [call.model_dump() for call in spec.vec_env_wrapper],
        "encoder": spec.encoder and spec.encoder.sha256[:12],
        **{name: getattr(policy, name, False) for name in ("use_sde", "squash_output", "normalize_images")},
        **{f"layer {name}": repr(part) for name, part in policy.named_modules() if not any(part.children())},
    }


def _of_optimizer(name: str) -> bool:
    return name.startswith("optimizer_")
