"""The types of a suite's fields, and how a setting's value appears in a name."""

from collections.abc import Mapping
from typing import Annotated, Any

import pydantic
from pydantic import Field

from canter.config.credentials import hide_secrets
from canter.config.settings_data import Exact, setting_to_data
from canter.config.types import Count
from canter.training.pools.names import as_text

MAX_EPISODES, MAX_RUNS = 10**6, 10_000
Episodes = Annotated[Count, Field(le=MAX_EPISODES)]
Name = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
# As the user wrote them. Each run's `Request` converts and checks them. Those from Python stay marked as `Exact`.
Arguments = Annotated[
    dict[str, Any], pydantic.WrapValidator(lambda value, check: value if isinstance(value, Exact) else check(value))
]


def as_items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def within(setting: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Give each argument its dotted name, such as `env_kwargs.g`, so that it leaves the setting's other parts."""
    dotted = {f"{setting}.{name}": value for name, value in arguments.items()}
    return Exact(dotted) if isinstance(arguments, Exact) else dotted


def overlap(first: str, second: str) -> bool:
    """Whether two dotted names are the same setting, or one is a part of the other."""
    return f"{first}.".startswith(f"{second}.") or f"{second}.".startswith(f"{first}.")


def shown_value(setting: str, value: Any) -> str:
    """A setting's value as text, without any secret."""
    if isinstance(value, type):
        return value.__name__
    data = hide_secrets(setting_to_data(setting, value), setting, {})
    is_count = isinstance(data, float) and data.is_integer() and 1000 <= data < 1e15  # such as 1e5
    return as_text(int(data) if is_count else data)


def titled(name: str, settings: Mapping[str, Any]) -> str:
    """A name such as `ppo (n_epochs=4, g=9.8)`."""
    shown = (f"{key.removeprefix('env_kwargs.')}={shown_value(key, value)}" for key, value in settings.items())
    return f"{name} ({', '.join(shown)})" if settings else name
