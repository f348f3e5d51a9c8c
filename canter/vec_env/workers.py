"""Starts worker processes that own envs and send their errors to the parent."""

import contextlib
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from stable_baselines3.common.vec_env.base_vec_env import CloudpickleWrapper

from canter.common.errors import CanterError, NotFiniteError, RunError
from canter.common.processes.children import Raised, WorkerProcess
from canter.vec_env.env_groups import EnvGroup


def start_worker(rank: int, loop: Callable[[Any, Any], None], make_envs: Callable[[], Any]) -> WorkerProcess:
    return start_process(f"env worker {rank}", loop, make_envs)


def start_process(name: str, loop: Callable[[Any, Any], None], make_envs: Callable[[], Any]) -> WorkerProcess:
    """Start a process that runs `loop(pipe, make_envs())` until the pipe closes. `name` is for error messages."""
    return WorkerProcess(name, _serve, name, CloudpickleWrapper((loop, make_envs)))


def serve_group(pipe: Connection, group: EnvGroup) -> None:
    while True:
        group.work_until(pipe.poll)
        call = pipe.recv()
        try:
            pipe.send(group.answer(call))
        except AttributeError as error:
            if call[0] != "get_attr":
                raise
            pipe.send(Raised(error))  # callers probe for attributes, so the worker must live on


def as_reply(name: str, error: Exception) -> Raised:
    """Wrap the exception that is being handled for the parent. Any but Canter's own is sent as its traceback."""
    is_ours = isinstance(error, CanterError | NotFiniteError)
    return Raised(error if is_ours else RunError(f"{name} raised:\n{traceback.format_exc().rstrip()}"))


def _serve(pipe: Connection, name: str, job: CloudpickleWrapper) -> None:
    loop, make_envs = job.var
    with contextlib.ExitStack() as cleanup:
        try:
            loop(pipe, cleanup.enter_context(contextlib.closing(make_envs())))
        except Exception as error:  # a closed pipe also ends up here, and the send then fails
            with contextlib.suppress(OSError):
                pipe.send(as_reply(name, error))
