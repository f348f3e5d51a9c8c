"""Connects to a Ray cluster, or starts a private one, and sends the user's own modules along."""

import contextlib
import importlib
import logging
import os
import shutil
import site
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from canter.config.classes import current_name
from canter.config.spec import RunSpec
from canter.envs.lookup import find_env
from canter.errors import CanterError
from canter.extras import import_if_present, missing_extra

# Despite its name, the second keeps Ray to the loopback address on every system. Ray reads them as it is imported.
PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
LOOPBACK = "127.0.0.1"


def connect(address: str | None, specs: Sequence[RunSpec]) -> None:
    """Once in a process. Without an address it is RAY_ADDRESS, or else `local`."""
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    is_private = address == "local" or address.startswith((LOOPBACK, "localhost"))
    for name, value in PRIVATE.items() if is_private else ():
        os.environ.setdefault(name, value)
    ray = import_if_present("ray")
    if ray is None:
        raise missing_extra("Ray", "ray")
    if ray.is_initialized():
        return
    options: dict[str, Any] = {"include_dashboard": False, "_node_ip_address": LOOPBACK} if address == "local" else {}
    # Ray would write the command line into its logs, and with it a database's password.
    unnamed = mock.patch("ray._private.utils.get_entrypoint_name", return_value="canter")
    with tempfile.TemporaryDirectory() as folder, without_dashboard(), unnamed:
        modules = _stage_own_modules(specs, Path(folder))
        try:
            ray.init(address, runtime_env={"py_modules": modules}, logging_level=logging.ERROR, **options)
        except (ConnectionError, ValueError) as error:
            raise CanterError(f"cannot connect to Ray at {address}: {error}") from None


def without_dashboard() -> contextlib.AbstractContextManager[Any]:
    """Even with the dashboard and usage statistics off, Ray starts a process that probes cloud metadata addresses."""
    return mock.patch("ray._private.node.Node.start_api_server")


def free_cpus() -> float:
    import ray

    return float(ray.available_resources().get("CPU", 0))


def _stage_own_modules(specs: Sequence[RunSpec], folder: Path) -> list[str]:
    """Every loaded module that is not installed. A package travels whole, with its data files."""
    for spec in specs:
        for name in _modules_named_by(spec):
            with contextlib.suppress(ImportError):  # then the job will say so
                importlib.import_module(name)
    libraries = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    installed = [Path(path).resolve() for path in (*libraries, str(Path(__file__).parent))]
    for name, module in sorted(sys.modules.copy().items()):
        source = vars(module).get("__file__") if isinstance(module, type(sys)) else None
        if not source or name.startswith("__") or not Path(source).is_absolute() or not source.endswith(".py"):
            continue
        if not any(Path(source).resolve().is_relative_to(path) for path in installed):
            _copy_module(Path(source), folder.joinpath(*name.split(".")))
    return [str(path) for path in folder.iterdir()]


def _copy_module(source: Path, target: Path) -> None:
    if source.name != "__init__.py":
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target.with_suffix(".py"))
    elif not target.exists():
        shutil.copytree(source.parent, target, ignore=shutil.ignore_patterns(".*", "__pycache__", "logs"))


def _modules_named_by(spec: RunSpec) -> Iterator[str]:
    entry_point = find_env(spec.env, spec.gym_packages).entry_point
    if isinstance(entry_point, str):
        yield entry_point.partition(":")[0]
    policy_kwargs = spec.hyperparams.get("policy_kwargs")
    arguments = spec.hyperparams | (policy_kwargs if isinstance(policy_kwargs, dict) else {})
    paths = [call.path for call in (*spec.env_wrapper, *spec.vec_env_wrapper, *spec.callback)]
    paths += [str(value) for name, value in arguments.items() if name.endswith(("_class", "_fn"))]
    yield from filter(None, (current_name(path).rpartition(".")[0] for path in (*paths, spec.policy or "")))
