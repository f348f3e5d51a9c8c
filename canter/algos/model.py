"""Builds the SB3 model that a spec describes."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv

from canter.algos.arguments import constructor_arguments, policy_class, with_defaults
from canter.algos.registry import ALGOS, find_algo
from canter.config.spec import RunSpec
from canter.errors import CanterError, SettingError

NOISE_CLASSES = {"normal": NormalActionNoise, "ornstein-uhlenbeck": OrnsteinUhlenbeckActionNoise}


def build_model(spec: RunSpec, env: VecEnv) -> BaseAlgorithm:
    """A model ready to learn. The spec's engine must be resolved."""
    algo, arguments = find_algo(spec.algo), constructor_arguments(spec)
    _check_fit(spec, env)
    if noise := _action_noise(spec, env.action_space):
        arguments["action_noise"] = noise
    model_class = algo.stock_class
    if spec.engine == "jax":
        from canter.engine import algorithms  # importing JAX takes seconds

        model_class = getattr(algorithms, str(algo.engine_class))
        arguments["overlap"] = spec.overlap
    return _construct(model_class, spec, env, seed=spec.seeds.train, device=spec.device, **arguments)


def build_policy(spec: RunSpec, env: VecEnv, device: str) -> BasePolicy:
    """An untrained policy to load weights into. Global random streams are left as they were."""
    algo, arguments = find_algo(spec.algo), constructor_arguments(spec)
    if algo.off_policy:
        arguments |= {"buffer_size": 1, "replay_buffer_class": None, "replay_buffer_kwargs": None, "n_steps": 1}
        arguments["optimize_memory_usage"] = False
    with torch.random.fork_rng(devices=[]):
        return _construct(algo.stock_class, spec, env, device=device, **arguments | {"verbose": 0}).policy


def _construct(model_class: Any, spec: RunSpec, env: VecEnv, **arguments: Any) -> BaseAlgorithm:
    policy = policy_class(spec) if "." in spec.policy else spec.policy
    try:
        model: BaseAlgorithm = model_class(policy, env, **arguments)
    except (AssertionError, ValueError, NotImplementedError, TypeError) as error:
        # SB3's way of refusing settings that do not go together.
        raise CanterError(f"{spec.algo} cannot be built with these settings: {' '.join(str(error).split())}") from error
    return model


def _check_fit(spec: RunSpec, env: VecEnv) -> None:
    if not isinstance(env.action_space, find_algo(spec.algo).action_spaces):
        fitting = [name for name, algo in ALGOS.items() if isinstance(env.action_space, algo.action_spaces)]
        hint = f" These can: {', '.join(fitting)}." if fitting else " It needs continuous (Box) actions."
        raise CanterError(f"{spec.algo} cannot act in {spec.env_id}, whose actions are {env.action_space}.{hint}")
    train_freq = with_defaults(spec).get("train_freq")
    if isinstance(train_freq, tuple) and train_freq[1] == "episode" and spec.n_envs > 1:
        raise SettingError("n_envs", f"train_freq in episodes needs n_envs: 1, not {spec.n_envs}.")


def _action_noise(spec: RunSpec, space: spaces.Space) -> ActionNoise | None:
    if spec.noise_type is None:
        return None
    if spec.noise_std is None:
        raise SettingError("noise_type", "noise_type needs a noise_std, such as 0.1.")
    assert space.shape is not None
    noise: ActionNoise = NOISE_CLASSES[spec.noise_type](np.zeros(space.shape), np.full(space.shape, spec.noise_std))
    return noise
