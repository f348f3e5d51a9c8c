"""What the functions of the API share: sorting their keywords, wording their errors, and passing on a signal."""

import contextlib
import os
import re
import signal
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NoReturn

from canter.common.errors import CanterError, did_you_mean
from canter.common.processes.script import note_where_work_starts
from canter.common.processes.terminal import ignoring_closed_output
from canter.common.wording import worded_for_python
from canter.config.python_config import add_cwd_to_path
from canter.config.settings_data import ENV_ARGUMENTS, Exact

Overrides = list[tuple[str, Mapping[str, Any]]]
# What Canter sets for JAX and MuJoCo to read as they start, and what torch sets as it builds an optimiser.
BORROWED_VARIABLES: tuple[str, ...] = (
    "PJRT_NPROC",
    "XLA_PYTHON_CLIENT_PREALLOCATE",
    "JAX_SKIP_CUDA_CONSTRAINTS_CHECK",
    "MUJOCO_GL",
)
BORROWED_VARIABLES += ("TORCHINDUCTOR_CACHE_DIR",)


@contextlib.contextmanager
def api_call(trains: bool = False) -> Iterator[None]:
    if trains:
        note_where_work_starts()
    add_cwd_to_path()
    before = {name: os.environ[name] for name in BORROWED_VARIABLES if name in os.environ}
    try:
        with worded_for_python():
            yield
    finally:
        for name in set(BORROWED_VARIABLES) - before.keys():
            os.environ.pop(name, None)
        os.environ.update(before)


@contextlib.contextmanager
def suggesting_options(function: str, known: Collection[str], overrides: Overrides) -> Iterator[None]:
    """A misspelt option is taken for a setting. If the algorithm has no such setting either, name the option."""
    try:
        yield
    except CanterError as error:
        for name in overrides[-1][1]:
            if f"has no setting '{name}'." in str(error):
                settings = re.findall(r"Did you mean '(\w+)'", str(error))
                if (hint := did_you_mean(name, [*known, *settings])) and hint not in str(error):
                    raise CanterError(f"{function} has no option '{name}'.{hint}") from None
        raise


def take_overrides(origin: str, options: dict[str, Any], kept: Collection[str], n_timesteps: Any = None) -> Overrides:
    """Remove the settings from `options`, and return them in groups, each with its name for error messages.

    :param origin: The function's name.
    :param kept: The names that are not settings.
    """
    overrides: Overrides = [("hyperparams", Exact(_take_mapping(options, "hyperparams")))]
    for name in ENV_ARGUMENTS:
        arguments = _take_mapping(options, name)
        overrides.append((name, Exact({f"{name}.{key}": value for key, value in arguments.items()})))
    settings = {name: options.pop(name) for name in list(options) if name not in kept}
    if n_timesteps is not None:
        settings["n_timesteps"] = n_timesteps
    return [*overrides, (origin, Exact(settings))]


def _take_mapping(options: dict[str, Any], name: str) -> Mapping[str, Any]:
    value = options.pop(name, None) or {}
    if not isinstance(value, Mapping):
        raise CanterError(f"{name} should be a dict, not a {type(value).__name__}.")
    return value


def refuse_unknown(function: str, options: Collection[str], known: Collection[str]) -> None:
    for name in options:
        if name not in known:
            raise CanterError(f"{function} has no option '{name}'.{did_you_mean(name, known)}")


def command_of(function: str, *arguments: object) -> str:
    """The call, for a run's record. An object shows only as its class, since its repr may hold a secret."""
    shown = (
        repr(each) if isinstance(each, str) else getattr(each, "__name__", type(each).__name__) for each in arguments
    )
    return f"canter.{function}({', '.join([*shown, '...'])})"


def raise_signal(number: int, advice: str | None) -> NoReturn:
    """A signal that stopped the work was meant for the whole program, so it is raised now that the work is saved."""
    if advice:
        with ignoring_closed_output():
            print(advice)
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
