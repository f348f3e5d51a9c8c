"""An env that is not given by its id: a class, a factory, an env object or a vector env. A spec holds its name."""

import functools
import re
import sys
from collections.abc import Container
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from canter.common.errors import CanterError
from canter.config import objects
from canter.config.fingerprints import fingerprint, import_path
from canter.config.functions import is_own
from canter.config.sources import own_files
from canter.config.spec import RunSpec, without_module

FORMS = "a Gymnasium id, an env, a vector env, or a class or function that makes one"
# Their classes run the functions that they are given, so a stranger's run could call anything through them.
CALLING_MODULES = ("gymnasium.vector.", "gymnasium.wrappers.", "stable_baselines3.")


class MissingEnvError(objects.MissingObjectError):
    """A run's env was an object of the Python process that started it."""

    def __str__(self) -> str:
        return (
            f"the env {objects.label_of(self.name)} was given in a script or a notebook, and a run cannot store it. "
            "Pass it again: env=... in Python, or --env module:factory."
        )


def name_of_env(env: object, setting: str = "env") -> str:
    """Return the text that stands for an env in a spec.

    :param env: An id, an env, a vector env, or a class or function that makes one.
    :param setting: "env" or "eval_env". Two objects that are alike must keep a name each.
    """
    if isinstance(env, str):
        return env
    if is_env(env):
        layers = layers_of(env)
        # Not the env itself, whose pickle may hold only its constructor's arguments.
        digest = fingerprint([setting, *((type(layer), vars(layer)) for layer in layers)]).digest
        is_joined = type(layers[-1]).__name__ in ("DummyVecEnv", "SyncVectorEnv")
        first = layers[-1].envs[0].unwrapped if is_joined else layers[-1]
        label = registration.name if (registration := registration_of(env)) else type(first).__name__
    elif not callable(env) or (isinstance(env, type) and not _is_env_class(env)):
        raise CanterError(f"{setting} should be {FORMS}, not {describe_other(env)}.")
    elif (path := import_path(env)) and may_be_called(env, path) and without_module(path) not in gym.registry:
        return path
    else:
        function = getattr(env, "func", env)
        digest, label = fingerprint(env).digest, getattr(function, "__name__", type(function).__name__)
    name = "object:" + re.sub(r"\W", "", label) + f"#{digest}"
    objects.hold(name, env)
    return name


def with_env(spec: RunSpec, env: object, eval_env: object = None) -> RunSpec:
    """Return a stored spec with its `env`, its `eval_env` or both replaced. None keeps the run's own."""
    given = {"env": env, "eval_env": eval_env}
    names = {setting: name_of_env(value, setting) for setting, value in given.items() if value is not None}
    spec = spec.model_copy(update=names)
    if env is not None and is_env_object(spec.env):  # it was made with arguments of its own
        spec = spec.model_copy(update={"env_kwargs": {}, "training_only_kwargs": []})
    if names and is_env_object(spec.eval_env or spec.env):
        spec = spec.model_copy(update={"eval_env_kwargs": {}})
    return spec


def find_given(name: str) -> Any:
    """Return the env, class or factory that `name` stands for, or None for an id. Its module must be imported."""
    module, _, attribute = name.rpartition(":")
    if objects.is_local(name):
        if not objects.has_object(name):
            raise MissingEnvError(name)
        found = objects.find_object(name)
    elif attribute in gym.registry or not module:
        return None
    else:
        found = functools.reduce(
            lambda at, part: getattr(at, part, None), attribute.split("."), sys.modules.get(module)
        )
    if found is None or is_env(found) or name.startswith("object:") or may_be_called(found, name):
        return found
    raise CanterError(f"'{name}' is neither an env's class nor a function of your own. Write one that returns the env.")


def may_be_called(creator: Any, name: str) -> bool:
    """Whether a spec may name this class or function. Not just any, since a stored run may be untrusted."""
    if isinstance(creator, type):
        return _is_env_class(creator) and not creator.__module__.startswith(CALLING_MODULES)
    if isinstance(creator, functools.partial):  # its own module is functools, so the one that holds it decides
        module, _, attribute = name.partition(":")
        return "." not in attribute and (module == "__main__" or module in dict(own_files(module)))
    return callable(creator) and is_own(creator)


def env_object(name: str) -> Any:
    """Return the live env that `name` stands for, or None if the name makes a new env each time."""
    if objects.is_local(name) and not objects.has_object(name):
        return None
    return found if is_env(found := find_given(name)) else None


def is_env_object(name: str) -> bool:
    return env_object(name) is not None


def is_env(value: object) -> bool:
    return _is_env_class(type(value))


def is_vector_class(kind: type) -> bool:
    """Whether it is Gymnasium's, SB3's or EnvPool's. By name, since importing SB3 would import torch."""
    return any(base.__name__ in ("VectorEnv", "VecEnv", "EnvPoolMixin") for base in kind.__mro__)


def is_sb3_vec_env(env: object) -> bool:
    return any(base.__name__ == "VecEnv" for base in type(env).__mro__)


def layers_of(env: Any) -> list[Any]:
    """Return an env of any kind and all that it wraps, outermost first."""
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        return [env, *layers_of(env.env)]
    return [env, *layers_of(env.venv)] if "venv" in vars(env) and is_sb3_vec_env(env) else [env]


def registration_of(env: Any) -> EnvSpec | None:
    """Return what `gym.make` or `gym.make_vec` noted in an env object, or in the first env of a vector env."""
    bare = layers_of(env)[-1]
    if is_sb3_vec_env(bare):
        found = attribute_of_first(bare, "spec")
    elif getattr(bare, "spec", None) is None and isinstance(bare, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
        found = bare.get_attr("spec")[0]
    else:
        found = getattr(bare, "spec", None)
    return found if isinstance(found, EnvSpec) else None


def attribute_of_first(vec_env: Any, name: str) -> Any:
    """Return an attribute of an SB3 VecEnv's first env, or None. A VecEnv of one's own often only stubs `get_attr`."""
    try:
        return vec_env.get_attr(name, 0)[0] if vec_env.has_attr(name) else None
    except (NotImplementedError, TypeError, LookupError):
        return None


def preset_key(name: str, entries: Container[str] | None) -> str:
    """Return the name to look up among a preset file's `entries`. An env object may take the entry of its id."""
    env = env_object(name)
    if env is None or (isinstance(entries, dict) and without_module(name) in entries):
        return name
    return registration.id if (registration := registration_of(env)) else name


def describe_other(value: object) -> str:
    kind = value if isinstance(value, type) else type(value)
    if any(base.__module__ == "gym.core" for base in kind.__mro__):
        return "an env of the old gym package. Port it to Gymnasium, or wrap it with shimmy"
    return "None" if value is None else f"the class {kind.__name__}" if value is kind else f"a {kind.__name__}"


def _is_env_class(kind: type) -> bool:
    return issubclass(kind, gym.Env) or is_vector_class(kind)
