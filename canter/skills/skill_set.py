"""Reads and checks a skill set's YAML file, and packs it into a run's spec with its weights and models."""

import contextlib
import hashlib
import io
import json
import re
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pydantic

from canter.agent.agent import spaces_of
from canter.common.errors import CanterError, SettingError, describe_validation_error, did_you_mean
from canter.common.files import expand_home
from canter.common.space_json import space_to_json
from canter.config.aliases import resolve_alias
from canter.config.classes import find_class
from canter.config.presets import PRESETS
from canter.config.settings import ClassCall
from canter.config.settings_data import plain_data
from canter.config.skills import PackedSkills, Parameter, Skill, SkillSet
from canter.config.spec import RunSpec
from canter.config.yaml_file import read_yaml
from canter.runs.search import open_checkpoint
from canter.skills.models_file import read_models
from canter.skills.runner import ARGUMENTS, arrays_of, bind

SHIPPED = PRESETS / "skillsets"
# These settings of a skill's run are left out, since a skill acts on the observation that the task gives it.
NOT_FOR_ACTING = {"encoder", "vae_path", "env_wrapper", "callback", "skills", "skillset", "look_ahead", "dataset"}
# A skill does not miss these wrappers, which change only rewards, episode ends or infos.
HARMLESS_WRAPPERS = {
    "canter.wrappers.DelayedRewardWrapper",
    "canter.wrappers.TruncatedOnSuccessWrapper",
    "gymnasium.wrappers.NormalizeReward",
    "gymnasium.wrappers.RecordEpisodeStatistics",
    "gymnasium.wrappers.TimeLimit",
}
NORMALIZER = "gymnasium.wrappers.NormalizeObservation"  # it never matches, since the task's has other statistics


def find_skill_set(name: str) -> Path:
    """The file that `--skillset` means: a path, or the name of a shipped set."""
    if (path := expand_home(name)).is_file():
        return path
    shipped = {file.stem: file for file in SHIPPED.glob("*.yml")}
    if name not in shipped:
        hint = did_you_mean(name, shipped) or f" Name a YAML file, or one of: {', '.join(shipped)}."
        raise CanterError(f"there is no skill set '{name}'.{hint}")
    return shipped[name]


def models_folder(file: Path) -> Path:
    return file.with_name(f"{file.stem}_models")


def read_set(file: Path) -> SkillSet:
    content = read_yaml(file)
    try:
        if not (isinstance(content, dict) and isinstance(content.get("skills"), dict)):
            raise CanterError("it holds no skills. Write 'skills:', with each skill indented below it.")
        content = plain_data(content)
        _check_keys(content, SkillSet, "a skill set")
        for name, skill in content["skills"].items():
            _check_keys(skill, Skill, f"the skill {name}")
            if isinstance(skill.get("parameters"), dict):
                for parameter in skill["parameters"].values():
                    _check_keys(parameter, Parameter, f"a parameter of {name}")
        skill_set = SkillSet.model_validate(content)
        for name, skill in skill_set.skills.items():
            _check_skill(name, skill)
        if skill_set.score:
            bind(skill_set.score, ("observation",))
    except pydantic.ValidationError as error:
        raise CanterError(f"{file}: {describe_validation_error(error)}") from None
    except CanterError as error:
        raise CanterError(f"{file}: {error}") from None
    return skill_set


def _check_keys(content: Any, model: type[pydantic.BaseModel], owner: str) -> None:
    if not isinstance(content, dict):
        raise CanterError(f"{owner} should be a mapping of {', '.join(model.model_fields)}, not {content!r}.")
    if unknown := [key for key in content if key not in model.model_fields]:
        raise CanterError(f"{owner} has no '{unknown[0]}'.{did_you_mean(unknown[0], model.model_fields)}")


def _check_skill(name: str, skill: Skill) -> None:
    if bad := [word for word in (name, *skill.parameters) if not re.fullmatch(r"\w[\w -]*", word)]:
        raise CanterError(f"'{bad[0]}' should be of letters, digits, spaces, _ and -: it names files and columns.")
    if bool(skill.run) == bool(skill.function):
        raise CanterError(f"the skill {name} needs a run or a function, and not both.")
    for key, parameter in skill.parameters.items():
        if parameter.low >= parameter.high:
            raise CanterError(f"the parameter {key} of {name} needs a low below its high.")
    for role, offered in ARGUMENTS.items():
        if path := getattr(skill, role):
            bind(path, offered)


