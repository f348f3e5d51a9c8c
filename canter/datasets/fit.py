"""The env that data is read for, and what is checked and said about the data's own origin."""

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np
import pydantic

from canter.config.spec import RunSpec
from canter.datasets.columns import Columns, MisfitError, fit_actions, fit_observations
from canter.datasets.episodes import FORMAT_VERSION, header_of
from canter.errors import CanterError, first_problem
from canter.nesting import leaves_of
from canter.pipeline.vector import RawSpaces
from canter.runs.files import check_version

ORIGIN = ("env", "env_kwargs", "env_wrapper", "encoder")


class _Header(pydantic.BaseModel):
    action_units: Literal["env"]
    action_layout: Literal["nested", "flat"] = "nested"


@dataclass
class Fit:
    spec: RunSpec
    spaces: RawSpaces
    time_limit: int | None
    note: Callable[[str], None]
    unfinished: int = 0  # episodes whose end is not in the data
    # For each leaf, the largest action of the files that state no units.
    largest_unstated: dict[int, float] = field(default_factory=dict)
    _said: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, spec: RunSpec, env: gym.Env[Any, Any], note: Callable[[str], None]) -> "Fit":
        time_limit = env.spec.max_episode_steps if env.spec else None
        return cls(spec, RawSpaces(env.observation_space, env.action_space), time_limit, note)

    @contextlib.contextmanager
    def reading(self, header: Any, path: Path, env_id: str | None = None) -> Iterator["Source"]:
        """`header` is that of Canter's own data, and None for other data, which may know its `env_id`."""
        if header is None:
            yield Source(self, False, "", env_id == self.spec.env_id)
            return
        try:
            check_version(path, header["format_version"], FORMAT_VERSION)
            layout = _Header.model_validate(header).action_layout
        except (pydantic.ValidationError, KeyError, TypeError) as error:
            problem = first_problem(error) if isinstance(error, pydantic.ValidationError) else "it has no version"
            raise CanterError(f"Canter's header is damaged: {problem}") from None
        here = header_of(self.spec)
        differences = [
            f"{key} {json.dumps(header.get(key))} (here {json.dumps(here.get(key))})"
            for key in ORIGIN
            if header.get(key) != here.get(key)
        ]
        origin = f"was recorded with {'; '.join(differences)}" if differences else ""
        try:
            yield Source(self, True, layout, header.get("env") == self.spec.env_id)
        except MisfitError as error:
            raise MisfitError(f"{error}. It {origin}" if origin else str(error)) from None
        if origin and origin not in self._said:
            self._said.add(origin)
            self.note(f"{path} {origin}.")

    def note_doubts(self) -> None:
        """Once all is read."""
        if self.unfinished:
            self.note(f"Episodes whose end is not in the data, and which count as truncated: {self.unfinished:,}.")
        leaves = leaves_of(self.spaces.action)
        for index, largest in self.largest_unstated.items():
            if largest <= 1 and not (leaves[index].is_whole or np.all(np.abs(leaves[index].bounds) == 1)):
                self.note(
                    "The actions all lie in [-1, 1]. If they are not in the env's units, add --actions-normalized."
                )
                break


class Source(NamedTuple):
    """Checks the columns of one line or dataset."""

    fit: Fit
    states_units: bool
    action_layout: str
    is_from_this_env: bool

    def observations(self, name: str, columns: Columns) -> Columns:
        return fit_observations(name, columns, self.fit.spaces.observation, self.is_from_this_env)

    def actions(self, columns: Columns) -> Columns:
        fit = self.fit
        for index, column in enumerate(() if self.states_units or fit.spec.actions_normalized else columns):
            fit.largest_unstated[index] = max(fit.largest_unstated.get(index, 0), float(np.abs(column).max()))
        return fit_actions(columns, fit.spaces.action, fit.spec.actions_normalized and not self.states_units)
