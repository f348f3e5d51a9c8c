"""An entry of a suite's `algos`, and the methods that its `grid` stands for."""

import itertools
import math
from typing import Annotated, Any

import pydantic
from pydantic import Field

from canter.benchmarking.fields import MAX_RUNS, Arguments, Episodes, Name, as_items, overlap, titled, within
from canter.benchmarking.tasks import Task
from canter.config import objects
from canter.config.settings_data import ENV_ARGUMENTS
from canter.config.spec import Engine
from canter.config.types import Fraction, Frozen

OF_ANY_METHOD = ("name", "envs", "grid", *ENV_ARGUMENTS)
OF_A_HEURISTIC = ("policy", "epsilon")
KEYS_IN_A_GRID = ("epsilon", "data_episodes", "engine", "conf_file")  # besides the settings of a run


class Method(Frozen):
    """An algorithm, a named variant of one, or a heuristic."""

    algo: (
        Annotated[str, pydantic.AfterValidator(lambda name: name if set(name) & set(":.") else name.lower())] | None
    ) = None
    name: Name | None = None
    envs: Annotated[list[str], Field(min_length=1), pydantic.BeforeValidator(as_items)] | None = None  # a subset
    conf_file: str | None = None
    hyperparams: Arguments = {}
    env_kwargs: Arguments = {}
    eval_env_kwargs: Arguments = {}
    grid: Arguments = {}  # a list of values for each of some settings
    engine: Engine | None = None
    policy: Name | None = None
    epsilon: Fraction = 0.0
    data_from: Name | None = None  # another method, whose episodes on the same env and seed are the dataset
    data_episodes: Episodes = 1000
    init_from: Name | None = None  # another method, whose agent on the same env and seed this one starts from

    @pydantic.model_validator(mode="after")
    def _is_of_one_kind(self) -> "Method":
        if bool(self.algo) == bool(self.policy):
            raise ValueError("a method has an algo or a policy, and not both")
        for key in sorted({*self.model_fields_set, *self.grid}):
            if key.partition(".")[0] not in OF_ANY_METHOD and (key in OF_A_HEURISTIC) != bool(self.policy):
                raise ValueError(f"{key} is only for a method with {'an algo' if self.policy else 'a policy'}")
        if "data_episodes" in self.model_fields_set and not self.data_from:
            raise ValueError("data_episodes needs data_from")
        return self

    @pydantic.model_validator(mode="after")
    def _has_a_sound_grid(self) -> "Method":
        fixed = [*(key for part in self.settings for key in part), *self.model_fields_set.intersection(KEYS_IN_A_GRID)]
        for key, values in self.grid.items():
            if not (isinstance(values, list | tuple) and values):
                raise ValueError(f"grid: {key} should be a list of the values to try, such as [1, 4]")
            if key in ("seed", "algo", "env"):
                raise ValueError(f"grid: list the values of {key} under the suite's {key}s")
            if any(f"{other}.".startswith(f"{key}.") for other in fixed):
                raise ValueError(f"{key} is set both in the grid and beside it")
            if other := next((other for other in self.grid if other != key and overlap(key, other)), None):
                raise ValueError(f"grid: {key} and {other} would overwrite each other")
        if self.size > MAX_RUNS:
            raise ValueError(f"grid: it has {self.size:,} combinations, and a command takes at most {MAX_RUNS:,} runs")
        return self

    @property
    def size(self) -> int:
        """The number of methods that it stands for."""
        return math.prod(map(len, self.grid.values()))

    def __getstate__(self) -> dict[Any, Any]:
        """A pickled method takes along a heuristic that its worker could not import. Specs hold the settings."""
        state = super().__getstate__() | {"objects": objects.pack(self.policy)}
        return state | {"__dict__": vars(self) | {name: {} for name in ("hyperparams", "grid", *ENV_ARGUMENTS)}}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        objects.receive(state.pop("objects"))
        super().__setstate__(state)

    @property
    def title(self) -> str:
        kind = self.algo or str(self.policy)
        kind = objects.label_of(kind) if objects.is_local(kind) else kind
        return self.name or (f"{kind} ({self.epsilon:.0%} random)" if self.epsilon else kind)

    @property
    def needs(self) -> list[str]:
        return [name for name in (self.data_from, self.init_from) if name]

    @property
    def settings(self) -> list[dict[str, Any]]:
        """The method's own settings, apart from its grid."""
        return [self.hyperparams, *(within(name, getattr(self, name)) for name in ENV_ARGUMENTS)]

    @property
    def combination(self) -> dict[str, Any]:
        """For one of `combinations()`, its value of each key of the grid."""
        return type(self.grid)({key: value for key, (value,) in self.grid.items()})

    def runs_on(self, task: Task) -> bool:
        return not self.envs or any(name in self.envs for name in task.names)

    def combinations(self) -> list["Method"]:
        """One method for each combination of the grid, named by it. Without a grid, that is the method itself."""
        methods, given = [], {name: getattr(self, name) for name in self.model_fields_set}
        for values in itertools.product(*self.grid.values()) if self.grid else ():
            chosen = dict(zip(self.grid, values, strict=True))
            own = {key: value for key, value in chosen.items() if key in KEYS_IN_A_GRID}
            method = Method.model_validate(given | own | {"grid": {}, "name": titled(self.title, chosen)})
            grid = type(self.grid)({key: [value] for key, value in chosen.items()})
            methods.append(method.model_copy(update={"grid": grid}))
        return methods or [self]
