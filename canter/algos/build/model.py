"""Builds the SB3 model that a spec describes."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from canter.algos.arguments import constructor_arguments, policy_class, with_defaults
from canter.algos.buffers.frames import share_frames, shares_frames
from canter.algos.buffers.memory import check_buffer_fits, check_updates_fit, limiting_weights
from canter.algos.buffers.mirror import Mirror, Mirroring
from canter.algos.buffers.prioritized import with_priorities
from canter.algos.buffers.recency import FavouringRecent
from canter.algos.buffers.sampling import with_sampling
from canter.algos.build.replay import buffer_arguments, name_stock_buffer
from canter.algos.cnn.threads import sharing_cores_with_workers
from canter.algos.cnn.tuning import speed_up_cnns
from canter.algos.exploration.explorer import Explorer, Exploring
from canter.algos.exploration.noise import STOCK_NOISES, check_action_noise, explorers_for, noise_of, stock_noise
from canter.algos.exploration.warm_up import WithoutRandomSteps
from canter.algos.minibatches import refuse_lone_advantage
from canter.algos.own.buffers import is_own_buffer, note_buffer_layout
from canter.algos.own.storage import note_layout
from canter.algos.policies.asymmetric import with_asymmetric_critic
from canter.algos.policies.layer_norm import with_layer_norm
from canter.algos.policies.scaled import ScaledExtractor
from canter.algos.registry import find_algo
from canter.algos.saving import note_as_built
from canter.algos.schedules import with_clamped_progress
from canter.algos.weights import borrowing_torch, torch_policy, without_torch_compiler
from canter.common.errors import CanterError, SettingError
from canter.common.random_state import keeping_random_state
from canter.config.spec import RunSpec
from canter.engine.runtime import find_device


def build_model(
    spec: RunSpec,
    env: VecEnv,
    has_callbacks: bool,
    extra_arguments: Mapping[str, Any] | None = None,
    extra_explorers: Sequence[Explorer] = (),
    mirror: Mirror | None = None,
) -> BaseAlgorithm:
    """Build a model that is ready to learn.

    :param spec: The run, with every `auto` resolved.
    :param env: The training envs.
    :param has_callbacks: Whether the user has callbacks, which may read or change any part of the model.
    :param extra_arguments: Constructor arguments that override the spec's.
    :param extra_explorers: They change the actions last, after any noise.
    :param mirror: The env's symmetry, for a run with `mirror`.
    """
    settings, stack = with_defaults(spec), spec.frame_stack or 1
    is_shared = shares_frames(spec, settings | dict(extra_arguments or {}), env.observation_space)
    check_buffer_fits(settings, env, stack if is_shared else None)
    algo, arguments, noise = find_algo(spec.algo), constructor_arguments(spec), noise_of(spec)
    check_action_noise(arguments.get("action_noise"), env.action_space, env.num_envs)
    if action_noise := stock_noise(noise, env.action_space):
        arguments["action_noise"] = action_noise
    arguments |= buffer_arguments(spec, env.observation_space)
    model_class = algo.model_class_on_engine() if spec.engine == "jax" else algo.model_class
    if spec.recency_bias:  # first, so that its batches are mirrored
        model_class = with_sampling(FavouringRecent, model_class, algo.model_class, recency_bias=spec.recency_bias)
    if mirror:
        model_class = with_sampling(Mirroring, model_class, algo.model_class)
    if spec.prioritized_replay:
        model_class = with_priorities(model_class)
    arguments |= extra_arguments or {}
    model_class = sharing_cores_with_workers(with_clamped_progress(model_class, arguments), spec, env)
    if spec.trained_agent and not spec.replace_layers and issubclass(model_class, OffPolicyAlgorithm):
        model_class = type(model_class.__name__, (WithoutRandomSteps, model_class), {})
    if extra_explorers or noise.parameter_distance or noise.action not in ("none", *STOCK_NOISES):
        model_class = type(model_class.__name__, (Exploring, model_class), {})
    # On the engine torch stays on the CPU, which leaves a GPU's memory to JAX.
    device = "cpu" if spec.engine == "jax" else spec.device
    if is_shared:
        arguments["buffer_size"] = 1
    with limiting_weights(arguments.get("policy_kwargs") or {}, learns=True):
        model = _construct(model_class, spec, env, seed=spec.seeds.train, device=device, **arguments)
    if mirror:
        vars(model)["mirror"] = mirror
    if is_shared:
        share_frames(model, settings["buffer_size"], stack)
    if spec.engine == "sb3":
        if spec.algo == "ppo_mask":
            refuse_lone_advantage(model)
        speed_up_cnns(model, may_be_pickled=bool(algo.own_class) or spec.algo == "a3c")
    with borrowing_torch(model):
        check_updates_fit(model, torch_policy(model), algo.offline)
    note_as_built(model)
    if is_own_buffer(buffer := getattr(model, "replay_buffer", None)):
        note_buffer_layout(buffer)
    if algo.own_class:
        note_layout(model)
        if noise.parameter_distance and not list(torch_policy(model).parameters()):
            raise SettingError("noise", f"parameter noise needs torch's weights, and {spec.algo_name} has none.")
    if isinstance(model, Exploring):
        explorers = explorers_for(noise, env.action_space, env.num_envs, lambda: build_policy(spec, env, "cpu"))
        model.explorers = [*explorers, *extra_explorers]
    if not algo.own_class:  # which may load itself from a zip, and then needs the buffer's own class
        name_stock_buffer(model)
    if spec.engine == "jax":
        _configure_engine(model, spec, has_callbacks)
    return model


def _configure_engine(model: BaseAlgorithm, spec: RunSpec, has_callbacks: bool) -> None:
    from canter.algos.jax.adapter import Adapter  # which imports JAX

    assert isinstance(model, Adapter)
    engine = model.engine
    engine.weights.device, engine.has_callbacks = find_device(spec.device), has_callbacks
    if find_algo(spec.algo).off_policy:
        engine.schedule.overlap = spec.overlap
        engine.schedule.may_start_early = not isinstance(model, Exploring)  # an explorer may read the weights
        # A callback may write to the buffer, which its copy on the device would miss. Mirroring needs NumPy.
        engine.sampler.may_use_device = spec.device != "cpu" and not (has_callbacks or spec.mirror)


def build_policy(
    spec: RunSpec, env: VecEnv, device: str, weights: Mapping[str, torch.Tensor] | None = None, learns: bool = False
) -> BasePolicy:
    """Build an untrained policy without its buffers. This draws on no global random stream.

    :param spec: The run, with its policy resolved.
    :param env: Envs with the spaces that the policy sees.
    :param device: torch's device.
    :param weights: Those that are about to be loaded into it. A policy that is far larger than they are is refused.
    :param learns: Whether memory must also hold its gradients and its optimiser's state.
    """
    return build_model_to_act(spec, env, device, weights, learns).policy


def build_model_to_act(
    spec: RunSpec, env: VecEnv, device: str, weights: Mapping[str, torch.Tensor] | None = None, learns: bool = False
) -> BaseAlgorithm:
    """Build the model around `build_policy`'s policy, from the same parameters. It cannot learn."""
    algo, arguments = find_algo(spec.algo), constructor_arguments(spec, learns=False)
    if algo.own_class:  # which may use any argument in any way, and draw from the seed what it never saves
        arguments["seed"] = spec.seeds.train
    elif algo.off_policy:
        about_the_buffer = ("replay_buffer_class", "replay_buffer_kwargs", "n_steps", "optimize_memory_usage")
        arguments = {name: value for name, value in arguments.items() if name not in about_the_buffer}
        arguments["buffer_size"] = 1
    elif "n_steps" in algo.defaults:
        arguments["n_steps"] = 2  # the rollout buffer is never filled
    stored = (
        None
        if weights is None or algo.own_class
        else sum(each.numel() for each in weights.values() if torch.is_tensor(each))
    )
    with (
        keeping_random_state(),
        warnings.catch_warnings(action="ignore"),  # they are about learning with one env, which it will not do
        limiting_weights(arguments.get("policy_kwargs") or {}, learns, stored),
    ):
        return _construct(algo.model_class, spec, env, device=device, **arguments)


