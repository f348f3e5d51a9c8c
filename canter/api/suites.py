"""Replaces the classes, envs and functions in a suite from Python by the names that a suite's file would have."""

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from canter.benchmarking.suite import BY_ENV
from canter.common.errors import CanterError
from canter.config import objects
from canter.config.env_copies import check_copyable
from canter.config.env_forms import is_env, name_of_env
from canter.config.fingerprints import fingerprint
from canter.config.names import stored_name
from canter.config.own_algos import name_of_algo
from canter.config.settings_data import ENV_ARGUMENTS, Exact
from canter.config.spec import without_module

_names_before_the_check: dict[str, str] = {}


class SuiteNames:
    def __init__(self) -> None:
        self._envs: dict[int | str, str] = {}  # each env's name, by its object's id and by its label

    def in_suite(self, suite: Mapping[str, Any]) -> dict[str, Any]:
        named = _with_exact_arguments(suite)
        if "envs" in suite:
            named["envs"] = self._of_envs(suite["envs"])
        if "algos" in suite:
            named["algos"] = list(map(self._of_method, _items(suite["algos"])))
        if isinstance(suite.get("seeds"), range | np.ndarray):
            named["seeds"] = np.asarray(suite["seeds"]).tolist()
        for key in (*BY_ENV, "references"):
            if isinstance(suite.get(key), Mapping):
                named[key] = {self._name_of(env): value for env, value in suite[key].items()}
        return named

    def of_policies(self, policies: Any) -> list[str]:
        return [name_of_policy(each) for each in _items(policies)]

    def _of_method(self, method: Any) -> Any:
        if not isinstance(method, Mapping):
            return method if isinstance(method, str) else name_of_algo(method)
        named = _with_exact_arguments(method)
        if not isinstance(method.get("algo"), str | None):
            named["algo"] = name_of_algo(method["algo"])
        if method.get("policy") is not None:
            named["policy"] = name_of_policy(method["policy"])
        if method.get("envs") is not None:
            named["envs"] = list(map(self._name_of, _items(method["envs"])))
        if isinstance(method.get("conf_file"), os.PathLike):
            named["conf_file"] = os.fspath(method["conf_file"])
        if isinstance(grid := method.get("grid"), Mapping):
            lists = {
                key: np.asarray(each).tolist() for key, each in grid.items() if isinstance(each, range | np.ndarray)
            }
            named["grid"] = Exact({**grid, **lists})
        return named

    def _of_envs(self, envs: Any) -> list[Any]:
        if isinstance(envs, Mapping):
            return list(self._of_plain_envs(list(envs.items())))
        plain = iter(self._of_plain_envs([(None, env) for env in _items(envs) if not isinstance(env, Mapping)]))
        return [self._of_task(env) if isinstance(env, Mapping) else next(plain) for env in _items(envs)]

    def _of_task(self, task: Mapping[str, Any]) -> dict[str, Any]:
        return _with_exact_arguments(task) | {key: self._of_env(task[key]) for key in ("env", "id") if key in task}

    def _name_of(self, env: Any) -> str:
        """Text may be the name of one of the suite's entries."""
        return self._envs.get(env, env) if isinstance(env, str) else self._of_env(env)

    def _of_plain_envs(self, pairs: list[tuple[Any, Any]]) -> list[str]:
        names = [self._of_env(env) if label is None else _labelled(label, env) for label, env in pairs]
        labels = list(map(without_module, names))
        for (_, env), name, label in zip(pairs, names, labels, strict=True):
            if labels.count(label) > 1 and not isinstance(env, str):
                raise CanterError(f"two envs are called {label}. Name them, as in envs={{'easy': ..., 'hard': ...}}.")
            self._envs |= {id(env): name, label: name}
        return names

    def _of_env(self, env: Any) -> str:
        return self._envs.get(env if isinstance(env, str) else id(env)) or name_of_shared_env(env)


def name_of_shared_env(env: Any, setting: str = "env") -> str:
    """Name an env that workers get copies of. The check of a copy plays the env, which must not rename it."""
    name = name_of_env(env, setting)
    if is_env(env):
        check_copyable(name := _names_before_the_check.get(name, name))
        _names_before_the_check[name_of_env(env, setting)] = name
        objects.hold(name, env)
    return name


def name_of_policy(policy: Any) -> str:
    if not (isinstance(policy, str) or callable(policy)):
        raise CanterError(f"a policy should be a name or a function, not a {type(policy).__name__}.")
    return policy if isinstance(policy, str) else stored_name(policy)


def _labelled(label: Any, env: Any) -> str:
    if isinstance(env, str):
        if label != env:
            raise CanterError(f"envs: an id is its own name, so {env} cannot be called '{label}'.")
        return env
    if not (isinstance(label, str) and re.fullmatch(r"\w+", label)):
        raise CanterError(f"envs: a name may have only letters, digits and _, unlike {label!r}.")
    digest = name_of_shared_env(env).partition("#")[2] or fingerprint(env).digest
    objects.hold(name := f"object:{label}#{digest}", env)
    return name


def _with_exact_arguments(part: Mapping[str, Any]) -> dict[str, Any]:
    is_exact = {name for name in ("hyperparams", *ENV_ARGUMENTS) if isinstance(part.get(name), Mapping)}
    return {name: Exact(value) if name in is_exact else value for name, value in part.items()}


def _items(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
