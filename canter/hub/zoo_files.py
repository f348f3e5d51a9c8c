"""Writes the files from which RL Zoo rebuilds an agent's env, and says when RL Zoo would play the agent wrongly."""

import contextlib
import pickle
import re
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import yaml
from stable_baselines3.common.vec_env import VecTransposeImage, unwrap_vec_normalize

from canter.agent.preprocessor import Preprocessor
from canter.common.errors import CanterError
from canter.common.spaces import RawSpaces
from canter.common.text import Name
from canter.config.credentials import SECRET
from canter.config.env_lookup import find_env
from canter.config.names import find_callable, is_path
from canter.config.objects import is_local, local_names_in
from canter.config.schedules import parse_schedule
from canter.config.settings import ClassCall
from canter.config.spec import ZOO_LAYER_ORDER, RunSpec
from canter.config.typed_values import EXACT, NAME, from_data, tag_of, to_data
from canter.config.values import NUMBER
from canter.hub.redaction import CLASS_CALLS, ENV_ARGUMENTS, Redactor
from canter.runs.zoo.layout import ZooLayout
from canter.vec_env.layers import vector_layers_of
from canter.vec_env.statistics import Statistics, restore_statistics

ZOO_ALGOS = {"a2c", "ars", "crossq", "ddpg", "dqn", "ppo", "ppo_lstm", "qrdqn", "sac", "td3", "tqc", "trpo"}
FLAGS = ("seed", "n_timesteps", "eval_freq", "eval_episodes")
WRAPPERS = ("env_wrapper", "vec_env_wrapper")
# The tags of values that YAML can write as Python has them.
PLAIN_TAGS = {"$tuple", "$set", "$frozenset", "$dict", "$ordered_dict", "$float", "$complex", "$range", "$bytes"}
PLAIN_TAGS |= {"$path", "$numpy", "$dtype", EXACT}
# RL Zoo looks up each Python name in args.yml, and so stops at this one. Canter reads it as text.
STOP_RL_ZOO = Name("builtins.RL_Zoo_cannot_play_this_agent__use_canter_enjoy")


def zoo_obstacle(spec: RunSpec, spaces: RawSpaces) -> str | None:
    """Return why RL Zoo's enjoy cannot play the agent as it was trained, or None if it can."""
    for_acting = spec.model_dump(include={"env", "env_kwargs", *WRAPPERS})
    if spec.algo not in ZOO_ALGOS:
        return "RL Zoo does not have its algorithm"
    if spec.is_encoded or spec.chooses_skills:
        return "it acts through an encoder" if spec.is_encoded else "its actions are skills"
    if local_names_in(for_acting):
        return "its env or a wrapper was a Python object, which is not stored"
    if not _has_plain_id(spec):
        return "its env has no Gymnasium id that makes a single env"
    if tags := set(tags_in(for_acting)) - PLAIN_TAGS - {NAME}:
        return (
            f"an argument of its env or a wrapper is {'withheld' if SECRET in tags else 'one that only Canter reads'}"
        )
    arguments = [spec.env_kwargs, *(call.kwargs for name in WRAPPERS for call in getattr(spec, name))]
    if any(map(_may_be_a_function, _plain_texts(arguments))):
        return "an argument of its env or a wrapper names a function, which RL Zoo would pass on as text"
    preprocessor = Preprocessor(spec, spaces)
    if not preprocessor.observations.changes_nothing or preprocessor.actions.space != spaces.action:
        return "Canter converts its env's observations or actions to a form that SB3 can hold"
    if not _fits_zoo_order(spec, spaces):
        return "it normalises observations after stacking or transposing them, and RL Zoo does so before"
    return None


