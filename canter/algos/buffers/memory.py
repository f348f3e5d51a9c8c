"""Refuses sizes that memory cannot hold, before they are allocated. Each estimate is a lower bound."""

import contextlib
import itertools
import math
import threading
from collections.abc import Iterator
from typing import Any

from gymnasium import spaces
from sb3_contrib import ARS
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import get_action_dim
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from canter.algos.buffers.frames import holds_frames
from canter.common.errors import SettingError
from canter.common.machine import usable_memory
from canter.common.spaces import leaves_of

# Rewards, dones and timeouts. HER adds two indices and an empty dict.
BYTES_BESIDE, BYTES_FOR_HER = 12, 88
BYTES_BESIDE_IN_A_ROLLOUT = 24  # rewards, returns, episode starts, values, log probabilities and advantages
BYTES_PER_STEP_OF_A_RETURN = 32  # an index, a reward, two flags and their masks
BYTES_PER_NUMBER = 4
COPIES_TO_LEARN = 4  # the weights, their gradients and Adam's two moments
MAX_TENSORS = 10_000  # of a policy, where tiny layers would take for ever to fill the memory
# Some policies build a part twice, and keep the second.
BUILT_PER_STORED_WEIGHT, SPARE_WEIGHTS = 4, 10**7


def check_buffer_fits(arguments: dict[str, Any], envs: VecEnv, shared_stack: int | None = None) -> None:
    """`shared_stack` is the number of frames in a stack, if the replay buffer stores each of them once."""
    kind = arguments.get("replay_buffer_class") or arguments.get("rollout_buffer_class")
    if kind and not kind.__module__.startswith(("stable_baselines3.", "sb3_contrib.", "canter.")):
        return  # the user's own class may keep its rows anywhere
    observation, action = _bytes(envs.observation_space), BYTES_PER_NUMBER * get_action_dim(envs.action_space)
    if "buffer_size" in arguments:
        is_her = hasattr(kind, "truncate_last_trajectory")
        row = observation * (1 if arguments.get("optimize_memory_usage") else 2) + action + BYTES_BESIDE
        if shared_stack:
            images = sum(_bytes(leaf.space) for leaf in leaves_of(envs.observation_space) if holds_frames(leaf.space))
            row -= 2 * images - images // shared_stack
        _check("buffer_size", arguments["buffer_size"], "transitions", row + BYTES_FOR_HER if is_her else row)
    elif "rollout_buffer_class" in arguments or "n_epochs" in arguments:
        # Learning copies a rollout into another order.
        row = 2 * (observation + action + BYTES_BESIDE_IN_A_ROLLOUT)
        _check("n_steps", arguments["n_steps"], f"steps of {envs.num_envs:,} env(s)", row * envs.num_envs)


def check_updates_fit(model: BaseAlgorithm, policy: nn.Module, is_offline: bool) -> None:
    """Check what an update will allocate, since the first update may be hours away."""
    if isinstance(model, ARS):  # the directions, their scaled copy, and two candidates for each
        _check("n_delta", model.n_delta, "directions", 4 * BYTES_PER_NUMBER * model.n_params)
    batch_size = getattr(model, "batch_size", None) or 0
    if rollout := getattr(model, "rollout_buffer", None):
        rows = rollout.buffer_size * rollout.n_envs
        batch_size = batch_size if is_offline else min(batch_size or rows, rows)
        states = 4 * BYTES_PER_NUMBER * math.prod(getattr(rollout, "hidden_state_shape", (0,))[1:])
        _check("n_steps", rollout.buffer_size, "steps with their LSTM states", states)
    # A row has its observation, and each layer's output with its gradient. Targets keep none.
    layers = (each for name, each in policy.named_modules() if isinstance(each, nn.Linear) and "_target" not in name)
    numbers = spaces.flatdim(model.observation_space) + 2 * sum(layer.out_features for layer in layers)
    critic = getattr(policy, "critic", policy)
    numbers += 2 * getattr(critic, "quantiles_total", getattr(critic, "n_quantiles", 0)) ** 2  # the loss takes pairs
    _check("batch_size" if hasattr(model, "batch_size") else "n_steps", batch_size, "rows", BYTES_PER_NUMBER * numbers)
    if n_steps := getattr(getattr(model, "replay_buffer", None), "n_steps", 0):
        _check("n_steps", n_steps, "steps of each return in a batch", BYTES_PER_STEP_OF_A_RETURN * batch_size)


