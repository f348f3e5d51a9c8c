"""What the engine can run. All else runs on stock SB3."""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike

from canter.algos.numpy_policy import ACTIVATION_CLASSES, FLATTENING_EXTRACTORS
from canter.algos.policies import beta
from canter.algos.registry import find_algo
from canter.common.extras import install_command
from canter.config.spec import RunSpec
from canter.engine.features import unreadable
from canter.engine.runtime import has_gpu_support

OPTIMIZER_OPTIONS = {
    torch.optim.Adam: {"betas", "eps"},
    torch.optim.AdamW: {"betas", "eps", "weight_decay"},
    torch.optim.RMSprop: {"alpha", "eps"},
    RMSpropTFLike: {"alpha", "eps"},
}


def what_the_engine_lacks(
    spec: RunSpec, arguments: dict[str, Any], observations: spaces.Space[Any], actions: spaces.Space[Any]
) -> str | None:
    if not find_algo(spec.algo).engine:
        return spec.algo
    if spec.prioritized_replay:
        return "prioritized_replay"
    if spec.device.partition(":")[0] not in ("auto", "cpu", "cuda"):
        return f"device: {spec.device}"
    if spec.device.startswith("cuda") and not has_gpu_support():
        return f"device: {spec.device} without {install_command('cuda')}"
    if spec.policy not in ("MlpPolicy", "MultiInputPolicy", beta.NAME):
        return f"policy: {spec.policy}"
    if kind := unreadable(observations):
        return f"{kind} observations"
    if not isinstance(actions, spaces.Box | spaces.Discrete):
        return f"{type(actions).__name__} actions"
    if arguments.get("rollout_buffer_class"):
        return "rollout_buffer_class"
    return _lack_in_policy(arguments.get("policy_kwargs") or {})


def _lack_in_policy(policy: dict[str, Any]) -> str | None:
    covered: dict[str, Any] = {
        "features_extractor_class": FLATTENING_EXTRACTORS,
        "activation_fn": ACTIVATION_CLASSES,
        "optimizer_class": OPTIMIZER_OPTIONS,
    }
    for key, classes in covered.items():
        if key in policy and policy[key] not in classes:
            return f"policy_kwargs.{key}: {policy[key].__name__}"
    if (policy.get("features_extractor_kwargs") or {}).get("normalized_image"):
        return "policy_kwargs.features_extractor_kwargs.normalized_image"  # which brings in a CNN
    given = {name for name, value in (policy.get("optimizer_kwargs") or {}).items() if value or name == "eps"}
    others = sorted(given - OPTIMIZER_OPTIONS[policy.get("optimizer_class", torch.optim.Adam)])
    return f"policy_kwargs.optimizer_kwargs.{others[0]}" if others else None
