"""Finds what keeps a run off the engine. For the networks, the table in `canter.algos.translate` decides."""

from typing import Any

from gymnasium import spaces

from canter.algos.arguments import policy_class
from canter.algos.build.model import policy_for_spaces
from canter.algos.registry import find_algo
from canter.algos.translate.table import check_trainable
from canter.algos.translate.translator import NotCoveredError, preprocessing
from canter.common.extras import install_command
from canter.config.spec import RunSpec
from canter.engine.runtime import has_gpu_support


def what_the_engine_lacks(
    spec: RunSpec, arguments: dict[str, Any], observations: spaces.Space[Any], actions: spaces.Space[Any]
) -> str | None:
    if not find_algo(spec.algo).engine:
        return spec.algo
    if spec.device.partition(":")[0] not in ("auto", "cpu", "cuda"):
        return f"device: {spec.device}"
    if spec.device.startswith("cuda") and not has_gpu_support():
        return f"device: {spec.device} without {install_command('cuda')}"
    if arguments.get("rollout_buffer_class"):
        return "rollout_buffer_class"
    try:
        preprocessing(observations)  # first, which spares building a CNN
        check_trainable(policy_for_spaces(spec, observations, actions))
    except NotCoveredError as error:
        if spec.policy in find_algo(spec.algo).extra_policies and _is_canters(error.kind):
            return f"policy: {spec.policy}"  # the user knows it by this name, and not by its parts
        settings = {f"policy_kwargs.{key}": value for key, value in (arguments.get("policy_kwargs") or {}).items()}
        settings["policy"] = policy_class(spec)
        at_fault = [name for name, value in settings.items() if error.kind and value is error.kind]
        return f"{at_fault[0]}: {error}" if at_fault else str(error)
    return None


def _is_canters(kind: type | None) -> bool:
    return kind is not None and kind.__module__.startswith("canter.")
