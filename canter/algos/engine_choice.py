"""Resolves a spec's `auto` settings: its policy, its engine, its device and its threads."""

from typing import Any, NamedTuple

import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor

from canter.algos.arguments import with_defaults
from canter.algos.fit import default_policy
from canter.algos.registry import find_algo
from canter.config.spec import RunSpec
from canter.errors import CanterError
from canter.processes import usable_cores

ENGINE_ACTIVATIONS = (torch.nn.ReLU, torch.nn.Tanh, torch.nn.ELU, torch.nn.LeakyReLU, torch.nn.SiLU, torch.nn.GELU)
ENGINE_ADAM_OPTIONS = {"betas", "eps"}
# Importing JAX and compiling take as long as about this many of stock SB3's updates.
FEWEST_UPDATES_WORTH_COMPILING = 500
# Batch size times the square of the widest layer. Below this, a second thread costs more than it gives.
LEAST_WORK_WORTH_THREADS = 256 * 200**2
MOST_THREADS = 8


class Choice(NamedTuple):
    spec: RunSpec
    explanation: str


def resolve(spec: RunSpec, observation_space: spaces.Space) -> Choice:
    """`observation_space` is the one that the policy sees."""
    spec = spec.model_copy(update={"policy": spec.policy or default_policy(find_algo(spec.algo), observation_space)})
    arguments = with_defaults(spec)
    engine, reason = _choose_engine(spec, arguments, observation_space)
    overlap = spec.overlap and engine == "jax"
    if spec.overlap:
        reason += "; updates overlap with collection" if overlap else "; overlap needs jax, and is off"
    device = "cpu" if engine == "jax" else check_device(spec.device)
    threads = spec.num_threads or _choose_threads(arguments, observation_space, spare_cores=int(overlap))
    resolved = spec.model_copy(update={"engine": engine, "overlap": overlap, "device": device, "num_threads": threads})
    return Choice(resolved, f"Engine: {engine} on {device}, {threads} thread{'s' * (threads > 1)} ({reason}).")


def check_device(name: str) -> str:
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.empty(0, device=name)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise CanterError(f"cannot use the device '{name}': {str(error).splitlines()[0]}") from None
    return name


def _choose_engine(spec: RunSpec, arguments: dict[str, Any], observation_space: spaces.Space) -> tuple[str, str]:
    if spec.engine == "sb3":
        return "sb3", "as asked"
    gap = _what_the_engine_lacks(spec, arguments, observation_space)
    if gap and spec.engine == "jax":
        raise CanterError(f"the jax engine does not cover {gap}. Use --engine auto or sb3.")
    if gap:
        return "sb3", f"the jax engine does not cover {gap}"
    if spec.engine == "jax":
        return "jax", "as asked"
    if _count_updates(spec, arguments) < FEWEST_UPDATES_WORTH_COMPILING:
        return "sb3", "so few updates would not repay compiling"
    return "jax", f"it covers {spec.algo} with these settings"


def _what_the_engine_lacks(spec: RunSpec, arguments: dict[str, Any], observation_space: spaces.Space) -> str | None:
    policy = arguments.get("policy_kwargs") or {}

    def named(key: str) -> str:
        return f"policy_kwargs.{key}: {getattr(policy[key], '__name__', policy[key])}"

    if find_algo(spec.algo).engine_class is None:
        return spec.algo
    if spec.device not in ("auto", "cpu"):
        return f"device: {spec.device}"
    if spec.policy != "MlpPolicy":
        return f"policy: {spec.policy}"
    if not isinstance(observation_space, spaces.Box):
        return f"{type(observation_space).__name__} observations"
    if is_image_space(observation_space):
        return "image observations"
    if policy.get("features_extractor_class", FlattenExtractor) is not FlattenExtractor:
        return named("features_extractor_class")
    if policy.get("activation_fn", torch.nn.ReLU) not in ENGINE_ACTIVATIONS:
        return named("activation_fn")
    if policy.get("optimizer_class", torch.optim.Adam) is not torch.optim.Adam:
        return named("optimizer_class")
    if options := sorted(set(policy.get("optimizer_kwargs") or ()) - ENGINE_ADAM_OPTIONS):
        return f"policy_kwargs.optimizer_kwargs.{options[0]}"
    return None


def _count_updates(spec: RunSpec, arguments: dict[str, Any]) -> float:
    """A rough count. Episodes, whose length is unknown, are taken to be 100 steps long."""
    steps = max(spec.n_timesteps - arguments["learning_starts"], 0)
    frequency = arguments["train_freq"]
    count, unit = frequency if isinstance(frequency, tuple) else (frequency, "step")
    rollout = count * spec.n_envs * (1 if unit == "step" else 100)
    return float(steps if arguments["gradient_steps"] < 0 else steps / rollout * arguments["gradient_steps"])


def _choose_threads(arguments: dict[str, Any], observation_space: spaces.Space, spare_cores: int) -> int:
    layers = (arguments.get("policy_kwargs") or {}).get("net_arch")
    layers = ([256] if "buffer_size" in arguments else [64]) if layers is None else layers
    widths = [width for part in layers.values() for width in part] if isinstance(layers, dict) else layers
    is_small = arguments.get("batch_size", 0) * max(widths, default=0) ** 2 < LEAST_WORK_WORTH_THREADS
    if is_small and not is_image_space(observation_space):
        return 1
    return max(min(usable_cores() - spare_cores, MOST_THREADS), 1)
