"""Gymnasium wrappers for `env_wrapper`. They stand in for RL Zoo's, and take the same arguments."""

from canter.wrappers.actions import ActionMaskFromInfo, ActionNoiseWrapper, ActionSmoothingWrapper, FrameSkip
from canter.wrappers.history import HistoryWrapper, HistoryWrapperObsDict
from canter.wrappers.rewards import DelayedRewardWrapper, TruncatedOnSuccessWrapper

__all__ = [
    "ActionMaskFromInfo",
    "ActionNoiseWrapper",
    "ActionSmoothingWrapper",
    "DelayedRewardWrapper",
    "FrameSkip",
    "HistoryWrapper",
    "HistoryWrapperObsDict",
    "TruncatedOnSuccessWrapper",
]