@contextlib.contextmanager
def limiting_weights(policy_kwargs: dict[str, Any], learns: bool, stored: int | None = None) -> Iterator[None]:
    """Refuse a policy that is built in this block and outgrows memory.

    `stored` counts the weights that are about to be loaded into it.
    torch registers a layer's weights before it fills them, so this stops any network at no cost in memory.
    """
    memory, thread = usable_memory(), threading.get_ident()
    named = f"policy_kwargs ({', '.join(policy_kwargs) or 'none given'})"
    n_tensors = n_weights = 0

    def check(weights: int) -> None:
        if stored is not None and weights > BUILT_PER_STORED_WEIGHT * stored + SPARE_WEIGHTS:
            problem = f"but the checkpoint holds {stored:,}. It is damaged"
        elif (needed := weights * BYTES_PER_NUMBER * (COPIES_TO_LEARN if learns else 1)) > memory:
            problem = f"which need {_gigabytes(needed)}, and this process may use {_gigabytes(memory)}. Make it smaller"
        else:
            return
        raise SettingError("policy_kwargs", f"{named}: the policy has at least {weights:,} weights, {problem}.")

    def count(module: nn.Module, name: str, parameter: nn.Parameter | None) -> None:
        nonlocal n_tensors, n_weights
        if threading.get_ident() == thread and parameter is not None and not nn.parameter.is_lazy(parameter):
            n_tensors, n_weights = n_tensors + 1, n_weights + parameter.numel()
            check(n_weights)
            if n_tensors > MAX_TENSORS:
                raise SettingError("policy_kwargs", f"{named}: the policy has over {MAX_TENSORS:,} weight tensors.")

    check(_fewest_weights(policy_kwargs))
    try:
        with nn.modules.module.register_module_parameter_registration_hook(count):
            yield
    except (MemoryError, RuntimeError) as error:
        # One layer, or the LSTM's states, was more than the system would even promise.
        if isinstance(error, RuntimeError) and not any(word in str(error) for word in ("allocate", "overflow")):
            raise
        problem = f"the model needs more than the {_gigabytes(memory)} that this process may use"
        raise SettingError("policy_kwargs", f"{named}: {problem}. Make it smaller.") from None


def _fewest_weights(policy_kwargs: dict[str, Any]) -> int:
    """Count the weights between the hidden layers of `net_arch`."""
    layers = policy_kwargs.get("net_arch") or []
    critics = policy_kwargs.get("n_critics", 0)
    networks = layers if isinstance(layers, dict) else {"pi": layers, "qf": layers if critics else []}
    return sum(
        inputs * outputs * (critics or 1 if name == "qf" else 1)
        for name, widths in networks.items()
        for inputs, outputs in itertools.pairwise([1, *widths])
    )


def _check(setting: str, count: int, what: str, each: int) -> None:
    needed, memory = count * each, usable_memory()
    if needed > memory:
        raise SettingError(
            setting,
            f"{setting}: {count:,} {what} need {needed:,} bytes ({_gigabytes(needed)}), and this process may use "
            f"{_gigabytes(memory)}. Lower it: half of that holds {memory // each // 2:,}.",
        )


def _gigabytes(size: int) -> str:
    tenths = (size + 5 * 10**7) // 10**8  # a float could overflow
    return f"{tenths // 10:,}.{tenths % 10} GB"


def _bytes(space: Any) -> int:
    if isinstance(space, spaces.Dict):
        return sum(map(_bytes, space.values()))
    return int(math.prod(space.shape) * space.dtype.itemsize)
