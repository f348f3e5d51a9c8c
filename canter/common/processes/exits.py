"""Keeps `sys.exit` in the user's code from passing for success."""

import contextlib
import traceback
from collections.abc import Iterator

from canter.common.errors import RunError
from canter.common.processes.signals import STOP_SIGNALS


@contextlib.contextmanager
def exits_as_errors() -> Iterator[None]:
    """Turn SystemExit into a RunError, unless its status is that of a stop signal, as a handler would give."""
    try:
        yield
    except SystemExit as error:
        if error.code in [128 + number for number in STOP_SIGNALS]:
            raise
        place = traceback.extract_tb(error.__traceback__)[-1]
        call = f"sys.exit({'' if error.code is None else repr(error.code)})"
        raise RunError(f"{call} was called in {place.name} ({place.filename}, line {place.lineno}).") from None
