"""The builder's first half: one `gym.Env` with its wrappers. Its output is the raw observation."""

import importlib
import inspect
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator
from stable_baselines3.common.monitor import Monitor, ResultsWriter

from canter.config.classes import instantiate
from canter.config.spec import RunSpec
from canter.errors import CanterError, SettingError, did_you_mean


class RunMonitor(Monitor[Any, Any]):
    """A Monitor that gets its file later, so that no run folder is made until the envs are known to work."""

    def log_episodes_to(self, path: Path) -> None:
        header = {"t_start": self.t_start, "env_id": self.spec.id if self.spec else "None"}
        self.results_writer = ResultsWriter(str(path), header, extra_keys=self.info_keywords)  # type: ignore[arg-type]


def episode_metrics(env: gym.Env[Any, Any]) -> tuple[str, ...]:
    """The keys of an episode's last `info` that its env wants shown beside the return."""
    return tuple(env.metadata.get("episode_metrics", ()))


def find_env(name: str) -> gym.envs.registration.EnvSpec:
    """The registration of `Id` or `module:Id`."""
    module, _, env_id = name.rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise  # the module exists, and its own traceback says what it lacks
            raise CanterError(f"cannot import '{module}', the module of the env {name}.") from None
    if env_id not in gym.registry:
        raise CanterError(f"there is no env '{env_id}'.{did_you_mean(env_id, gym.registry)}")
    return gym.registry[env_id]


def make_env(spec: RunSpec, **env_kwargs: Any) -> gym.Env[Any, Any]:
    """The env, its Monitor and the spec's wrappers. `env_kwargs` are laid over the spec's."""
    env = _make_registered(find_env(spec.env), spec.model_dump()["env_kwargs"] | env_kwargs)
    env = RunMonitor(env, info_keywords=episode_metrics(env))
    for wrapper in spec.env_wrapper:
        env = instantiate("env_wrapper", wrapper, gym.Wrapper, env)
    return env


def _make_registered(registration: gym.envs.registration.EnvSpec, kwargs: dict[str, Any]) -> gym.Env[Any, Any]:
    try:
        _check_names(registration, kwargs)
        return gym.make(registration.id, **kwargs)
    except gym.error.Error as error:
        raise CanterError(f"cannot make {registration.id}: {error}") from None


def _check_names(registration: gym.envs.registration.EnvSpec, kwargs: dict[str, Any]) -> None:
    entry_point = registration.entry_point
    creator = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    assert creator is not None
    parameters = inspect.signature(creator).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    known = [*parameters, "max_episode_steps", "disable_env_checker"]
    for name in kwargs:
        if name not in known:
            raise SettingError(
                f"env_kwargs.{name}", f"{registration.id} has no argument '{name}'.{did_you_mean(name, known)}"
            )
