"""Lets a resumed run go on recording to the dataset of its `--record`.

run.json names the dataset, but a stranger's run.json could name any folder. So the dataset must hold the run's mark.
"""

import hashlib
import os
from pathlib import Path

from canter.common.files import MINARI, writing
from canter.datasets import minari_store
from canter.runs.record import Record, Recording
from canter.training.outputs import Outputs


def mark_dataset(record: Record) -> None:
    """Leave an empty file in the dataset, which says that this run records there."""
    if recording := record.reporting.recording:
        with writing(mark := _mark(record, recording)):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def recording_of_resume(record: Record, outputs: Outputs, trust: bool) -> Recording | None:
    """The dataset that the user names now, or else the run's earlier one if that has its mark."""
    earlier = record.reporting.recording
    if outputs.recording or not earlier:
        return outputs.recording
    return earlier if trust or os.path.isfile(_mark(record, earlier)) else None  # noqa: PTH113 (it never raises)


def _mark(record: Record, recording: Recording) -> Path:
    name = recording.output
    folder = minari_store.folder_of(name) if name.startswith(MINARI) else Path(name)
    identity = f"{record.started.isoformat()} {record.seed}"
    return folder / f".run-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
