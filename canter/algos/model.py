"""Builds the SB3 model that a spec describes."""

import warnings
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv

from canter.algos.arguments import constructor_arguments, policy_class, with_defaults
from canter.algos.memory import check_buffer_fits
from canter.algos.registry import find_algo
from canter.algos.torch_start import spare_optimizers_the_compiler
from canter.config.spec import RunSpec
from canter.errors import CanterError, SettingError

NOISE_CLASSES = {"normal": NormalActionNoise, "ornstein-uhlenbeck": OrnsteinUhlenbeckActionNoise}


def build_model(spec: RunSpec, env: VecEnv, has_callbacks: bool) -> BaseAlgorithm:
    """A model ready to learn. The spec must be resolved. `has_callbacks` means the user's own."""
    check_buffer_fits(with_defaults(spec), env)
    algo, arguments = find_algo(spec.algo), constructor_arguments(spec)
    if noise := _action_noise(spec, env.action_space):
        arguments["action_noise"] = noise
    if spec.engine == "sb3":
        return _construct(algo.stock_class, spec, env, seed=spec.seeds.train, device=spec.device, **arguments)

    from canter.engine.runtime import find_device

    # torch stays on the CPU, which leaves a GPU's memory to JAX.
    model: Any = _construct(algo.engine_class(), spec, env, seed=spec.seeds.train, device="cpu", **arguments)
    model.jax_device, model.has_callbacks = find_device(spec.device), has_callbacks
    if algo.off_policy:
        # A callback may write to the buffer, which its twin on the device would miss.
        model.overlap, model.replay_on_device = spec.overlap, spec.device != "cpu" and not has_callbacks
    return model


def build_policy(spec: RunSpec, env: VecEnv, device: str) -> BasePolicy:
    """An untrained policy to load weights into. Global random streams are left as they were."""
    algo, arguments = find_algo(spec.algo), constructor_arguments(spec)
    if algo.off_policy:
        about_the_buffer = ("replay_buffer_class", "replay_buffer_kwargs", "n_steps", "optimize_memory_usage")
        arguments = {name: value for name, value in arguments.items() if name not in about_the_buffer}
        arguments["buffer_size"] = 1
    elif "n_steps" in with_defaults(spec):
        arguments["n_steps"] = 2  # the rollout buffer is never filled
    # Its warnings are about learning with one env, which it will not do.
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        return _construct(algo.stock_class, spec, env, device=device, **arguments).policy


def _construct(model_class: Any, spec: RunSpec, env: VecEnv, **arguments: Any) -> BaseAlgorithm:
    policy = spec.policy if spec.policy in model_class.policy_aliases else policy_class(spec)
    spare_optimizers_the_compiler()
    try:
        model: BaseAlgorithm = model_class(policy, env, **arguments)
    except (AssertionError, ValueError, NotImplementedError, TypeError) as error:
        # SB3's way of refusing settings that do not go together.
        raise CanterError(f"{spec.algo} cannot be built with these settings: {' '.join(str(error).split())}") from error
    return model


def _action_noise(spec: RunSpec, space: spaces.Space) -> ActionNoise | None:
    if spec.noise_type is None:
        return None
    if "action_noise" not in with_defaults(spec):
        raise SettingError("noise_type", f"{spec.algo} takes no action noise. Remove noise_type.")
    if spec.noise_std is None:
        raise SettingError("noise_type", "noise_type needs a noise_std, such as 0.1.")
    assert space.shape is not None
    noise: ActionNoise = NOISE_CLASSES[spec.noise_type](np.zeros(space.shape), np.full(space.shape, spec.noise_std))
    return noise