def policy_for_spaces(spec: RunSpec, observations: spaces.Space[Any], actions: spaces.Space[Any]) -> BasePolicy:
    """Build the policy that a run would learn, in order to look at its modules."""
    env: gym.Env[Any, Any] = gym.Env()
    env.observation_space, env.action_space = observations, actions
    return build_policy(spec, DummyVecEnv([lambda: env]), "cpu", learns=True)


def _construct(model_class: Any, spec: RunSpec, env: VecEnv, **arguments: Any) -> BaseAlgorithm:
    takes = find_algo(spec.algo).parameters
    if "policy" in takes and spec.policy:
        is_alias = spec.policy in model_class.policy_aliases and not (spec.layer_norm or spec.privileged_size)
        arguments["policy"] = spec.policy if is_alias else policy_class(spec)
        if spec.layer_norm:
            arguments["policy"] = with_layer_norm(arguments["policy"])
        if spec.privileged_size:
            arguments["policy"] = with_asymmetric_critic(
                arguments["policy"], spec.privileged_size, spec.frame_stack or 1
            )
    if spec.scale_features:
        scaled = {"features_extractor_class": ScaledExtractor}
        arguments["policy_kwargs"] = (arguments.get("policy_kwargs") or {}) | scaled
    seed = arguments.get("seed")
    # The user's own constructor may lack these, or draw random numbers before SB3's has set the seed.
    arguments = {name: value for name, value in arguments.items() if name in takes or name not in ("seed", "device")}
    if seed is not None:
        set_random_seed(seed)
    try:
        with without_torch_compiler():
            model: BaseAlgorithm = model_class(env=env, **arguments)
    except CanterError:
        raise
    except (AssertionError, ValueError, NotImplementedError, TypeError) as error:
        # SB3's way of refusing settings that do not go together.
        raise CanterError(f"{spec.algo} cannot be built with these settings: {' '.join(str(error).split())}") from error
    if "seed" not in takes:
        model.set_random_seed(seed)
    return model
