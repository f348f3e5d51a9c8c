"""Reads a skill set's file, and packs all that it names into a run's spec."""

import hashlib
import io
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

from canter.agent.agent import spaces_of
from canter.common.errors import CanterError, SettingError, did_you_mean, first_problem
from canter.common.files import expanded
from canter.common.space_json import space_to_json
from canter.config.presets import PRESETS
from canter.config.settings_data import plain_data
from canter.config.skills import PackedSkills, Parameter, Skill, SkillSet
from canter.config.spec import RunSpec
from canter.config.yaml_file import read_yaml
from canter.runs.search import open_checkpoint
from canter.skills.models_file import read_models
from canter.skills.runner import ARGUMENTS, arrays_of, bind
from canter.skills.wrapping import check_wrappers

SHIPPED = PRESETS / "skillsets"
# A skill only acts, on what its map gives it.
NOT_FOR_ACTING = {"encoder", "vae_path", "env_wrapper", "callback", "skills", "skillset", "look_ahead", "dataset"}


def find_set(name: str) -> Path:
    shipped = {path.stem: path for path in SHIPPED.glob("*.yml")}
    path = expanded(name)
    if not path.is_file() and name not in shipped:
        hint = did_you_mean(name, shipped) or f" Name a YAML file, or one of: {', '.join(shipped)}."
        raise CanterError(f"there is no skill set '{name}'.{hint}")
    return path if path.is_file() else shipped[name]


def models_folder(file: Path) -> Path:
    return file.with_name(f"{file.stem}_models")


def read_set(file: Path) -> SkillSet:
    content = read_yaml(file)
    try:
        if not (isinstance(content, dict) and isinstance(content.get("skills"), dict)):
            raise CanterError("it holds no skills. Write 'skills:', with each skill indented below it.")
        _check_keys(content := plain_data(content), SkillSet, "a skill set")
        for name, skill in content["skills"].items():
            _check_keys(skill, Skill, f"the skill {name}")
            for parameter in skill["parameters"].values() if isinstance(skill.get("parameters"), dict) else ():
                _check_keys(parameter, Parameter, f"a parameter of {name}")
        skill_set = SkillSet.model_validate(content)
        for name, skill in skill_set.skills.items():
            _check_skill(name, skill)
        if skill_set.score:
            bind(skill_set.score, ("observation",))
    except (pydantic.ValidationError, CanterError) as error:
        raise CanterError(
            f"{file}: {first_problem(error) if isinstance(error, pydantic.ValidationError) else error}"
        ) from None
    return skill_set


def _check_keys(content: Any, model: type[pydantic.BaseModel], owner: str) -> None:
    if not isinstance(content, dict):
        raise CanterError(f"{owner} should be a mapping of {', '.join(model.model_fields)}, not {content!r}.")
    for key in content.keys() - model.model_fields:
        raise CanterError(f"{owner} has no '{key}'.{did_you_mean(key, model.model_fields)}")


def _check_skill(name: str, skill: Skill) -> None:
    for word in (word for word in (name, *skill.parameters) if not re.fullmatch(r"\w[\w -]*", word)):
        raise CanterError(f"'{word}' should be of letters, digits, spaces, _ and -, since it names files and columns.")
    if bool(skill.run) == bool(skill.function):
        raise CanterError(f"the skill {name} needs a run or a function, and not both.")
    for key in (key for key, parameter in skill.parameters.items() if parameter.low >= parameter.high):
        raise CanterError(f"the parameter {key} of {name} needs a low below its high.")
    for role, offered in ARGUMENTS.items():
        if path := getattr(skill, role):
            bind(path, offered)


def pack(file: Path, gym_packages: list[str], task: RunSpec | None = None) -> PackedSkills:
    """Runs are looked for beside the file first. Without a `task`, they will act in a bare env."""
    definition, agents, arrays = read_set(file), dict[str, Any](), dict[str, Any]()
    for name, skill in definition.skills.items():
        if not skill.run:
            continue
        beside = file.parent / expanded(skill.run)
        try:
            checkpoint = open_checkpoint(beside if beside.exists() else expanded(skill.run), None, gym_packages)
            if checkpoint.spec.chooses_skills:
                raise CanterError("it chooses among skills itself.")
            if not skill.without_wrappers:
                check_wrappers(checkpoint.spec, task)
        except CanterError as error:
            raise CanterError(f"{file}: the run of {name}: {error}") from None
        agents[name] = {
            f"{role}_space": space_to_json(space) for role, space in spaces_of(checkpoint)._asdict().items()
        }
        agents[name]["spec"] = json.loads(checkpoint.spec.model_dump_json(exclude=NOT_FOR_ACTING))
        arrays |= {f"weights/{name}/{key}": tensor.numpy() for key, tensor in checkpoint.weights.items()}
        arrays |= {f"statistics/{name}/{key}": array for key, array in checkpoint.statistics.items()}
    return _packed(definition, agents, arrays)


def _packed(definition: SkillSet, agents: dict[str, Any], arrays: dict[str, Any]) -> PackedSkills:
    np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
    digest = hashlib.sha256(content.getvalue()).hexdigest()
    return PackedSkills(definition=definition, agents=agents, sha256=digest, content=content.getvalue())


def with_skills(spec: RunSpec) -> RunSpec:
    """With all that `skillset` names, read once and for all."""
    if not spec.skillset:
        return spec.model_copy(update={"skills": None})
    try:
        file, given = find_set(spec.skillset), spec.look_ahead and spec.look_ahead.models
        packed = pack(file, spec.gym_packages, spec)
        commit_for = spec.commit_for or packed.definition.commit_for
        if spec.look_ahead:
            fitted = read_models(expanded(given) if given else models_folder(file), file, packed, commit_for)
            arrays = arrays_of(packed, "") | {f"models/{key}": array for key, array in fitted.items()}
            packed = _packed(packed.definition, packed.agents, arrays)
    except CanterError as error:
        raise SettingError("skillset", str(error)) from None
    return spec.model_copy(update={"skills": packed, "commit_for": commit_for})
