"""A clock that stops while JAX compiles. A worker compiles once, which would count against whichever run is first."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any


class ClockWithoutCompiling:
    def __init__(self) -> None:
        self._spans: list[tuple[float, float]] = []

    def __call__(self) -> float:
        return time.monotonic() - sum(end - start for start, end in self._spans)

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        import jax.monitoring

        jax.monitoring.register_event_time_span_listener(self._note)
        try:
            yield
        finally:
            jax.monitoring.unregister_event_time_span_listener(self._note)

    def _note(self, event: str, start_time: float, end_time: float, **_: Any) -> None:
        """Record tracing, lowering, compiling and cache reads. JAX reports a span after those that are nested in it."""
        if event.startswith("/jax/core/compile/"):
            before = [(start, min(end, start_time)) for start, end in self._spans if start < start_time]
            self._spans = [*before, (start_time, end_time)]
