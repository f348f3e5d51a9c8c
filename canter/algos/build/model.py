"""Builds the SB3 model that a spec describes."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv

from canter.algos.arguments import constructor_arguments, policy_class, with_defaults
from canter.algos.buffers.memory import check_buffer_fits, check_updates_fit, limiting_weights
from canter.algos.buffers.prioritized import PrioritizedDictReplayBuffer, PrioritizedDQN, PrioritizedReplayBuffer
from canter.algos.build.overruled import n_steps_for_the_buffer
from canter.algos.exploration.explorer import Explorer, Exploring
from canter.algos.exploration.noise import ParameterNoise, action_noise
from canter.algos.policies.layer_norm import with_layer_norm
from canter.algos.registry import find_algo
from canter.algos.saving import note_as_built
from canter.algos.weights import borrowing_torch, without_torch_compiler
from canter.common.errors import CanterError, SettingError
from canter.config.noise import Noise, parse_noise
from canter.config.spec import RunSpec

NOISE_CLASSES = {"normal": NormalActionNoise, "ornstein-uhlenbeck": OrnsteinUhlenbeckActionNoise}


def build_model(
    spec: RunSpec,
    env: VecEnv,
    has_callbacks: bool,
    extra_arguments: Mapping[str, Any] | None = None,
    extra_explorers: Sequence[Explorer] = (),
) -> BaseAlgorithm:
    """Build a model that is ready to learn.

    :param spec: The run, with every `auto` resolved.
    :param env: The training envs.
    :param has_callbacks: Whether the user has callbacks, which may read or change any part of the model.
    :param extra_arguments: Constructor arguments that override the spec's.
    :param extra_explorers: They change the actions last, after any noise.
    """
    check_buffer_fits(with_defaults(spec), env)
    algo, arguments = find_algo(spec.algo), constructor_arguments(spec)
    if noise := _action_noise(spec, env.action_space):
        arguments["action_noise"] = noise
    arguments |= n_steps_for_the_buffer(spec)
    arguments |= _own_buffer(spec, env, arguments)
    arguments |= extra_arguments or {}
    is_fading = spec.noise_type == "fading"
    noise_settings = Noise("fading", spec.noise_std or 0) if is_fading else parse_noise(spec.noise or "none")
    explores = noise_settings != Noise() or bool(extra_explorers)
    model_class = PrioritizedDQN if spec.prioritized_replay else algo.model_class
    model_class = algo.engine_class() if spec.engine == "jax" else model_class
    model_class = type(model_class.__name__, (Exploring, model_class), {}) if explores else model_class
    # On the engine torch stays on the CPU, which leaves a GPU's memory to JAX.
    device = "cpu" if spec.engine == "jax" else spec.device
    with limiting_weights(arguments.get("policy_kwargs") or {}, learns=True):
        model: Any = _construct(model_class, spec, env, seed=spec.seeds.train, device=device, **arguments)
    with borrowing_torch(model):
        check_updates_fit(model, model.policy, algo.offline)
    note_as_built(model)
    if explores:
        model.explorers = [*action_noise(noise_settings, env), *extra_explorers]
        if distance := noise_settings.parameter_distance:
            model.explorers.insert(0, ParameterNoise(distance, lambda: build_policy(spec, env, "cpu"), env.num_envs))
    if spec.engine == "jax":
        _place_on_engine(model, spec, has_callbacks)
    return model


def _place_on_engine(model: Any, spec: RunSpec, has_callbacks: bool) -> None:
    from canter.engine.runtime import find_device

    model.jax_device, model.has_callbacks = find_device(spec.device), has_callbacks
    if find_algo(spec.algo).off_policy:
        # A callback may write to the buffer, which its twin on the device would miss.
        model.overlap, model.replay_on_device = spec.overlap, spec.device != "cpu" and not has_callbacks


def _own_buffer(spec: RunSpec, env: VecEnv, arguments: dict[str, Any]) -> dict[str, Any]:
    given = arguments.get("replay_buffer_kwargs") or {}
    if spec.prioritized_replay:
        kind = (
            PrioritizedDictReplayBuffer if isinstance(env.observation_space, spaces.Dict) else PrioritizedReplayBuffer
        )
        return {"replay_buffer_class": kind, "replay_buffer_kwargs": given | spec.prioritized_replay.model_dump()}
    return {}


def build_policy(
    spec: RunSpec, env: VecEnv, device: str, weights: Mapping[str, torch.Tensor] | None = None
) -> BasePolicy:
    """An untrained policy to load weights into, about as large as `weights`. It draws on no global random stream."""
    algo, arguments = find_algo(spec.algo), constructor_arguments(spec)
    if algo.off_policy:
        about_the_buffer = ("replay_buffer_class", "replay_buffer_kwargs", "n_steps", "optimize_memory_usage")
        arguments = {name: value for name, value in arguments.items() if name not in about_the_buffer}
        arguments["buffer_size"] = 1
    elif "n_steps" in with_defaults(spec):
        arguments["n_steps"] = 2  # the rollout buffer is never filled
    stored = None if weights is None else sum(each.numel() for each in weights.values() if torch.is_tensor(each))
    with (
        torch.random.fork_rng(devices=[]),
        warnings.catch_warnings(action="ignore"),  # they are about learning with one env, which it will not do
        limiting_weights(arguments.get("policy_kwargs") or {}, learns=False, stored=stored),
    ):
        return _construct(algo.model_class, spec, env, device=device, **arguments).policy


def _construct(model_class: Any, spec: RunSpec, env: VecEnv, **arguments: Any) -> BaseAlgorithm:
    policy = spec.policy if spec.policy in model_class.policy_aliases else policy_class(spec)
    policy = with_layer_norm(policy_class(spec)) if spec.layer_norm else policy
    try:
        with without_torch_compiler():
            model: BaseAlgorithm = model_class(policy, env, **arguments)
    except CanterError:
        raise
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
    if spec.noise_type not in NOISE_CLASSES:
        return None  # SB3 lacks it, so it is an explorer
    assert space.shape is not None
    noise: ActionNoise = NOISE_CLASSES[spec.noise_type](np.zeros(space.shape), np.full(space.shape, spec.noise_std))
    return noise
