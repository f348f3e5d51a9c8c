"""Resolves a spec's `auto` settings: its policy, its engine, its device and its threads."""

from typing import Any, NamedTuple

import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from canter.algos.arguments import with_defaults
from canter.algos.auto.coverage import what_the_engine_lacks
from canter.algos.auto.work import is_wide, seconds_the_engine_saves
from canter.algos.build.fit import check_own_arguments, default_policy, has_image_extractor
from canter.algos.build.overruled import (
    refuse_overruled_settings,
    with_usable_n_steps,
    with_usable_policy_delay,
    with_usable_recency_bias,
)
from canter.algos.policies import vision
from canter.algos.registry import find_algo
from canter.common.errors import CanterError, SettingError
from canter.common.machine import usable_cores
from canter.common.spaces import leaves_of
from canter.common.text import counted
from canter.config.spec import RunSpec
from canter.engine import runtime

SECONDS_TO_START_THE_ENGINE = 1.5  # to import JAX and compile, with an empty cache, beyond stock SB3's own start
MAX_THREADS = 8


class Choice(NamedTuple):
    spec: RunSpec
    explanation: str


def resolve(spec: RunSpec, observations: spaces.Space[Any], actions: spaces.Space[Any]) -> Choice:
    """Settle the spec's policy, engine, device and threads, and explain the choice in one line.

    :param spec: The run as it was asked for.
    :param observations: The observation space that the policy sees.
    :param actions: The action space that the policy sees.
    """
    algo = find_algo(spec.algo)
    spec = spec.model_copy(update={"policy": spec.policy or default_policy(algo, observations)})
    if algo.own_class:
        check_own_arguments(spec)
    refuse_overruled_settings(spec)
    spec, about_n_steps = with_usable_n_steps(spec, observations)
    spec, about_delay = with_usable_policy_delay(spec)
    spec, about_recency = with_usable_recency_bias(spec)
    arguments = with_defaults(spec)
    engine, reason = _choose_engine(spec, arguments, observations, actions)
    has_images = any(is_image_space(leaf.space) for leaf in leaves_of(observations))
    has_images |= has_image_extractor(spec) or spec.policy in (vision.FUSED, vision.FACTORED)
    heavy = has_images or is_wide(arguments, actions)
    reasons = [reason, *about_n_steps, *about_delay, *about_recency]
    overlap = spec.overlap and engine == "jax" and algo.off_policy
    if _insists_on_overlap(spec) and not overlap:
        lack = f"this run is on sb3 ({reason})" if algo.off_policy else f"{spec.algo} has no replay buffer"
        raise SettingError("overlap", f"overlap needs the jax engine and a replay buffer, and {lack}. Remove it.")
    if spec.overlap:
        needs = "overlap needs jax and a replay buffer, and is off"
        reasons.append("updates overlap with collection" if overlap else needs)
    cores = usable_cores() - 1 if overlap else usable_cores() // spec.n_learners  # with overlap, the envs keep one
    threads = spec.num_threads or (max(min(cores, MAX_THREADS), 1) if heavy else 1)
    if spec.device == "auto":
        # Only stock SB3's gain on images is known. For any other run, even asking for a GPU would start its driver.
        device = check_device("auto") if has_images and engine == "sb3" else "cpu"
    else:
        device = spec.device if engine == "jax" else check_device(spec.device)
    resolved = spec.model_copy(update={"engine": engine, "overlap": overlap, "device": device, "num_threads": threads})
    return Choice(resolved, f"Engine: {engine} on {device}, {counted(threads, 'thread')} ({'; '.join(reasons)}).")


def for_this_machine(stored: RunSpec) -> RunSpec:
    """Return the spec to resume with. If this machine lacks the run's device, the device is chosen anew."""
    if stored.device in ("auto", "cpu"):
        return stored
    try:
        if stored.engine == "jax":
            runtime.start(stored.num_threads or 1, stored.device)
            runtime.find_device(stored.device)
        else:
            check_device(stored.device)
    except CanterError:
        return stored.model_copy(update={"device": "auto"})
    return stored


def check_device(name: str) -> str:
    """Return the device that torch will use for this name, or raise if it cannot use it."""
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.empty(0, device=name)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise CanterError(f"cannot use the device '{name}' ({str(error).splitlines()[0]}). Use --device cpu.") from None
    return name


def _insists_on_overlap(spec: RunSpec) -> bool:
    return spec.overlap and "overlap" in spec.user_settings


def _choose_engine(
    spec: RunSpec, arguments: dict[str, Any], observations: spaces.Space[Any], actions: spaces.Space[Any]
) -> tuple[str, str]:
    if find_algo(spec.algo).own_class:
        if spec.engine == "jax":
            raise CanterError(f"the jax engine would skip the methods of {spec.algo_name}. Use --engine sb3.")
        return "sb3", f"{spec.algo_name} runs its own methods"
    if spec.engine == "sb3":
        return "sb3", "as set"
    gap = what_the_engine_lacks(spec, arguments, observations, actions)
    if gap and spec.engine == "jax":
        advice = "--device cpu" if gap.startswith("device") else "--engine sb3"
        raise CanterError(f"the jax engine does not cover {gap}. Use {advice}.")
    if gap:
        return "sb3", f"the jax engine does not cover {gap}"
    if spec.engine == "jax":
        return "jax", "as set"
    is_short = seconds_the_engine_saves(spec, arguments, actions) < SECONDS_TO_START_THE_ENGINE
    if is_short and not _insists_on_overlap(spec):
        return "sb3", "so short a run would not repay compiling"
    return "jax", f"it covers {spec.algo} with these settings"
