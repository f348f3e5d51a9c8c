"""The short forms of dotted names, such as `nn.ReLU`, and the names that RL Zoo's files use."""

import re

ZOO = r"(?:rl_zoo3|utils)\."
_OUR_WRAPPERS = (
    "FrameSkip|HistoryWrapperObsDict|(?:History|ActionNoise|ActionSmoothing|DelayedReward|TruncatedOnSuccess)Wrapper"
)
# Patterns for the names in RL Zoo's current and older files, and their replacements.
ALIASES = {
    ZOO + rf"wrappers\.({_OUR_WRAPPERS})": r"canter.wrappers.\1",
    ZOO + r"wrappers\.DoneOnSuccessWrapper": "canter.wrappers.TruncatedOnSuccessWrapper",
    ZOO + r"wrappers\.TimeFeatureWrapper": "sb3_contrib.common.wrappers.TimeFeatureWrapper",
    ZOO + r"wrappers\.YAMLCompatResizeObservation": "gymnasium.wrappers.ResizeObservation",
    ZOO + r"callbacks\.RawStatisticsCallback": "canter.callbacks.RawStatisticsCallback",
    r"gym(?:nasium)?\.wrappers\.(?:\w+\.)?Gray[sS]caleObservation": "gymnasium.wrappers.GrayscaleObservation",
    r"gym(?:nasium)?\.wrappers\.(?:\w+\.)?(\w+)": r"gymnasium.wrappers.\1",
    r"gym_minigrid\.(.*)": r"minigrid.\1",
    r"nn\.(.*)": r"torch.nn.\1",
    r"np\.(.*)": r"numpy.\1",
    r"th\.(.*)": r"torch.\1",
    "HerReplayBuffer": "stable_baselines3.HerReplayBuffer",
    "RMSpropTFLike": "stable_baselines3.common.sb2_compat.rmsprop_tf_like.RMSpropTFLike",
}


def resolve_alias(path: str) -> str:
    """Return the importable form of a dotted path, which may be one of the ALIASES."""
    return next((match.expand(name) for alias, name in ALIASES.items() if (match := re.fullmatch(alias, path))), path)


def is_in_rl_zoo(path: str) -> bool:
    """Whether a path is in `rl_zoo3`, which is never imported. Its old name, `utils`, may be the user's module."""
    return path.partition(".")[0] == "rl_zoo3"
