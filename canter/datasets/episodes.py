"""An episode, as every reader gives it and every writer takes it."""

from typing import Any, NamedTuple

import numpy as np

from canter.config.credentials import hide_secrets
from canter.config.spec import RunSpec

FORMAT_VERSION = 2  # since version 2, the header's arguments keep their types


class Episode(NamedTuple):
    """An episode that is not `terminated` was truncated, by a time limit or by the end of the data."""

    observations: list[np.ndarray]  # for each leaf of the space, with one row more than there are steps
    actions: list[np.ndarray]  # for each leaf, in the env's units
    rewards: np.ndarray
    terminated: bool

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in (*self.observations, *self.actions, self.rewards))


def header_of(spec: RunSpec) -> dict[str, Any]:
    """The header of Canter's datasets, which names their env. Secrets are hidden, even in an unvalidated spec."""
    about = {
        "format_version": FORMAT_VERSION,
        "action_units": "env",
        "env": spec.env_id,
        "env_kwargs": hide_secrets(spec.model_dump()["env_kwargs"], "env_kwargs", {}),
        "env_wrapper": hide_secrets([call.model_dump() for call in spec.env_wrapper], "env_wrapper", {}),
        "encoder": spec.encoder.sha256 if spec.encoder else None,
    }
    return {key: value for key, value in about.items() if value}
