"""An argument stays marked as exact only where fitting would change it, so that equal settings look equal."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

from gymnasium.envs.registration import load_env_creator

from canter.config.classes import find_factory, fitted, is_own
from canter.config.spec import ClassCall, RunSpec
from canter.config.typed_values import EXACT, tag_of
from canter.envs.lookup import find_env


def without_needless_marks(spec: RunSpec) -> RunSpec:
    def creator(env: str) -> Any:
        entry_point = find_env(env, spec.gym_packages).entry_point
        return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point

    def simplified(setting: str, call: ClassCall) -> ClassCall:
        def factory() -> Any:
            """A library's wrapper is better served by the type that it declares."""
            found = find_factory(setting, call.path, object)
            return found if is_own(found) else lambda: None

        return call.model_copy(update={"kwargs": _simplified(call.kwargs, factory)})

    update: dict[str, Any] = {
        "env_kwargs": _simplified(spec.env_kwargs, lambda: creator(spec.env)),
        "eval_env_kwargs": _simplified(spec.eval_env_kwargs, lambda: creator(spec.eval_env or spec.env)),
    }
    for setting in ("env_wrapper", "vec_env_wrapper", "callback"):
        update[setting] = [simplified(setting, call) for call in getattr(spec, setting)]
    return spec.model_copy(update=update)


def _simplified(kwargs: dict[str, Any], find: Callable[[], Any]) -> dict[str, Any]:
    marked = {name: data[EXACT] for name, data in kwargs.items() if tag_of(data) == EXACT}
    with contextlib.suppress(Exception):  # then building it will say so
        parameters = inspect.signature(find()).parameters if marked else {}
        return kwargs | {name: data for name, data in marked.items() if fitted(data, parameters.get(name)) is data}
    return kwargs
