"""Reads a model that RL Zoo trained, with any SB3 since 1.0, without running its pickles."""

import json
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
import torch

from canter.common.errors import CanterError, describe_validation_error
from canter.common.inert_pickle import is_inert_anywhere, read_inert, values_of
from canter.common.reading import Archive, read_metadata, reading
from canter.config.argument_checks import without_needless_exact_tags
from canter.config.env_lookup import replacement_for_retired
from canter.config.settings import Normalization
from canter.config.settings_data import Exact, setting_to_data
from canter.config.spec import ZOO_LAYER_ORDER, RunSpec
from canter.config.values import parse_value
from canter.runs.checkpoint import Checkpoint, read_tensors
from canter.runs.trust import HINT, check_imports, pickle_in, unpickle_policy
from canter.runs.zoo.layout import ZooLayout

# The settings of config.yml that matter once training is over.
SETTINGS_FOR_ACTING = ("policy", "env_wrapper", "vec_env_wrapper", "frame_stack", "normalize", "n_envs", "n_timesteps")
REMOVED_FROM_SB3 = ("sde_net_arch",)  # arguments of a policy, which old zips hold as None
Statistics = dict[str, np.ndarray]
Weights = dict[str, torch.Tensor]


def read_zoo_checkpoint(path: Path, layout: ZooLayout, gym_packages: list[str], trust: bool) -> Checkpoint:
    with reading(path), Archive(path) as archive:
        data, weights = json.loads(archive.description("data")), read_tensors(archive, "policy")
        step, exploration_rate = int(data.get("num_timesteps", 0)), float(data.get("exploration_rate", 0))
        field = data.get("policy_kwargs")
        if content := pickle_in(field):
            field = values_of(read_inert(content))
        saved_kwargs = dict(field or {})
    config = {name: value for name, value in layout.config.items() if name in SETTINGS_FOR_ACTING}
    check_imports([config, saved_kwargs, layout.env, layout.env_kwargs, layout.gym_packages], path.parent, trust)
    if trust:
        unpickled = unpickle_policy(path)
        saved_kwargs = unpickled["policy_kwargs"] or {}
        if unpickled["policy_class"] and not unpickled["policy_class"].startswith(("stable_baselines3", "sb3_contrib")):
            config["policy"] = unpickled["policy_class"]
    spec = _spec(layout, config, gym_packages, data.get("seed"))
    statistics: Statistics = {}
    if spec.normalize:
        normalization, statistics = _read_normalizer(layout.statistics)
        if layout.is_from_hub:  # RL Zoo's push turns norm_reward off before it saves the statistics
            normalization = normalization.model_copy(update={"norm_reward": _normalizes_reward(layout)})
        spec = spec.model_copy(update={"normalize": normalization})
    policy_kwargs = _policy_kwargs(saved_kwargs, path)
    with reading(path):
        weights = _upgraded(weights, policy_kwargs)
    hyperparams = {"policy_kwargs": policy_kwargs} | ({"use_sde": True} if data.get("use_sde") else {})
    spec = spec.model_copy(update={"hyperparams": hyperparams})
    return Checkpoint(path, spec, step, None, statistics, weights, exploration_rate)


def _spec(layout: ZooLayout, config: dict[str, Any], gym_packages: list[str], seed: Any) -> RunSpec:
    if layout.algo == "her":
        raise CanterError(
            f"{layout.settings.parent} is from the HER class that SB3 dropped in 1.1, and no later SB3 can load it."
        )
    packages = [*layout.gym_packages, *gym_packages]
    env = replacement_for_retired(layout.env, packages)
    if env != layout.env:
        print(f"{layout.env} is retired, so the agent plays {env}. Its scores may differ.", file=sys.stderr)
    # The statistics' own file says how they were used.
    config["normalize"] = bool(config.get("normalize"))
    config["frame_stack"] = config.get("frame_stack") or None
    try:
        settings = {name: setting_to_data(name, value) for name, value in config.items()}
        settings["env_kwargs"] = setting_to_data("env_kwargs", layout.env_kwargs, Exact.kinds)
        defaults = {"n_timesteps": 1, "policy": "MlpLstmPolicy" if layout.algo == "ppo_lstm" else "MlpPolicy"}
        run = {"algo": layout.algo, "env": env, "seed": seed or 0, "gym_packages": packages}
        spec = RunSpec.model_validate(defaults | settings | run | {"engine": "sb3", "layer_order": ZOO_LAYER_ORDER})
        return without_needless_exact_tags(spec)
    except pydantic.ValidationError as error:
        raise CanterError(f"{layout.settings / 'config.yml'}: {describe_validation_error(error)}") from None
    except CanterError as error:
        raise CanterError(f"{layout.settings / 'config.yml'}: {error}") from None


