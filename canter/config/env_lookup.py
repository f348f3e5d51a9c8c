"""Finds an env by its name in a spec, importing the package that registers or defines it."""

import functools
import importlib.util
import re
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, parse_env_id

from canter.common.errors import CanterError, did_you_mean
from canter.common.extras import import_if_present, missing_extra
from canter.config.env_forms import find_given, is_env, is_vector_class, layers_of, registration_of
from canter.config.objects import is_local, label_of
from canter.config.registrations import register_received


class Family(NamedTuple):
    """A group of envs from one package, with what Canter must know to run them."""

    ids: str = "(?!)"  # a regex for the ids that importing `registered_by` registers. The default matches nothing.
    registered_by: str = ""
    entry_points: str = "(?!)"  # a regex for the entry points of its registered envs
    needs: tuple[str, ...] = ()  # modules that must be installed
    extra: str = ""  # the extra of Canter's that installs them
    preset: str | None = None  # the preset entry that its envs share
    flattening_wrapper: str = "gymnasium.wrappers.FlattenObservation"  # turns its observations into a vector
    scored_stochastically: bool = False  # since a deterministic policy can loop until the time limit
    needs_first_reset: bool = False  # since its first episode differs from later ones of the same seed


FAMILIES = (
    Family(
        ids=r"ALE/.*|.*(NoFrameskip|Deterministic)-v\d",
        registered_by="ale_py",
        entry_points="ale_py",
        needs=("ale_py", "cv2"),
        extra="atari",
        preset="atari",
        scored_stochastically=True,
    ),
    Family(r".*BulletEnv-v\d", "pybullet_envs_gymnasium", "pybullet_envs", needs_first_reset=True),
    Family(entry_points="gymnasium.envs.box2d", needs=("Box2D",), extra="box2d"),
    Family(entry_points="gymnasium.envs.mujoco", needs=("mujoco",), extra="mujoco"),
    Family(r"(Fetch|HandManipulate|HandReach|PointMaze|AntMaze).*", "gymnasium_robotics", extra="robotics"),
    Family(r"Panda.*", "panda_gym", extra="panda"),
    Family(
        ids=r"MiniGrid-.*",
        registered_by="minigrid",
        entry_points="minigrid",
        extra="minigrid",
        flattening_wrapper="minigrid.wrappers.FlatObsWrapper",
        scored_stochastically=True,
    ),
    Family(r"(parking|highway|merge|roundabout|intersection|racetrack)-.*", "highway_env", extra="highway"),
)


def find_env(name: str, gym_packages: Iterable[str] = ()) -> EnvSpec:
    """Return the registration of the env `Id` or `module:Id`, after importing `gym_packages` and the module.

    A class, a factory or an env object gets one that only describes it, and that is not in Gymnasium's registry.
    """
    env_id = _import_for(name, gym_packages)
    register_received()
    if (given := find_given(name)) is not None:
        return _describe_given(name, given)
    if env_id not in gym.registry:
        module = sys.modules.get(name.rpartition(":")[0])
        hint = did_you_mean(env_id, [*gym.registry, *getattr(module, "__dict__", ())]) or " Is --gym-packages missing?"
        raise CanterError(f"there is no env '{env_id}'.{hint}")
    if _is_retired(gym.registry[env_id]):
        newer = replacement_for_retired(env_id)
        hint = f" Use {newer}." if newer != env_id else ""
        raise CanterError(f"Gymnasium has retired {env_id}.{hint}")
    family = family_of(gym.registry[env_id])
    if not all(map(importlib.util.find_spec, family.needs)):
        raise missing_extra(env_id, family.extra)
    return gym.registry[env_id]


def _describe_given(name: str, given: Any) -> EnvSpec:
    creator = given
    if is_env(given):  # its class gives its family, and is never called
        made_from = registration_of(given)
        creator = (made_from and made_from.entry_point) or type(layers_of(given)[-1])
    elif isinstance(given, type) and is_vector_class(given):
        creator = functools.partial(given)  # which hides its family, whose preset is for single envs
    registration = EnvSpec("Given", creator)
    registration.id = label_of(name)  # which need not be a valid id
    return registration


def family_of(registration: EnvSpec) -> Family:
    base = registration
    if "NoVel" in registration.id:
        base = gym.registry.get(registration.kwargs.get("base", ""), registration)
    module = base.entry_point.__module__ if isinstance(base.entry_point, type) else str(base.entry_point)
    return next((family for family in FAMILIES if re.match(family.entry_points, module)), Family())


def replacement_for_retired(name: str, gym_packages: Iterable[str] = ()) -> str:
    """Return `name`, or the nearest later version of the env if Gymnasium has retired this one."""
    env_id = _import_for(name, gym_packages)
    *wanted, version = parse_env_id(env_id)
    available = [spec for spec in gym.registry.values() if not _is_retired(spec)]
    versions = {spec.version or 0: spec.id for spec in available if [spec.namespace, spec.name] == wanted}
    later = [number for number in versions if number >= (version or 0)]
    return name.removesuffix(env_id) + versions[min(later)] if later else name


def nearest_version(env_id: str, ids: Iterable[str]) -> str | None:
    """Return the one of `ids` that is the same env in the nearest version. The later version wins a tie."""
    if not (own := re.search(r"-v(\d+)", env_id)):
        return None
    pattern = re.escape(env_id[: own.start(1)]) + r"(\d+)" + re.escape(env_id[own.end() :])
    versions = {int(match[1]): match[0] for each in ids if (match := re.fullmatch(pattern, each))}
    return versions[min(versions, key=lambda number: (abs(number - int(own[1])), -number))] if versions else None


def _is_retired(registration: EnvSpec) -> bool:
    """Gymnasium leaves its retired MuJoCo ids registered, with a function that raises."""
    return "_raise_" in str(registration.entry_point)


def _import_for(name: str, gym_packages: Iterable[str]) -> str:
    """Import whatever may register the env, and return its bare id."""
    module, _, env_id = ("", "", name) if is_local(name) else name.rpartition(":")
    for package in filter(None, (*gym_packages, module)):
        if not all(part.isidentifier() for part in package.split(".")) or package.endswith(".py"):
            raise CanterError(f"'{package}' should be a module's name, as in an import statement, not a file's path.")
        if import_if_present(package) is None:
            raise CanterError(
                f"cannot import '{package}', which should provide {env_id}. Install it, or run from its folder."
            )
    if env_id in gym.registry or is_local(name) or hasattr(sys.modules.get(module), env_id):
        return env_id
    for family in FAMILIES:
        if re.fullmatch(family.ids, env_id) and import_if_present(family.registered_by) is None:
            raise missing_extra(env_id, family.extra)
    return env_id
