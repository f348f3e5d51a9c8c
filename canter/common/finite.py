"""Catches NaN and infinity where they enter, before statistics, buffers or scores can take them in."""

import math
from typing import Any

import numpy as np

from canter.common.errors import NotFiniteActionError, NotFiniteError


def check_finite(field: str, value: Any, per_env: bool = False) -> None:
    """Raise NotFiniteError if `value` holds NaN or infinity. With `per_env`, its first axis is that of the envs."""
    if isinstance(value, dict | tuple):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            check_finite(f"{field} '{key}'", part, per_env)
        return
    array = np.asarray(value)
    # A sum of squares is the quickest test, but may overflow where every value is finite.
    if array.dtype.kind != "f" or math.isfinite(np.vdot(array, array)) or np.isfinite(array).all():
        return
    index = np.argwhere(~np.isfinite(array))[0].tolist()
    found = "NaN" if np.isnan(array[tuple(index)]) else "infinity"
    env = f" of env {index.pop(0)}" if per_env else ""
    error = NotFiniteActionError if field.startswith("action") else NotFiniteError
    raise error(f"the {field}{env} " + (f"holds {found} at index {index}" if index else f"is {found}"))