def _policy_kwargs(saved: dict[str, Any], path: Path) -> dict[str, Any]:
    """Check the zip's policy_kwargs. Those of config.yml are wrong for a run that started from other weights."""
    if is_inert_anywhere(saved):
        raise CanterError(f"{path}: its policy_kwargs hold pickled code. {HINT}")
    dropped = {"use_sde", "device"} | {name for name in REMOVED_FROM_SB3 if saved.get(name) is None}
    try:
        return dict(setting_to_data("policy_kwargs", {name: saved[name] for name in saved if name not in dropped}))
    except CanterError as error:
        raise CanterError(f"{path}: policy_kwargs: {error}") from None


def _normalizes_reward(layout: ZooLayout) -> bool:
    setting = layout.config["normalize"]
    arguments = parse_value(setting) if isinstance(setting, str) else setting
    return bool(arguments.get("norm_reward", True)) if isinstance(arguments, dict) else True


def _read_normalizer(path: Path) -> tuple[Normalization, Statistics]:
    with reading(path):
        state = values_of(read_inert(read_metadata(path)).state)
        running = {"return": state["ret_rms"]}
        if state["norm_obs"] and type(state["obs_rms"]) is dict:
            running |= {f"observation/{key}": part for key, part in state["obs_rms"].items()}
        elif state["norm_obs"]:
            running["observation"] = state["obs_rms"]
        statistics = {
            f"{name}/{field}": np.array(values_of(part.state[field]), np.float64)
            for name, part in running.items()
            for field in ("mean", "var", "count")
        }
        settings = {name: state[name] for name in Normalization.model_fields if name in state}
        return Normalization.model_validate(settings), statistics


def _upgraded(weights: Weights, policy_kwargs: dict[str, Any]) -> Weights:
    """Rename an older SB3's weights to today's names, and rewrite `policy_kwargs` where the layers differ."""
    if "value_net.weight" not in weights:  # no actor-critic
        # ARS's linear policy became a sequence of one layer.
        return {
            re.sub(r"^action_net\.(weight|bias)$", r"action_net.0.\1", name): value for name, value in weights.items()
        }
    upgraded = dict(weights)
    for name, value in weights.items():
        if name.startswith("features_extractor."):  # before SB3 1.7, its two aliases were not saved
            upgraded.setdefault(f"pi_{name}", value)
            upgraded.setdefault(f"vf_{name}", value)
    shared = _linear_layers(upgraded, "shared_net")
    if shared:  # before SB3 1.8, actor and critic could share layers: give each a copy
        policy_kwargs["net_arch"] = {}
        for key, network in (("pi", "policy_net"), ("vf", "value_net")):
            layers = shared + _linear_layers(upgraded, network)
            policy_kwargs["net_arch"][key] = [len(bias) for _, bias in layers]
            for index, (weight, bias) in enumerate(layers):
                prefix = f"mlp_extractor.{network}.{2 * index}"
                upgraded |= {f"{prefix}.weight": weight, f"{prefix}.bias": bias}
    return upgraded


def _linear_layers(weights: Weights, network: str) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Pop a network's linear layers from `weights`. They have even indices, since activations sit between them."""
    layers: list[tuple[torch.Tensor, torch.Tensor]] = []
    while (prefix := f"mlp_extractor.{network}.{2 * len(layers)}") + ".weight" in weights:
        layers.append((weights.pop(f"{prefix}.weight"), weights.pop(f"{prefix}.bias")))
    return layers
