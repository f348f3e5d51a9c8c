"""Optional dependencies, and the message that says how to get one."""

import importlib
import importlib.metadata
from types import ModuleType

from canter.common.errors import CanterError


def import_if_present(name: str) -> ModuleType | None:
    """None only if that very module is absent. An import that fails inside it is raised."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            return None
        raise


def install_command(extra: str) -> str:
    marked = (requirement.partition(";") for requirement in importlib.metadata.requires("canter") or ())
    packages = [
        package.strip() for package, _, marker in marked if marker.replace('"', "'").endswith(f"extra == '{extra}'")
    ]
    return "pip install " + " ".join(f'"{package}"' for package in packages)  # the quotes that every shell knows


def missing_extra(needed_by: str, extra: str) -> CanterError:
    return CanterError(f"{needed_by} needs Canter's '{extra}' extra. Install it with: {install_command(extra)}")
