"""Checks data against the env that it is read for, and tells the user where the two differ."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import gymnasium as gym
import pydantic

from canter.common.errors import CanterError, describe_validation_error
from canter.common.files import check_version
from canter.common.spaces import RawSpaces, describe, leaves_of
from canter.config.settings import ClassCall
from canter.config.spec import RunSpec
from canter.datasets.columns import (
    Columns,
    MisfitError,
    check_actions,
    check_observations,
    count_clipped,
    is_scaled,
    prove_env_units,
)
from canter.datasets.episodes import FORMAT_VERSION
from canter.datasets.origin import Differences, Origin, TargetEnv


class _Header(pydantic.BaseModel):
    action_units: Literal["env"]
    action_layout: Literal["nested", "flat"] = "nested"
    env: str | None = None
    env_kwargs: dict[str, Any] = {}
    env_wrapper: list[ClassCall] = []


class Metadata(NamedTuple):
    """What a dataset states about its own env and actions."""

    origin: Origin | None = None
    differences: Differences = Differences("", False, False)
    is_ours: bool = False  # Canter recorded it, so its actions are in the env's units
    states_units: bool = False
    action_layout: str = ""


@dataclass
class DatasetCheck:
    """The env that a dataset is read for, and what has been learned about the data so far."""

    spec: RunSpec
    spaces: RawSpaces
    time_limit: int | None
    note: Callable[[str], None]
    target: TargetEnv
    is_resumed: bool = False  # a resumed run skips the checks of origin and units, which it may predate
    unfinished: int = 0  # episodes whose end is not in the data
    clipped: int = 0  # of the `normalized` numbers in actions
    normalized: int = 0
    # The envs that the data was recorded in, each as its id and arguments. None stands for this env.
    other_envs: list[tuple[str | None, dict[str, Any]] | None] = field(default_factory=list)
    units_are_proven: dict[str, bool] = field(default_factory=dict)  # for each file that does not state its units
    _noted: set[str] = field(default_factory=set)
    _headers: dict[str, Metadata] = field(default_factory=dict)

    @classmethod
    def of(cls, spec: RunSpec, env: gym.Env[Any, Any], note: Callable[[str], None], is_resumed: bool = False) -> Self:
        """`note` is called with each remark for the user."""
        time_limit = env.spec.max_episode_steps if env.spec else None
        return cls(spec, RawSpaces.of(env), time_limit, note, TargetEnv(spec, env), is_resumed)

    def metadata_of_header(self, header: Any, path: Path) -> Metadata:
        """Parse Canter's header. For data from elsewhere, `header` is None."""
        if header is None:
            return Metadata()
        if (key := repr(header)) not in self._headers:
            try:
                check_version(path, header["format_version"], FORMAT_VERSION)
                layout, origin = _Header.model_validate(header).action_layout, Origin.of_header(header)
                self._headers[key] = Metadata(origin, self.target.compare(origin), True, True, layout)
            except pydantic.ValidationError as error:
                raise CanterError(f"Canter's header is damaged: {describe_validation_error(error)}") from None
            except (AttributeError, KeyError, TypeError):
                raise CanterError("Canter's header is damaged: it has no version, or an unreadable env") from None
        return self._headers[key]

    @contextlib.contextmanager
    def reading(self, metadata: Metadata, name: str) -> Iterator["ColumnCheck"]:
        """Wraps the reading of one line or episode, and then refuses or notes any difference between the envs."""
        origin, differences = metadata.origin, metadata.differences
        try:
            yield ColumnCheck(self, metadata, name)
        except MisfitError as error:
            raise MisfitError(f"{error}. It {differences.text}" if differences.text else str(error)) from None
        if differences.in_observations and not self.is_resumed:
            raise MisfitError(
                f"it {differences.text}, so its observations or actions mean something else. "
                "Use the same env_wrapper and encoder, or record it again"
            )
        if differences.text and differences.text not in self._noted:
            self._noted.add(differences.text)
            self.note(f"{name} {differences.text}.")
        env = (origin.env, origin.env_kwargs) if origin and differences.in_env else None
        if env not in self.other_envs:
            self.other_envs.append(env)

    def check_units(self) -> None:
        """After a file has been read, refuse it if the units of its actions are still in doubt."""
        if doubtful := [name for name, are_proven in self.units_are_proven.items() if not are_proven]:
            raise CanterError(
                f"{doubtful[0]} does not say whether its actions are in the units of {describe(self.spaces.action)}, "
                "or normalised to about [-1, 1], as RLlib's are by default. Add --no-actions-normalized for the first, "
                "or --actions-normalized for the second (in a config, actions_normalized: false or true)."
            )
        self.units_are_proven.clear()


class ColumnCheck(NamedTuple):
    """Checks the columns of one line or episode."""

    check: DatasetCheck
    metadata: Metadata
    name: str

    def observations(self, name: str, columns: Columns) -> Columns:
        origin = self.metadata.origin
        is_from_this_env = origin is not None and origin.env == self.check.spec.env_id
        return check_observations(name, columns, self.check.spaces.observation, is_from_this_env)

    def actions(self, columns: Columns) -> Columns:
        check, leaves = self.check, leaves_of(self.check.spaces.action)
        are_normalized = bool(check.spec.actions_normalized) and not self.metadata.is_ours
        actions = check_actions(columns, check.spaces.action, are_normalized)
        if are_normalized:
            clipped, count = count_clipped(leaves, columns)
            check.clipped, check.normalized = check.clipped + clipped, check.normalized + count
        is_settled = self.metadata.states_units or check.spec.actions_normalized is not None or check.is_resumed
        if not is_settled and any(map(is_scaled, leaves)) and not check.units_are_proven.get(self.name):
            check.units_are_proven[self.name] = prove_env_units(leaves, actions)
        return actions
