"""Names the mistakes of an env that is written for the old gym API, before a wrapper trips over them."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

from canter.common.errors import CanterError

RETURNS = {"reset": ("observation", "info"), "step": ("observation", "reward", "terminated", "truncated", "info")}


@contextlib.contextmanager
def checking(bare: Any, name: str) -> Iterator[None]:
    """During the block, check each call of the bare env's method `name`, which is "reset" or "step"."""
    method, expected, kind = getattr(bare, name), RETURNS[name], type(bare).__name__

    @functools.wraps(method)
    def checked(*args: Any, **kwargs: Any) -> Any:
        try:
            inspect.signature(method).bind(*args, **kwargs)
        except TypeError:
            parameters = "*, seed=None, options=None" if name == "reset" else "action"
            raise CanterError(f"{kind} must define {name}(self, {parameters}), as in Gymnasium.") from None
        except ValueError:  # a compiled method has no signature
            pass
        result = method(*args, **kwargs)
        is_complete = isinstance(result, tuple | list) and len(result) == len(expected)
        if not (is_complete and (result[-1] is None or hasattr(result[-1], "keys"))):
            raise CanterError(f"{kind}.{name}() must return ({', '.join(expected)}), where info is a dict.")
        return result

    own = vars(bare).get(name)
    vars(bare)[name] = checked
    try:
        yield
    finally:
        del vars(bare)[name]
        if own is not None:
            vars(bare)[name] = own
