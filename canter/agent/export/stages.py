"""Which wrappers a graph can hold. They go by exact type, since a subclass may do anything."""

from typing import Any

from gymnasium import wrappers
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.atari_wrappers import ClipRewardEnv
from stable_baselines3.common.monitor import Monitor

from canter.agent.export import actions, feedback, observations
from canter.agent.export.step import Ask, Step
from canter.vec_env.frame_tap import FrameTap
from canter.vec_env.layers import LAYERS_THAT_ONLY_WATCH
from canter.vec_env.monitor import RunMonitor
from canter.vec_env.outermost import Outermost
from canter.wrappers import ActionMaskFromInfo, DelayedRewardWrapper, JerkPenalty, TruncatedOnSuccessWrapper

RENDERING = {wrappers.HumanRendering, wrappers.RecordVideo, wrappers.RenderCollection}
# They change rewards, endings or nothing, so the graph has no part for them.
PASSIVE = {
    *RENDERING,
    *LAYERS_THAT_ONLY_WATCH,
    wrappers.ClipReward,
    wrappers.NormalizeReward,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
    wrappers.TransformReward,
    ActionMasker,
    ClipRewardEnv,
    Monitor,
    ActionMaskFromInfo,
    DelayedRewardWrapper,
    FrameTap,
    JerkPenalty,
    Outermost,
    RunMonitor,
    TruncatedOnSuccessWrapper,
}
KNOWN = {*PASSIVE, *observations.STAGES, *actions.STAGES, *feedback.STAGES}


def run_stage(wrapper: Any, step: Step, ask: Ask, observation: Any) -> Any:
    """From the observation that a wrapper is given to the action that it sends back."""
    kind = type(wrapper)
    if kind in PASSIVE:
        return ask(observation)
    if kind in observations.STAGES:
        return ask(observations.STAGES[kind](wrapper, observation, step))
    if kind in actions.STAGES:
        return actions.STAGES[kind](wrapper, ask(observation), step)
    return feedback.STAGES[kind](wrapper, observation, step, ask)
