"""Keeps a worker process from running a script again that has no `if __name__ == "__main__":` guard.

Python's workers import the script that started them. Canter's need not, since a spec brings the script's objects and
env ids along. A script that has the guard is still imported, for whatever else its top level sets up.
"""

import ast
import contextlib
import functools
import linecache
import multiprocessing.spawn
import sys
import threading
import traceback
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from canter.common.patching import replaced

_script = SimpleNamespace(has_unguarded_work=False)
_starting = threading.Lock()


def note_where_work_starts() -> None:
    """Call this before long work, which no worker may repeat as it imports the script."""
    if getattr(multiprocessing.current_process(), "_inheriting", False):
        sys.exit('error: a worker process would repeat a call of Canter. Move it under `if __name__ == "__main__":`.')
    _script.has_unguarded_work |= not _is_under_the_guard()


@contextlib.contextmanager
def starting_a_worker() -> Iterator[None]:
    with _starting, contextlib.ExitStack() as cleanup:
        if _script.has_unguarded_work or not _is_under_the_guard():
            without = functools.partial(_without_the_script, multiprocessing.spawn.get_preparation_data)
            cleanup.enter_context(replaced(multiprocessing.spawn, "get_preparation_data", without))
        yield


def _without_the_script(get_preparation_data: Any, name: str) -> dict[str, Any]:
    return {key: value for key, value in get_preparation_data(name).items() if not key.startswith("init_main")}


def _is_under_the_guard() -> bool:
    """Whether the line that the script's top level has reached lies in an `if` about `__name__`."""
    script = vars(sys.modules["__main__"])
    if script.get("__name__") == "__mp_main__":  # a worker, which has imported it safely
        return True
    stack = traceback.walk_stack(sys._current_frames().get(threading.main_thread().ident or 0))
    top_level = [(frame.f_code.co_filename, line) for frame, line in stack if frame.f_globals is script]
    return bool(top_level) and any(top_level[-1][1] in lines for lines in _guarded_lines(top_level[-1][0]))


@functools.cache
def _guarded_lines(file: str) -> list[range]:
    try:
        branches = [node for node in ast.walk(ast.parse("".join(linecache.getlines(file)))) if isinstance(node, ast.If)]
    except (SyntaxError, ValueError):
        return []
    guards = [branch.body for branch in branches if "__name__" in ast.unparse(branch.test)]
    return [range(body[0].lineno, (body[-1].end_lineno or 0) + 1) for body in guards]
