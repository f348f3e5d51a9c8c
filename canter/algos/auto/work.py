"""Estimates how much a run will compute, from its settings alone."""

import math
from typing import Any

from gymnasium import spaces

from canter.algos.registry import find_algo
from canter.config.spec import RunSpec

GUESSED_EPISODE_LENGTH = 100
# What stock SB3 spends on dispatching, at least. Only their ratio to the time of compiling matters.
SECONDS_PER_UPDATE, SECONDS_PER_NETWORK_UPDATE, SECONDS_PER_ACTION = 0.0004, 0.0006, 0.00012
RECURRENT_GAIN = 2  # with LSTMs, stock SB3 spends about six times as long, and compiling three times
# Batch size times the square of the widest layer. Below this, a second thread costs more than it gives.
MIN_HEAVY_WORK = 256 * 200**2


def count_updates(spec: RunSpec, arguments: dict[str, Any]) -> float:
    if "train_freq" not in arguments:
        rollout = arguments["n_steps"] * spec.n_envs
        epochs = arguments.get("n_epochs", arguments.get("n_critic_updates", 1))
        per_rollout = epochs * math.ceil(rollout / (arguments.get("batch_size") or rollout))
        return float(math.ceil(spec.n_timesteps / rollout) * per_rollout)
    steps = max(spec.n_timesteps - arguments["learning_starts"], 0)
    frequency = arguments["train_freq"]
    count, unit = frequency if isinstance(frequency, tuple) else (frequency, "step")
    rollout = count * spec.n_envs * (1 if unit == "step" else GUESSED_EPISODE_LENGTH)
    return float(steps if arguments["gradient_steps"] < 0 else steps / rollout * arguments["gradient_steps"])


def seconds_the_engine_saves(spec: RunSpec, arguments: dict[str, Any], actions: spaces.Space[Any]) -> float:
    """Estimate the time that the engine saves, without the cost of starting it."""
    has_critics = "train_freq" in arguments and isinstance(actions, spaces.Box)
    per_update = SECONDS_PER_UPDATE + SECONDS_PER_NETWORK_UPDATE * (2 if has_critics else 1)
    acting_steps = max(spec.n_timesteps - arguments.get("learning_starts", 0), 0) / spec.n_envs
    gain = RECURRENT_GAIN if find_algo(spec.algo).recurrent else 1
    return float(gain * (count_updates(spec, arguments) * per_update + acting_steps * SECONDS_PER_ACTION))


def is_wide(arguments: dict[str, Any], actions: spaces.Space[Any]) -> bool:
    """Tell whether arithmetic, and not dispatching, takes an update's time."""
    layers = (arguments.get("policy_kwargs") or {}).get("net_arch")
    if layers is None:
        layers = [256] if "train_freq" in arguments and isinstance(actions, spaces.Box) else [64]
    widths = [width for part in layers.values() for width in part] if isinstance(layers, dict) else layers
    work = (arguments.get("batch_size") or 0) * max(widths, default=0) ** 2
    return bool(work >= MIN_HEAVY_WORK)