def _plain_texts(data: Any) -> Iterator[str]:
    """Yield the strings that are written as such, and not as the Python name of a class or a function."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list) and tag_of(data) != NAME:
        for part in data.values() if isinstance(data, dict) else data:
            yield from _plain_texts(part)


def _may_be_a_function(text: str) -> bool:
    with contextlib.suppress(CanterError):
        return bool(parse_schedule(text) or (is_path(text) and find_callable(text)))
    return False


def config_of(spec: RunSpec, zoo: ZooLayout | None, redactor: Redactor) -> dict[str, Any]:
    """Return the content of config.yml. `spec` is the public one, and `zoo` is set for a model that RL Zoo trained."""
    config = spec.as_preset()
    if zoo:  # its spec has only the settings that acting needs
        trained_with = {}
        for name in zoo.config.keys() - {*CLASS_CALLS, *ENV_ARGUMENTS}:
            with contextlib.suppress(CanterError):  # a dumped object
                trained_with[str(name)] = to_data(zoo.config[name])
        config = redactor.settings(dict(sorted(trained_with.items())))
        config |= {"env_kwargs": spec.env_kwargs} if spec.env_kwargs else {}
    return config | {name: list(map(_call, calls)) for name in WRAPPERS if (calls := getattr(spec, name))}


def args_of(spec: RunSpec, zoo: ZooLayout | None, env: str, obstacle: str | None) -> dict[str, Any]:
    """Return the content of args.yml, with only those flags that say nothing of the machine."""
    flags = {name: zoo.args.get(name) if zoo else getattr(spec, name) for name in FLAGS}
    args: dict[str, Any] = {
        "algo": spec.algo_name,
        "env": env,
        "env_kwargs": spec.env_kwargs,
        "gym_packages": spec.gym_packages,
    }
    args |= {name: value for name, value in flags.items() if isinstance(value, int)}
    if trained_agent := spec.trained_agent or (zoo and zoo.args.get("trained_agent") and "removed"):
        args["trained_agent"] = trained_agent
    return args | ({"needs_canter": {NAME: STOP_RL_ZOO}} if obstacle else {})


def normalizer_pickle(spec: RunSpec, spaces: RawSpaces, statistics: Statistics) -> bytes:
    """Pickle a new VecNormalize. The run's own file is of its last step, which need not be this checkpoint's."""
    if _fits_zoo_order(spec, spaces):
        spec = spec.model_copy(update={"layer_order": ZOO_LAYER_ORDER})
    layers = Preprocessor(spec, spaces).layers
    restore_statistics(layers, statistics, frozen=False)
    return pickle.dumps(unwrap_vec_normalize(layers))


def dump_yaml(settings: dict[str, Any]) -> str:
    """Write settings so that RL Zoo reads the values themselves. Nothing that they name is imported."""
    values = from_data(settings, keep=set(tags_in(settings)) - PLAIN_TAGS)
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def tags_in(data: Any) -> Iterator[str]:
    if tag := tag_of(data):
        yield tag
    if isinstance(data, dict | list):
        for part in data.values() if isinstance(data, dict) else data:
            yield from tags_in(part)


def _has_plain_id(spec: RunSpec) -> bool:
    try:
        registration = find_env(spec.env, spec.gym_packages)
    except CanterError:  # it is not installed here
        return ":" not in spec.env
    return registration.id in gym.registry and registration.entry_point is not None


def _fits_zoo_order(spec: RunSpec, spaces: RawSpaces) -> bool:
    if spec.layer_order == ZOO_LAYER_ORDER or not (spec.normalize and spec.normalize.norm_obs):
        return True
    layers = vector_layers_of(Preprocessor(spec, spaces).layers)
    return (spec.frame_stack or 1) == 1 and not any(isinstance(layer, VecTransposeImage) for layer in layers)


def _call(call: ClassCall) -> Any:
    path = call.path if is_local(call.path) else call.path.replace(":", ".")
    return {path: call.kwargs} if call.kwargs else path


class _Dumper(yaml.Dumper):
    def represent_dict(self, data: Any) -> yaml.Node:  # type: ignore[override]
        if tag_of(data) == NAME and not is_local(data[NAME]):
            return self.represent_scalar(f"tag:yaml.org,2002:python/name:{data[NAME].replace(':', '.')}", "")
        return super().represent_dict(data)


_Dumper.add_representer(dict, _Dumper.represent_dict)
# Canter would read the text 1e5 as a number, so it is quoted.
_Dumper.add_implicit_resolver("!number", re.compile(NUMBER.pattern + "$"), list("-+.0123456789"))
