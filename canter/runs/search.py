"""Finds and opens the checkpoint that a user means, Canter's or RL Zoo's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from canter.errors import CanterError
from canter.runs.checkpoint import Checkpoint, ForeignZipError, read_checkpoint
from canter.runs.folder import RunFolder, Which, env_name, numbered_folders
from canter.runs.summary import find_runs
from canter.runs.zoo_checkpoint import read_zoo_checkpoint
from canter.runs.zoo_layout import ZooLayout


def open_checkpoint(run_or_zip: Path, which: Which | None = None, gym_packages: Sequence[str] = ()) -> Checkpoint:
    """A zip is itself the checkpoint, whatever `which` is."""
    path = run_or_zip if run_or_zip.is_file() else RunFolder.open(run_or_zip).checkpoint(which)
    try:
        checkpoint = read_checkpoint(path)
    except ForeignZipError:
        layout = ZooLayout.find(path.parent, path.stem)
        if layout is None:
            raise
        return read_zoo_checkpoint(path, layout, list(gym_packages))
    packages = [*gym_packages, *(name for name in checkpoint.spec.gym_packages if name not in gym_packages)]
    return replace(checkpoint, spec=checkpoint.spec.model_copy(update={"gym_packages": packages}))


def search_runs(
    log_folder: Path, algo: str | None, env: str | None, number: int, note: Callable[[str], None]
) -> list[RunFolder]:
    """Those that match, newest first. As in RL Zoo, number 0 is any, and -1 is the algorithm's folder itself."""
    if number < 0:
        run = RunFolder.find(log_folder / (algo or ""), env)
        return [run] if run else []
    runs = [
        summary.run
        for summary in (find_runs(log_folder, note) if log_folder.is_dir() else ())
        if algo in (None, summary.algo) and (env is None or env_name(env) == summary.run.env_name)
    ]
    return [
        run for run in runs if not number or numbered_folders(run.path.parent, run.env_name).get(number) == run.path
    ]


def first_usable(
    runs: Sequence[RunFolder], which: Which | None, gym_packages: Sequence[str], note: Callable[[str], None]
) -> Checkpoint:
    """Runs with no model, or a damaged one, are passed over with a note, as long as another is left."""
    for run in runs[:-1]:
        if which is not None and run.checkpoints():
            # A run that lacks only the checkpoint asked for is still the run that was meant.
            return open_checkpoint(run.checkpoint(which), None, gym_packages)
        try:
            return open_checkpoint(run.checkpoint(None), None, gym_packages)
        except CanterError as error:
            note(f"Passing over a run: {error}")
    return open_checkpoint(runs[-1].checkpoint(which), None, gym_packages)
