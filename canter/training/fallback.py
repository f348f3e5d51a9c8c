"""What a run does when the engine meets code of the user's that it cannot follow, and leaves the rest to SB3."""

from collections.abc import Callable

import torch

from canter.config.spec import RunSpec
from canter.runs.record import Record


def note_fallback(spec: RunSpec, record: Record, say: Callable[[str], None], step: int, reason: str) -> None:
    """The spec stays as it is, so a resume starts on the engine again."""
    without = ", without overlap" if spec.overlap else ""
    note = f"sb3 on cpu from step {step:,}{without} (the jax engine does not cover {reason})"
    record.engine, record.fallbacks = "sb3", [*record.fallbacks, note]
    torch.set_num_threads(spec.num_threads or 1)  # they were the engine's
    say(f"Engine: {note}.")
