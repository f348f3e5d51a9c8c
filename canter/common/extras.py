"""Imports optional dependencies, and says how to install a missing one."""

import importlib
import importlib.metadata
from types import ModuleType

from canter.common.errors import CanterError


def import_if_present(name: str) -> ModuleType | None:
    """Import a module, or return None if it is not installed. An import that fails inside it still raises."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            return None
        raise


def install_command(extra: str) -> str:
    packages = []
    for requirement in importlib.metadata.requires("canter") or ():
        package, _, marker = requirement.partition(";")
        if marker.replace('"', "'").endswith(f"extra == '{extra}'"):
            packages.append(f'"{package.strip()}"')  # every shell knows double quotes
    return "pip install " + " ".join(packages)


def missing_extra(needed_by: str, extra: str) -> CanterError:
    return CanterError(f"{needed_by} needs Canter's '{extra}' extra. Install it with: {install_command(extra)}")
