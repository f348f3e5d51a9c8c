"""Gymnasium wrappers for `env_wrapper`. Those that replace RL Zoo's take the same arguments."""

from canter.wrappers.actions import ActionMaskFromInfo, ActionNoiseWrapper, ActionSmoothingWrapper, DeadZone, FrameSkip
from canter.wrappers.commands import CommandHistory, JerkPenalty, SteeringRateLimit
from canter.wrappers.history import HistoryWrapper, HistoryWrapperObsDict
from canter.wrappers.rewards import DelayedRewardWrapper, TruncatedOnSuccessWrapper

__all__ = [
    "ActionMaskFromInfo",
    "ActionNoiseWrapper",
    "ActionSmoothingWrapper",
    "CommandHistory",
    "DeadZone",
    "DelayedRewardWrapper",
    "FrameSkip",
    "HistoryWrapper",
    "HistoryWrapperObsDict",
    "JerkPenalty",
    "SteeringRateLimit",
    "TruncatedOnSuccessWrapper",
]
