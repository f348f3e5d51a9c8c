"""Finds the checkpoint that a user means."""

from collections.abc import Callable
from pathlib import Path

from canter.errors import CanterError
from canter.runs.checkpoint import Checkpoint, read_checkpoint
from canter.runs.folder import RECORD, RunFolder, Which, env_name, numbered_folders
from canter.runs.record import Record


def open_checkpoint(run_or_zip: Path, which: Which | None) -> Checkpoint:
    """A zip is itself the checkpoint, whatever `which` is."""
    return read_checkpoint(run_or_zip if run_or_zip.is_file() else RunFolder.open(run_or_zip).checkpoint(which))


def search_checkpoint(
    log_folder: Path, algo: str | None, env: str | None, number: int, which: Which | None, note: Callable[[str], None]
) -> Checkpoint:
    """The checkpoint of the newest usable run that matches. Number 0 matches all; `note` hears of runs passed over."""
    runs = _matching_runs(log_folder, algo, env, number, note)
    for run in runs:
        try:
            # A run that lacks only the checkpoint asked for is still the run that was meant.
            if which is None or not run.checkpoints():
                return read_checkpoint(run.checkpoint(None))
        except CanterError as error:
            note(f"Passing over a run: {error}")
        else:
            return read_checkpoint(run.checkpoint(which))
    wanted = "".join(f" {word} {value}" for word, value in (("of", algo), ("on", env), ("numbered", number)) if value)
    command = f"canter train --algo {algo or 'td3'} --env {env or 'AidaBullet-v0'}"
    raise CanterError(
        f"there is no trained agent{wanted} in {log_folder}. Name a run or its folder (-f), or train one: {command}"
    )


def _matching_runs(
    log_folder: Path, algo: str | None, env: str | None, number: int, note: Callable[[str], None]
) -> list[RunFolder]:
    """Newest first, by the recorded start: copying a run changes the times of its files."""
    dated = []
    for path in log_folder.glob(f"*/*/{RECORD}"):
        try:
            record = Record.read(path)
        except CanterError as error:
            note(f"Passing over a run: {error}")
            continue
        run = RunFolder(path.parent, env_name(record.env))
        is_numbered = not number or numbered_folders(run.path.parent, run.env_name).get(number) == run.path
        if algo in (None, record.algo) and (env is None or env_name(env) == run.env_name) and is_numbered:
            dated.append((record.started, run))
    return [run for _, run in sorted(dated, key=lambda pair: pair[0], reverse=True)]
