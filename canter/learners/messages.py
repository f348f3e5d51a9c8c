"""What learner 0 and another learner tell each other, apart from their sums."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from canter.common.files import atomic_write
from canter.common.reading import reading
from canter.config.spec import RunSpec
from canter.runs.logs import LoggedSoFar
from canter.runs.record import Recording

BYTES_PER_MESSAGE = 2**24  # so that a replay buffer is never in memory twice
# Requests to a learner. It answers them whenever it steps or waits.
NEW_LOG_LINES, REPLAY_BUFFER = "new log lines", "replay buffer"


class Start(NamedTuple):
    """The first message to a learner. A resume checkpoint follows, and then its replay buffer if it has one.

    The learner answers once it is ready, and is then sent the address of the meeting point.
    """

    spec: RunSpec
    seed: int
    buffer_name: str | None
    logs: dict[int, LoggedSoFar]  # for the number of each of its envs in the run
    callbacks: bytes
    recording: Recording | None
    shares_the_machine: bool


class Failed(NamedTuple):
    """A learner sends this unasked, and then goes on answering requests."""

    error: Exception


def send_file(path: Path, send: Callable[[bytes], None]) -> None:
    with reading(path):
        file = path.open("rb")
    with file:
        while part := file.read(BYTES_PER_MESSAGE):
            send(part)
    send(b"")


def receive_file(path: Path, receive: Callable[[], Any]) -> None:
    parts = iter(receive, b"")
    try:
        with atomic_write(path) as file:
            for part in parts:
                file.write(part)
    finally:
        for _ in parts:  # after a full disk, the next message must still be the answer to the next request
            pass
