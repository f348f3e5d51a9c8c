"""The file models.npz. Its header records which skills the models were fitted to, and any others are refused."""

import hashlib
import json
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from canter.common.errors import CanterError
from canter.common.files import check_version
from canter.common.reading import read_arrays, reading
from canter.config.own_code import changed_modules, code_of, names_in_skills
from canter.config.presets import PRESETS
from canter.config.skills import PackedSkills
from canter.skills.runner import arrays_of

MODELS, FORMAT_VERSION = "models.npz", 2
ACTING = ("function", "observation", "action", "stop", "success")  # the functions that decide what a skill does


def header_arrays(packed: PackedSkills, commit_for: int) -> dict[str, np.ndarray]:
    return {
        "format_version": np.array(FORMAT_VERSION),
        "fingerprint": np.array(_fingerprint(packed)),
        "fitted_to": np.array(json.dumps(_conditions(packed, commit_for))),
    }


def read_models(folder: Path, file: Path, packed: PackedSkills, commit_for: int) -> dict[str, np.ndarray]:
    """Read the models in `folder`, if they were fitted to `packed`, which is the skill set in `file`."""
    path = folder if folder.is_file() else folder / MODELS
    command = f"canter skills fit {file}"
    if commit_for != packed.definition.commit_for:
        command += f" --commit-for {commit_for}"
    if not path.is_file():
        raise CanterError(f"look-ahead needs the skills' models, and there is no {path}. Run: {command}")
    arrays, now = read_arrays(path), _conditions(packed, commit_for)
    with reading(path):
        check_version(path, int(arrays["format_version"]), FORMAT_VERSION)
        then = json.loads(str(arrays["fitted_to"])) if "fitted_to" in arrays else _guess_conditions(path, packed, now)
        changes = changed_modules(then["code"], now["code"])
        changes += [name for name in ("commit_for", "bounds") if then[name] != now[name]]
        if str(arrays["fingerprint"]) != _fingerprint(packed) or changes:
            what = f" ({', '.join(changes)} changed)" if changes else ""
            raise CanterError(f"{path} was fitted to other skills than those of {file}{what}. Run: {command}")
    return arrays


def _fingerprint(packed: PackedSkills) -> str:
    """A digest of the skills' weights and of the names of their functions."""
    whole, arrays = hashlib.sha256(), arrays_of(packed, "")
    for name, skill in packed.definition.skills.items():
        whole.update(repr((name, (*(getattr(skill, role) for role in ACTING), list(skill.parameters)))).encode())
    for key in sorted(arrays):
        whole.update(arrays[key].tobytes())
    return whole.hexdigest()


def _conditions(packed: PackedSkills, commit_for: int) -> dict[str, Any]:
    skills = packed.definition.skills.values()
    bounds = [[each.low, each.high] for skill in skills for each in skill.parameters.values()]
    return {"code": code_of(names_in_skills(packed, ACTING)).digests, "commit_for": commit_for, "bounds": bounds}


def _guess_conditions(path: Path, packed: PackedSkills, now: dict[str, Any]) -> dict[str, Any]:
    """Format 1 did not record them. The shipped models were fitted with their set's `commit_for`."""
    written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    if not code_of(names_in_skills(packed, ACTING)).is_untouched_since(written):
        print(f"{path} is older than {', '.join(now['code'])}. Fit it again if a skill has changed.", file=sys.stderr)
    is_shipped = path.resolve().is_relative_to(PRESETS.resolve())
    return now | {"commit_for": packed.definition.commit_for} if is_shipped else now
