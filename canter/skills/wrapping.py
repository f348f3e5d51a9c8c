"""A skill acts inside the task's env, so the wrappers that its run was trained with must be there, or not matter."""

import contextlib

import gymnasium as gym

from canter.common.errors import CanterError
from canter.config.classes import find_class
from canter.config.names import current_name
from canter.config.spec import ClassCall, RunSpec

# They change only rewards, ends or infos.
UNSEEN = {
    "canter.wrappers.DelayedRewardWrapper",
    "canter.wrappers.TruncatedOnSuccessWrapper",
    "gymnasium.wrappers.NormalizeReward",
    "gymnasium.wrappers.RecordEpisodeStatistics",
    "gymnasium.wrappers.TimeLimit",
}
LEARNING = "gymnasium.wrappers.NormalizeObservation"  # the task's would have other statistics


def check_wrappers(skill: RunSpec, task: RunSpec | None) -> None:
    own, the_tasks = _layers(skill), _layers(task) if task else []
    if own and (own != the_tasks or any(name == LEARNING for name, _ in own)):
        raise CanterError(
            f"it was trained with {', '.join(name for name, _ in own)}, and would act without. Give the task the same, "
            "or do that work in the skill's observation and action maps and set without_wrappers: true."
        )


def _layers(spec: RunSpec) -> list[tuple[str, object]]:
    """All that changes what the policy sees or what its actions do."""
    layers: list[tuple[str, object]] = [
        (current_name(call.path), call.kwargs) for call in spec.env_wrapper if not _is_unseen(call)
    ]
    if spec.is_encoded:
        layers.append(("an encoder", spec.encoder and spec.encoder.sha256))
    return layers


def _is_unseen(call: ClassCall) -> bool:
    with contextlib.suppress(CanterError):  # it is of another kind
        found = find_class("env_wrapper", call.path, gym.RewardWrapper)
        return found.step is gym.RewardWrapper.step and found.reset is gym.RewardWrapper.reset
    return current_name(call.path) in UNSEEN
