"""Processes that own envs, and send their errors home."""

import contextlib
import traceback
from collections.abc import Callable
from typing import Any

from stable_baselines3.common.vec_env.base_vec_env import CloudpickleWrapper

from canter.common.errors import CanterError, NotFiniteError, RunError
from canter.common.processes import Child, Raised
from canter.vec_env.env_groups import Group


def start_worker(rank: int, loop: Callable[[Any, Any], None], make_envs: Callable[[], Any]) -> Child:
    return start_process(f"env worker {rank}", loop, make_envs)


def start_process(name: str, loop: Callable[[Any, Any], None], make_envs: Callable[[], Any]) -> Child:
    """It runs `loop(pipe, envs)`, until the pipe ends."""
    return Child(name, _serve, name, CloudpickleWrapper((loop, make_envs)))


def serve_group(pipe: Any, group: Group) -> None:
    while True:
        group.work_until(pipe.poll)
        call = pipe.recv()
        try:
            pipe.send(group.answer(call))
        except AttributeError as error:
            if call[0] != "get_attr":
                raise
            pipe.send(Raised(error))  # callers try for attributes, and go on without


def as_reply(name: str, error: Exception) -> Raised:
    """For the exception that is being handled."""
    is_ours = isinstance(error, CanterError | NotFiniteError)
    return Raised(error if is_ours else RunError(f"{name} raised:\n{traceback.format_exc().rstrip()}"))


def _serve(pipe: Any, name: str, job: CloudpickleWrapper) -> None:
    loop, make_envs = job.var
    with contextlib.ExitStack() as cleanup:
        try:
            loop(pipe, cleanup.enter_context(contextlib.closing(make_envs())))
        except Exception as error:  # at the pipe's end too, where there is no one to tell
            with contextlib.suppress(OSError):
                pipe.send(as_reply(name, error))
