"""Changes to the env of a run that is played again: another env, its arguments, and its frame skip."""

from collections.abc import Mapping
from typing import Any

from canter.common.errors import CanterError
from canter.config.aliases import resolve_alias
from canter.config.argument_checks import without_needless_exact_tags
from canter.config.env_forms import with_env
from canter.config.features import load_files
from canter.config.settings import ClassCall
from canter.config.settings_data import Exact, setting_to_data
from canter.config.spec import RunSpec
from canter.config.values import assign


def on_env(spec: RunSpec, env: object) -> RunSpec:
    """Put another env, in any form, in place of both the training and the evaluation env. None keeps them."""
    return spec if env is None else with_env(spec.model_copy(update={"eval_env": None}), env)


def merged_env_kwargs(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    return assign(stored, {key: setting_to_data(f"env_kwargs.{key}", given[key], Exact.kinds) for key in given})


def with_env_overrides(spec: RunSpec, env_kwargs: Mapping[str, Any], frame_skip: int | None) -> RunSpec:
    """Override the env's arguments. A frame skip replaces the spec's own, or else becomes the innermost wrapper."""
    spec = without_needless_exact_tags(spec.with_env_kwargs(merged_env_kwargs(spec.env_kwargs, env_kwargs)))
    if "urdf" in env_kwargs:  # the user means the file as it is now
        spec = load_files(spec, spec, only=["robots"])
    if frame_skip is None:
        return spec
    skip = ClassCall(path="canter.wrappers.FrameSkip", kwargs={"skip": frame_skip})
    if any(call.path.endswith(".AtariWrapper") for call in spec.env_wrapper):
        raise CanterError("--frame-skip cannot change AtariWrapper's own skip.")
    wrappers = [skip if resolve_alias(call.path) == skip.path else call for call in spec.env_wrapper]
    return spec.model_copy(update={"env_wrapper": wrappers if skip in wrappers else [skip, *wrappers]})
