"""Puts a run's real wrappers around a stand-in for its env, since exporting must not move a robot."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import FlattenObservation

from canter.agent.agent import spaces_of
from canter.agent.export.stages import KNOWN, PASSIVE, RENDERING
from canter.agent.hooks import AgentHooks, ExportPlan
from canter.common.errors import CanterError, SettingError
from canter.common.spaces import RawSpaces, space_mismatch
from canter.config.classes import find_class
from canter.config.features import features_of
from canter.config.settings import ClassCall, MonitorOptions
from canter.config.spec import RunSpec
from canter.runs.checkpoint import Checkpoint
from canter.vec_env.single import env_wrappers, make_tapped_env
from canter.wrappers import ActionNoiseWrapper, HistoryWrapper, HistoryWrapperObsDict
from canter.wrappers.base import Env, Reset, Step

# After an encoder, these wrappers can be built from the spaces that a checkpoint holds.
NEED_NO_ENV = {*PASSIVE, HistoryWrapper, HistoryWrapperObsDict, FlattenObservation}
POLICY_ONLY = "--policy-only exports the policy alone, for an env that you wrap yourself."


class StandIn(gym.Env[Any, Any]):
    """An env that passes each action to `respond`, and observes what that returns. A reset passes None."""

    respond: Callable[[Any], Any]

    def __init__(self, spaces: RawSpaces, registration: EnvSpec | None = None) -> None:
        self.spaces, self.spec = spaces, registration
        self.observation_space, self.action_space = copy.deepcopy(spaces)  # some wrappers edit them

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        return self.respond(None), {}

    def step(self, action: Any) -> Step:
        return self.respond(action), np.float64(0), False, False, {}


class Wrapped(NamedTuple):
    env: Env
    stand_in: StandIn
    left_out: list[ClassCall]  # whoever runs the file must apply them
    plan: ExportPlan


def wrap_stand_in(checkpoint: Checkpoint, policy_only: bool) -> Wrapped:
    spec = checkpoint.spec
    plan = ExportPlan(spec.env_wrapper)
    for feature in features_of(spec, AgentHooks):
        feature.plan_export(spec, plan)
    left_out = plan.optional_wrappers if policy_only else []
    before = [] if policy_only else plan.optional_wrappers
    after = plan.required_wrappers
    for call in after:
        if _wrapper_class(call) not in (NEED_NO_ENV if policy_only else KNOWN):
            raise CanterError(f"{call.path} comes after the encoder, and cannot be put into this ONNX graph.")
    for call in before:
        if _wrapper_class(call) not in KNOWN:
            raise CanterError(f"the env_wrapper {call.path} cannot be put into an ONNX graph. {POLICY_ONLY}")
    calls = [call for call in (*before, *after) if _wrapper_class(call) not in RENDERING]
    if [*map(_wrapper_class, calls)].count(ActionNoiseWrapper) > 1:
        raise CanterError(f"an ONNX graph can hold only one ActionNoiseWrapper. {POLICY_ONLY}")
    spec = spec.model_copy(update={"env_wrapper": calls, "monitor_kwargs": MonitorOptions()})

    if {*map(_wrapper_class, before)} <= PASSIVE and {*map(_wrapper_class, after)} <= NEED_NO_ENV:
        spaces = spaces_of(checkpoint)
        env: Env = StandIn(spaces if plan.input_space is None else spaces._replace(observation=plan.input_space))
        for wrap in env_wrappers(spec.model_copy(update={"env_wrapper": [call for call in after if call in calls]})):
            env = wrap(env)
    else:
        env = _from_the_envs_spaces(spec, spaces_of(checkpoint))
    assert isinstance(env.unwrapped, StandIn)
    return Wrapped(env, env.unwrapped, left_out, plan)


def _wrapper_class(call: ClassCall) -> type | None:
    """Return the class that a call names, or None if it names a function or cannot be imported."""
    try:
        return find_class("env_wrapper", call.path, gym.Wrapper)
    except SettingError:
        return None


def _from_the_envs_spaces(spec: RunSpec, spaces: RawSpaces) -> Env:
    """Make the real env for its spaces and close it at once. A checkpoint has only those outside the wrappers."""

    def replace(bare: Env) -> StandIn:
        bare.close()
        return StandIn(RawSpaces.of(bare), bare.spec)

    try:
        env, _ = make_tapped_env(spec, innermost=replace)
    except CanterError as error:
        raise CanterError(f"the wrappers need the spaces of {spec.env_id}, but {error} {POLICY_ONLY}") from None
    if misfit := space_mismatch(spaces, env):
        raise CanterError(f"the agent does not fit {spec.env_id} as it is now: {misfit}.")
    return env
