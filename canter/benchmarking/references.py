"""Fixed reference scores: for each env, the scores that normalise to 0 and to 1 in every report."""

import functools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import pydantic

from canter.common.errors import CanterError, describe_validation_error
from canter.config.presets import PRESETS
from canter.config.spec import without_module
from canter.config.types import Frozen, Number
from canter.config.variables import with_variables
from canter.config.yaml_file import read_yaml

SHIPPED = PRESETS / "references"
ATARI_ID = re.compile(r"(?:ALE/)?([A-Za-z0-9]+?)(?:-ram)?(?:NoFrameskip|Deterministic)?(?:-v\d+)?")


class Reference(Frozen):
    low: Number  # a poor score, such as that of random play
    high: Number  # a good one

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_a_pair(cls, value: Any) -> Any:
        if isinstance(value, list | tuple) and len(value) == 2:
            return {"low": value[0], "high": value[1]}
        if not isinstance(value, Mapping | Reference):
            raise ValueError("write {low: LOW, high: HIGH} or [LOW, HIGH]")
        return value

    @pydantic.model_validator(mode="after")
    def _spans_a_range(self) -> "Reference":
        if self.low == self.high:
            raise ValueError(f"low and high are both {self.low:g}, and must differ")
        return self


def _by_env(given: Mapping[Any, Any]) -> dict[str, Reference]:
    references = {}
    for env, value in given.items():
        try:
            references[str(env)] = Reference.model_validate(value)
        except pydantic.ValidationError as error:
            raise ValueError(f"for {env}, {describe_validation_error(error).removesuffix('.')}") from None
    return references


def shipped_sets() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.yml"))


def _as_sources(value: Any) -> list[str | dict[str, Reference]]:
    sources = value if isinstance(value, list | tuple) else [] if value is None else [value]
    for source in sources:
        if isinstance(source, str) and source not in shipped_sets():
            raise ValueError(f"there is no set of references called '{source}'. Canter has {', '.join(shipped_sets())}")
        if not isinstance(source, str | Mapping):
            raise ValueError("write the name of a shipped set, such as atari, or ENV: [LOW, HIGH] for each env")
    return [source if isinstance(source, str) else _by_env(source) for source in sources if source]


# The name of a shipped set, references by env, or a list of those, in which the later ones win.
References = Annotated[list[str | dict[str, Reference]], pydantic.BeforeValidator(_as_sources)]


def read_references(name_or_file: str | Path) -> References:
    """Read a shipped set's name, a YAML file of references by env, or the references of a suite's file."""
    path = Path(name_or_file)
    content = with_variables(read_yaml(path), str(path)) if path.suffix or path.is_file() else str(name_or_file)
    if isinstance(content, dict) and ("references" in content or "algos" in content):
        content = content.get("references")
    try:
        references: References = pydantic.TypeAdapter(References).validate_python(content)
    except pydantic.ValidationError as error:
        raise CanterError(f"{name_or_file}: {describe_validation_error(error)}") from None
    if not references:
        raise CanterError(f"{name_or_file} holds no references. Write ENV: [LOW, HIGH] for each env.")
    return references


def resolve_references(references: References, envs: Iterable[str], measure: str) -> dict[str, tuple[float, float]]:
    """Each env's low and high score, or nothing without references. Refuses what `check_references` refuses.

    :param references: As a suite holds them.
    :param envs: The ids of all envs that are compared.
    :param measure: What is compared: return, steps or success.
    """
    envs, found = list(envs), {}
    for source in references:
        if isinstance(source, str) and measure != "return":
            raise CanterError(f"references: those of '{source}' are returns, and the score is '{measure}'.")
        for env in envs:
            if reference := _find(env, source):
                found[env] = (reference.low, reference.high)
    if references:
        check_references(found, envs, measure)
    return found


def check_references(references: Mapping[str, tuple[float, float]], envs: Iterable[str], measure: str) -> None:
    """Refuse an env without references, whose scores would be on another scale, and those that misfit the measure."""
    for env in envs:
        if env not in references:
            raise CanterError(
                f"references: {env} has none, and scores on different scales cannot be pooled. "
                f"Add {env}: [LOW, HIGH], or leave that env out."
            )
        low, high = references[env]
        given = f"references: {env} has low {low:g} and high {high:g}"
        if measure == "steps" and not low > high >= 0:
            raise CanterError(f"{given}. Fewer steps are better, so low is the larger number, as in [200, 20].")
        if measure != "steps" and not low < high:
            raise CanterError(f"{given}. Low is the worse score, so it must be the smaller number.")
        if measure == "success" and not 0 <= low < high <= 1:
            raise CanterError(f"{given}, but a success rate lies between 0 and 1.")


@functools.cache
def _shipped(name: str) -> dict[str, Reference]:
    return _by_env(read_yaml(SHIPPED / f"{name}.yml"))


def _find(env: str, source: str | Mapping[str, Reference]) -> Reference | None:
    bare = without_module(env)
    if isinstance(source, str):  # which lists Atari's games by name
        return _shipped(source).get(match[1] if (match := ATARI_ID.fullmatch(bare)) else bare)
    # Either may leave out the module. With two different modules, they are two envs.
    return source.get(env) or source.get(bare) or {without_module(key): each for key, each in source.items()}.get(env)