def pack_skills(file: Path, gym_packages: list[str], task: RunSpec | None = None) -> PackedSkills:
    """Read a skill set and the weights of its runs. `task` is the run that will use them, or None for a bare env."""
    definition = read_set(file)
    agents: dict[str, Any] = {}
    arrays: dict[str, np.ndarray] = {}
    for name, skill in definition.skills.items():
        if not skill.run:
            continue
        beside = file.parent / expand_home(skill.run)
        try:
            checkpoint = open_checkpoint(beside if beside.exists() else expand_home(skill.run), None, gym_packages)
            if checkpoint.spec.chooses_skills:
                raise CanterError("it chooses among skills itself.")
            if not skill.without_wrappers:
                _check_wrappers(checkpoint.spec, task)
        except CanterError as error:
            raise CanterError(f"{file}: the run of {name}: {error}") from None
        raw = spaces_of(checkpoint)
        agents[name] = {"observation_space": space_to_json(raw.observation), "action_space": space_to_json(raw.action)}
        agents[name]["spec"] = json.loads(checkpoint.spec.model_dump_json(exclude=NOT_FOR_ACTING))
        arrays |= {f"weights/{name}/{key}": tensor.numpy() for key, tensor in checkpoint.weights.items()}
        arrays |= {f"statistics/{name}/{key}": array for key, array in checkpoint.statistics.items()}
    return _packed(definition, agents, arrays)


def _check_wrappers(skill: RunSpec, task: RunSpec | None) -> None:
    """A skill acts in the task's env, so that env must have the wrappers that the skill's run was trained with."""
    needed = _wrappers_that_matter(skill)
    available = _wrappers_that_matter(task) if task else []
    names = [name for name, _ in needed]
    if needed and (needed != available or NORMALIZER in names):
        raise CanterError(
            f"it was trained with {', '.join(names)}, and would act without. Give the task the same, "
            "or do that work in the skill's observation and action functions and set without_wrappers: true."
        )


def _wrappers_that_matter(spec: RunSpec) -> list[tuple[str, object]]:
    calls = [call for call in spec.env_wrapper if not _is_harmless(call)]
    wrappers: list[tuple[str, object]] = [(resolve_alias(call.path), call.kwargs) for call in calls]
    if spec.is_encoded:
        wrappers.append(("an encoder", spec.encoder.sha256 if spec.encoder else None))
    return wrappers


def _is_harmless(call: ClassCall) -> bool:
    with contextlib.suppress(CanterError):  # it is not a RewardWrapper
        found = find_class("env_wrapper", call.path, gym.RewardWrapper)
        return found.step is gym.RewardWrapper.step and found.reset is gym.RewardWrapper.reset
    return resolve_alias(call.path) in HARMLESS_WRAPPERS


def _packed(definition: SkillSet, agents: dict[str, Any], arrays: dict[str, Any]) -> PackedSkills:
    np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
    digest = hashlib.sha256(content.getvalue()).hexdigest()
    return PackedSkills(definition=definition, agents=agents, sha256=digest, content=content.getvalue())


def with_skills(spec: RunSpec) -> RunSpec:
    """Read all that `spec.skillset` names into `spec.skills`, so that the run no longer depends on those files."""
    if not spec.skillset:
        return spec.model_copy(update={"skills": None})
    try:
        file = find_skill_set(spec.skillset)
        packed = pack_skills(file, spec.gym_packages, spec)
        commit_for = spec.commit_for or packed.definition.commit_for
        if spec.look_ahead:
            folder = expand_home(spec.look_ahead.models) if spec.look_ahead.models else models_folder(file)
            fitted = read_models(folder, file, packed, commit_for)
            arrays = arrays_of(packed, "") | {f"models/{key}": array for key, array in fitted.items()}
            packed = _packed(packed.definition, packed.agents, arrays)
    except CanterError as error:
        raise SettingError("skillset", str(error)) from None
    return spec.model_copy(update={"skills": packed, "commit_for": commit_for})
