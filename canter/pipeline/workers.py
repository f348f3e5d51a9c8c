"""SB3's loops for env workers, in processes here or on a Ray cluster. To SB3 each worker is a pipe."""

import contextlib
import io
import traceback
from collections.abc import Callable
from typing import Any

from stable_baselines3.common.vec_env.base_vec_env import CloudpickleWrapper

from canter.errors import CanterError, NotFiniteError, RunError
from canter.processes import Child, Raised

Loop = Callable[..., None]


def start_worker(rank: int, loop: Loop, make_env: Callable[[], Any], *arguments: Any) -> Child:
    return Child(f"env worker {rank}", _serve, rank, CloudpickleWrapper((loop, make_env, arguments)))


def run_loop(loop: Loop, pipe: Any, env: Any, *arguments: Any) -> None:
    """Until the pipe ends."""
    loop(pipe, io.BytesIO(), CloudpickleWrapper(lambda: env), *arguments)  # it closes its second argument


def as_reply(rank: int, error: Exception) -> Raised:
    """For the exception that is being handled."""
    is_ours = isinstance(error, CanterError | NotFiniteError)
    return Raised(error if is_ours else RunError(f"env worker {rank} raised:\n{traceback.format_exc().rstrip()}"))


def _serve(pipe: Any, rank: int, job: CloudpickleWrapper) -> None:
    loop, make_env, arguments = job.var
    with contextlib.ExitStack() as cleanup:
        try:
            run_loop(loop, pipe, cleanup.enter_context(contextlib.closing(make_env())), *arguments)
        except Exception as error:
            with contextlib.suppress(OSError):
                pipe.send(as_reply(rank, error))
