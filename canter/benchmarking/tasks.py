"""An entry of a suite's `envs`."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import Field

from canter.benchmarking.fields import Arguments, Name, as_items, titled, within
from canter.config.spec import without_module
from canter.config.types import Frozen

T = TypeVar("T")


class Task(Frozen):
    """An env with its arguments."""

    env: str = Field(validation_alias=pydantic.AliasChoices("env", "id"))
    name: Name | None = None
    env_kwargs: Arguments = {}

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_an_id(cls, value: Any) -> Any:
        return value if isinstance(value, Mapping | Task) else {"env": value}

    @property
    def title(self) -> str:
        return self.name or titled(without_module(self.env), within("env_kwargs", self.env_kwargs))

    @property
    def names(self) -> tuple[str, str]:
        """What the rest of a suite may call it. The id stands for every entry of that env."""
        return self.title, self.env

    def value_in(self, by_env: Mapping[str, T]) -> T | None:
        return next((by_env[name] for name in self.names if name in by_env), None)


Tasks = Annotated[list[Task], Field(min_length=1), pydantic.BeforeValidator(as_items)]
