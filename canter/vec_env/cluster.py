"""Connects to a Ray cluster, or starts a private one, and sends the user's own modules along."""

import contextlib
import importlib
import logging
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from canter.common.errors import CanterError, RunError
from canter.common.extras import import_if_present, missing_extra
from canter.common.patching import replaced
from canter.common.processes.signals import is_main_thread
from canter.config.own_code import CONFIG, Code, own_code
from canter.config.sources import own_files
from canter.config.spec import RunSpec

# Despite its name, the second keeps Ray to the loopback address on every system. Ray reads them as it is imported.
PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
LOOPBACK = "127.0.0.1"


def connect(address: str | None, specs: Sequence[RunSpec] = (), code: Sequence[Code] = ()) -> None:
    """Connect to Ray, unless this process already has, and send along the user's modules of `specs` and `code`.

    :param address: The cluster's address, or "local" to start a private one. None means RAY_ADDRESS, or else "local".
    """
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    if address == "local" or address.startswith((LOOPBACK, "localhost")):
        for name, value in PRIVATE.items():
            os.environ.setdefault(name, value)
    ray = import_if_present("ray")
    if ray is None:
        raise missing_extra("Ray", "ray")
    if ray.is_initialized():
        return
    options: dict[str, Any] = {"include_dashboard": False, "_node_ip_address": LOOPBACK} if address == "local" else {}
    # Ray would write the command line into its logs, and with it a database's password.
    unnamed = replaced(importlib.import_module("ray._private.utils"), "get_entrypoint_name", lambda: "canter")
    with tempfile.TemporaryDirectory() as folder, without_dashboard(), unnamed:
        modules = _stage_own_modules([own_code(specs), *code], Path(folder))
        if modules:  # with an empty list, Ray fails to set up every worker
            options["runtime_env"] = {"py_modules": modules}
        try:
            ray.init(address, logging_level=logging.ERROR, **options)
        except (ConnectionError, ValueError) as error:
            raise CanterError(f"cannot connect to Ray at {address}: {error}") from None
        except Exception as error:
            if type(error) is not Exception:  # which is what Ray raises if a node takes too long to start
                raise
            raise RunError(f"Ray did not start: {error}") from None


@contextlib.contextmanager
def connection(address: str, code: Sequence[Code]) -> Iterator[None]:
    """Connect for the length of a block, then undo what Ray did to this process. A user's own connection stays."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    variables, hook, handler = dict(os.environ), sys.excepthook, signal.getsignal(signal.SIGTERM)
    try:
        connect(address, code=code)
        yield
    finally:
        if "ray" in sys.modules:
            sys.modules["ray"].shutdown()
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)
        sys.excepthook = hook
        if is_main_thread():
            signal.signal(signal.SIGTERM, handler or signal.SIG_DFL)


def without_dashboard() -> contextlib.AbstractContextManager[None]:
    """Even with the dashboard and usage statistics off, Ray starts a process that probes cloud metadata addresses."""
    from ray._private.node import Node

    return replaced(Node, "start_api_server", lambda *_, **__: None)


def _stage_own_modules(code: Sequence[Code], folder: Path) -> list[str]:
    """Copy the modules of `code`, and all loaded modules of the user's, to `folder`. A package is copied whole."""
    files = {name: file for each in code for name, file in each.files.items() if name != CONFIG}
    files |= {name: file for loaded in list(sys.modules) for name, file in own_files(loaded)}
    for name, file in sorted(files.items()):
        if not name.startswith("__") and file.suffix == ".py":
            _copy_module(file, folder.joinpath(*name.split(".")))
    return [str(path) for path in folder.iterdir()]


def _copy_module(source: Path, target: Path) -> None:
    if source.name != "__init__.py":
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target.with_suffix(".py"))
    elif not target.exists():
        shutil.copytree(source.parent, target, ignore=shutil.ignore_patterns(".*", "__pycache__", "logs"))
