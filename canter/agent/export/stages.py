"""Lists the wrappers that a graph can hold, each as a stage of it. Types must match exactly: a subclass may differ."""

from typing import Any

from gymnasium import wrappers
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.atari_wrappers import ClipRewardEnv
from stable_baselines3.common.monitor import Monitor

from canter.agent.export import actions, feedback, observations
from canter.agent.export.step import Act, Step
from canter.vec_env.frame_tap import FrameTap
from canter.vec_env.layers import PASSIVE_LAYERS
from canter.vec_env.monitor import RunMonitor
from canter.vec_env.outermost import Outermost
from canter.wrappers import ActionMaskFromInfo, DelayedRewardWrapper, JerkPenalty, TruncatedOnSuccessWrapper

RENDERING = {wrappers.HumanRendering, wrappers.RecordVideo, wrappers.RenderCollection}
# They change rewards, endings or nothing, so the graph has no part for them.
PASSIVE = {
    *RENDERING,
    *PASSIVE_LAYERS,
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


def run_stage(wrapper: Any, step: Step, act: Act, observation: Any) -> Any:
    """Pass an observation through a wrapper to `act`, and pass the action back through the wrapper."""
    kind = type(wrapper)
    if kind in PASSIVE:
        return act(observation)
    if kind in observations.STAGES:
        return act(observations.STAGES[kind](wrapper, observation, step))
    if kind in actions.STAGES:
        return actions.STAGES[kind](wrapper, act(observation), step)
    return feedback.STAGES[kind](wrapper, observation, step, act)
