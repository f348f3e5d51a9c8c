"""The env that data is read for, and what is checked and said about the data's own origin."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import pydantic

from canter.common.errors import CanterError, first_problem
from canter.common.files import check_version
from canter.common.spaces import RawSpaces, describe, leaves_of
from canter.config.spec import ClassCall, RunSpec
from canter.datasets.columns import Columns, MisfitError, fit_actions, fit_observations
from canter.datasets.episodes import FORMAT_VERSION
from canter.datasets.origin import Differences, Here, Origin
from canter.datasets.units import is_scaled, prove_env_units


class _Header(pydantic.BaseModel):
    action_units: Literal["env"]
    action_layout: Literal["nested", "flat"] = "nested"
    env: str | None = None
    env_kwargs: dict[str, Any] = {}
    env_wrapper: list[ClassCall] = []


class Stated(NamedTuple):
    """What data says of itself."""

    origin: Origin | None = None
    differences: Differences = Differences("", False, False)
    is_ours: bool = False  # whose actions are never scaled
    states_units: bool = False
    action_layout: str = ""


@dataclass
class Fit:
    spec: RunSpec
    spaces: RawSpaces
    time_limit: int | None
    note: Callable[[str], None]
    here: Here
    is_resumed: bool = False  # a run reads its data again as it did at its start, whatever is doubted today
    unfinished: int = 0  # episodes whose end is not in the data
    # Of the data read so far: the env and arguments of each that differs from this env, and None for the rest.
    other_envs: list[tuple[str | None, dict[str, Any]] | None] = field(default_factory=list)
    units_are_proven: dict[str, bool] = field(default_factory=dict)  # for each file that states none
    _said: set[str] = field(default_factory=set)
    _headers: dict[str, Stated] = field(default_factory=dict)

    @classmethod
    def of(cls, spec: RunSpec, env: gym.Env[Any, Any], note: Callable[[str], None], is_resumed: bool = False) -> "Fit":
        time_limit = env.spec.max_episode_steps if env.spec else None
        return cls(spec, RawSpaces.of(env), time_limit, note, Here(spec, env), is_resumed)

    def stated_by_header(self, header: Any, path: Path) -> Stated:
        """`header` is that of Canter's own data, and None for other data."""
        if header is None:
            return Stated()
        if (key := repr(header)) not in self._headers:
            try:
                check_version(path, header["format_version"], FORMAT_VERSION)
                layout, origin = _Header.model_validate(header).action_layout, Origin.of_header(header)
                self._headers[key] = Stated(origin, self.here.compare(origin), True, True, layout)
            except pydantic.ValidationError as error:
                raise CanterError(f"Canter's header is damaged: {first_problem(error)}") from None
            except (AttributeError, KeyError, TypeError):
                raise CanterError("Canter's header is damaged: it has no version, or an unreadable env") from None
        return self._headers[key]

    @contextlib.contextmanager
    def reading(self, stated: Stated, name: str) -> Iterator["Source"]:
        origin, differences = stated.origin, stated.differences
        try:
            yield Source(self, stated, name)
        except MisfitError as error:
            raise MisfitError(f"{error}. It {differences.text}" if differences.text else str(error)) from None
        if differences.in_observations and not self.is_resumed:
            raise MisfitError(
                f"it {differences.text}, so its observations or actions mean something else. "
                "Use the same env_wrapper and encoder, or record it again"
            )
        if differences.text and differences.text not in self._said:
            self._said.add(differences.text)
            self.note(f"{name} {differences.text}.")
        if (env := (origin.env, origin.env_kwargs) if origin and differences.in_env else None) not in self.other_envs:
            self.other_envs.append(env)

    def check_units(self) -> None:
        """Once a file has been read."""
        for name in (name for name, are_proven in self.units_are_proven.items() if not are_proven):
            raise CanterError(
                f"{name} does not say whether its actions are in the units of {describe(self.spaces.action)}, "
                "or normalised to about [-1, 1], as RLlib's are by default. Add --no-actions-normalized for the first, "
                "or --actions-normalized for the second (in a config, actions_normalized: false or true)."
            )
        self.units_are_proven.clear()

    def note_unfinished(self) -> None:
        """Once all is read."""
        if self.unfinished:
            self.note(f"Episodes whose end is not in the data, and which count as truncated: {self.unfinished:,}.")


class Source(NamedTuple):
    """Checks the columns of one line or episode."""

    fit: Fit
    stated: Stated
    name: str

    def observations(self, name: str, columns: Columns) -> Columns:
        origin = self.stated.origin
        is_from_this_env = origin is not None and origin.env == self.fit.spec.env_id
        return fit_observations(name, columns, self.fit.spaces.observation, is_from_this_env)

    def actions(self, columns: Columns) -> Columns:
        fit, leaves = self.fit, leaves_of(self.fit.spaces.action)
        fitted = fit_actions(columns, fit.spaces.action, bool(fit.spec.actions_normalized) and not self.stated.is_ours)
        is_settled = self.stated.states_units or fit.spec.actions_normalized is not None or fit.is_resumed
        if not is_settled and any(map(is_scaled, leaves)) and not fit.units_are_proven.get(self.name):
            fit.units_are_proven[self.name] = prove_env_units(leaves, fitted)
        return fitted
