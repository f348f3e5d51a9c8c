"""An episode, as every reader gives it and every writer takes it."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from canter.config.spec import RunSpec

FORMAT_VERSION = 1


class Episode(NamedTuple):
    """One that is not `terminated` was cut short, by a time limit or by the end of the data."""

    observations: list[np.ndarray]  # for each leaf of the space, with one row more than there are steps
    actions: list[np.ndarray]  # for each leaf, in the env's units
    rewards: np.ndarray
    terminated: bool


class Writer(Protocol):
    def add(self, episode: Episode, /) -> None: ...


def header_of(spec: RunSpec) -> dict[str, Any]:
    """What Canter's own datasets say of themselves."""
    about = {
        "format_version": FORMAT_VERSION,
        "action_units": "env",
        "env": spec.env_id,
        "env_kwargs": spec.model_dump()["env_kwargs"],
        "env_wrapper": [call.model_dump() for call in spec.env_wrapper],
        "encoder": spec.encoder and spec.encoder.sha256,
    }
    return {key: value for key, value in about.items() if value}
