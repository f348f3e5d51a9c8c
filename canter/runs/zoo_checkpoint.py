"""Reads a model that RL Zoo trained, with any SB3 since 1.0, without running its pickles."""

import base64
import inspect
import json
import re
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
import torch

from canter.algos.arguments import policy_class
from canter.algos.registry import find_algo
from canter.config.python_values import plain_data
from canter.config.spec import ZOO_LAYER_ORDER, RunSpec
from canter.envs.lookup import successor
from canter.errors import CanterError, first_problem
from canter.pipeline.single import make_env
from canter.pipeline.statistics import FIELDS, Statistics
from canter.pipeline.vector import RawSpaces
from canter.runs.checkpoint import Checkpoint, read_tensors, reading
from canter.runs.inert_pickle import read_inert, values_of
from canter.runs.zoo_layout import ZooLayout

# The settings of config.yml that matter once training is over.
ABOUT_ACTING = ("policy", "env_wrapper", "vec_env_wrapper", "frame_stack", "normalize", "n_envs", "n_timesteps")
NORMALIZATION = ("norm_obs", "norm_reward", "clip_obs", "clip_reward", "gamma", "epsilon", "norm_obs_keys")
Weights = dict[str, torch.Tensor]


def read_zoo_checkpoint(path: Path, layout: ZooLayout, gym_packages: list[str]) -> Checkpoint:
    with reading(path), zipfile.ZipFile(path) as archive:
        data, weights = json.loads(archive.read("data")), read_tensors(archive, "policy")
        saved_kwargs = _unpickled(data.get("policy_kwargs")) or {}
    spec = _spec(layout, gym_packages, data.get("seed"))
    statistics: Statistics = {}
    if spec.normalize:
        settings, statistics = _read_normalizer(layout.statistics)
        spec = spec.model_copy(update={"normalize": spec.normalize.model_validate(settings)})
    hyperparams = {"policy_kwargs": _policy_kwargs(spec, saved_kwargs, path)} | (
        {"use_sde": True} if data.get("use_sde") else {}
    )
    weights = _upgraded(weights, hyperparams["policy_kwargs"])  # type: ignore[arg-type]
    spec = spec.model_copy(update={"hyperparams": hyperparams})
    with make_env(spec) as env:
        spaces = RawSpaces(env.observation_space, env.action_space)
    return Checkpoint(
        path, spec, int(data.get("num_timesteps", 0)), spaces, statistics, weights, data.get("exploration_rate", 0.0)
    )


def _spec(layout: ZooLayout, gym_packages: list[str], seed: Any) -> RunSpec:
    if layout.algo == "her":
        raise CanterError(
            f"{layout.settings.parent} is from the HER class that SB3 dropped in 1.1, and no later SB3 can load it."
        )
    config = {name: value for name, value in layout.config.items() if name in ABOUT_ACTING}
    packages = [*(layout.args.get("gym_packages") or ()), *gym_packages]
    env = successor(layout.env, packages)
    if env != layout.env:
        print(f"{layout.env} is retired, so the agent plays {env}. Its scores may differ.", file=sys.stderr)
    # The statistics' own file says how they were used.
    config["normalize"] = bool(config.get("normalize"))
    config["frame_stack"] = config.get("frame_stack") or None
    try:
        settings = plain_data(config | {"env_kwargs": layout.env_kwargs})
        defaults = {"n_timesteps": 1, "policy": find_algo(layout.algo).policy_for("Mlp")}
        run = {"algo": layout.algo, "env": env, "seed": seed or 0, "gym_packages": packages}
        return RunSpec.model_validate(defaults | settings | run | {"engine": "sb3", "layer_order": ZOO_LAYER_ORDER})
    except pydantic.ValidationError as error:
        raise CanterError(f"{layout.settings / 'config.yml'}: {first_problem(error)}") from None
    except CanterError as error:
        raise CanterError(f"{layout.settings / 'config.yml'}: {error}") from None


def _unpickled(field: Any) -> Any:
    is_pickled = isinstance(field, dict) and ":serialized:" in field
    return values_of(read_inert(base64.b64decode(field[":serialized:"]))) if is_pickled else field


def _policy_kwargs(spec: RunSpec, saved: dict[str, Any], path: Path) -> dict[str, Any]:
    """From the zip, since config.yml is wrong about a run that was started from another's weights."""
    known = inspect.signature(policy_class(spec)).parameters
    dropped = {"use_sde", "device"} | {name for name, value in saved.items() if value is None and name not in known}
    try:
        return dict(plain_data({name: value for name, value in saved.items() if name not in dropped}))
    except CanterError:
        raise CanterError(f"{path}: its policy_kwargs hold a pickled object, which Canter does not run.") from None


def _read_normalizer(path: Path) -> tuple[dict[str, Any], Statistics]:
    with reading(path):
        state = values_of(read_inert(path.read_bytes()).state)
        running = {"return": state["ret_rms"]}
        if state["norm_obs"] and type(state["obs_rms"]) is dict:
            running |= {f"observation/{key}": part for key, part in state["obs_rms"].items()}
        elif state["norm_obs"]:
            running["observation"] = state["obs_rms"]
        statistics = {
            f"{name}/{field}": np.array(values_of(part.state[field]), np.float64)
            for name, part in running.items()
            for field in FIELDS
        }
        return plain_data({name: state[name] for name in NORMALIZATION if name in state}), statistics


def _upgraded(weights: Weights, policy_kwargs: dict[str, Any]) -> Weights:
    """The same function, under today's names. It may rewrite `policy_kwargs` to match."""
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
    """Removes them from `weights`. An activation sits between each two."""
    layers: list[tuple[torch.Tensor, torch.Tensor]] = []
    while (prefix := f"mlp_extractor.{network}.{2 * len(layers)}") + ".weight" in weights:
        layers.append((weights.pop(f"{prefix}.weight"), weights.pop(f"{prefix}.bias")))
    return layers
