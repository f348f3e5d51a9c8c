"""Reads Python configs, and makes the current folder importable."""

import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from canter.common.errors import CanterError
from canter.common.extras import import_if_present
from canter.common.zoo_folders import zoo_settings_in
from canter.config.zoo_imports import zoo_stand_ins


def read_python_config(name: Path, hint: str = "") -> Any:
    """Return the `hyperparams` of a .py file or a module, or refuse with `hint`. This runs the user's code."""
    module = None
    with zoo_stand_ins():
        if name.suffix.lower() == ".py":
            module = _run_file(name)
        elif all(part.isidentifier() for part in str(name).split(".")):
            module = import_if_present(str(name))
    if module is None:
        raise CanterError(f"cannot read {name}: it is neither a .yml, .yaml or .py file, nor a module.{hint}")
    if not hasattr(module, "hyperparams"):
        raise CanterError(f"{name} should define `hyperparams`, a dict of settings for each env.")
    return module.hyperparams


def module_name_of(config: Path) -> str:
    """Return the name under which a config is imported, so that a stored run can name its classes."""
    if config.suffix.lower() != ".py":
        return str(config)
    path = config.resolve()
    parts = path.relative_to(Path.cwd()).with_suffix("").parts if path.is_relative_to(Path.cwd()) else ()
    name = ".".join(parts) if parts and all(map(str.isidentifier, parts)) else re.sub(r"\W", "_", path.stem)
    is_taken = name in sys.stdlib_module_names or getattr(sys.modules.get(name), "__file__", str(path)) != str(path)
    return f"config_{name}" if is_taken or not name[0].isalpha() else name


def _run_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise CanterError(f"cannot read {path}: there is no such file.")
    name = module_name_of(path)
    spec = importlib.util.spec_from_file_location(name, path.resolve())
    assert spec is not None
    assert spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def add_cwd_to_path() -> None:
    """Add the current folder to `sys.path`, for the user's envs and wrappers. It goes last, so it shadows nothing."""
    if str(Path.cwd()) not in sys.path and not cwd_is_in_a_run():
        sys.path.append(str(Path.cwd()))


def cwd_is_in_a_run() -> bool:
    """Whether the current folder is a run's folder or a subfolder of one, whose files may be untrusted."""
    folders = Path.cwd(), Path.cwd().parent
    return any(zoo_settings_in(each) or ((each / "run.json").is_file() and any(each.glob("*.zip"))) for each in folders)
