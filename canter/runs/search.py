"""Finds and opens the checkpoint that a user means, Canter's or RL Zoo's."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from canter.common.errors import CanterError, DamagedFileError
from canter.common.zoo_folders import zoo_settings_in
from canter.runs.checkpoint import Checkpoint, ForeignZipError, read_checkpoint
from canter.runs.folder import RECORD, RunFolder, Which, numbered_folders
from canter.runs.pretrained import resolve_run_path
from canter.runs.summary import find_runs
from canter.runs.trust import check_algo_class, check_imports, unpickle_objects, unpickle_policy
from canter.runs.zoo.checkpoint import read_zoo_checkpoint
from canter.runs.zoo.layout import ZooLayout
from canter.runs.zoo.plain_zip import read_plain_zip


def open_checkpoint(
    run_or_zip: Path, which: Which | None = None, gym_packages: Sequence[str] = (), trust: bool = False
) -> Checkpoint:
    """Read a checkpoint zip, or the checkpoint `which` of a run's folder.

    :param gym_packages: Modules to import for the env, besides those that the run names.
    :param trust: Whether code that is stored in the run may be imported and unpickled.
    """
    run_or_zip = resolve_run_path(run_or_zip)
    is_zip = run_or_zip.is_file()
    with suggest_readable_checkpoint(run_or_zip.parent if is_zip else run_or_zip):
        return _open(run_or_zip if is_zip else RunFolder.open(run_or_zip).checkpoint(which), gym_packages, trust)


def open_to_start_from(
    run_or_zip: Path, algo: str | None, env: str | None, gym_packages: Sequence[str], trust: bool
) -> Checkpoint:
    """As `open_checkpoint`. If the new run's algorithm and env are known, a zip of plain SB3 is taken to be theirs."""
    try:
        return open_checkpoint(run_or_zip, None, gym_packages, trust)
    except ForeignZipError:
        if not (algo and env and run_or_zip.is_file()):
            raise
    return read_plain_zip(run_or_zip, algo, env, list(gym_packages), trust)


@contextlib.contextmanager
def suggest_readable_checkpoint(folder: Path) -> Iterator[None]:
    """If the block raises DamagedFileError, add the run's newest readable checkpoint to the message."""
    try:
        yield
    except DamagedFileError as error:
        steps = {}
        for path in sorted(folder.glob("*.zip")) if _is_run(folder) else ():
            with contextlib.suppress(CanterError):
                steps[path] = _open(path, (), trust=False).step
        if not steps:
            raise
        newest = max(steps, key=steps.__getitem__)
        raise DamagedFileError(f"{error} The newest good checkpoint is {newest} (step {steps[newest]:,}).") from None


def _is_run(folder: Path) -> bool:
    """Whether it is a run of Canter or RL Zoo, or a clone of a Hub repository, and not a folder of the user's own."""
    return (folder / RECORD).is_file() or bool(zoo_settings_in(folder)) or (folder / "env_kwargs.yml").is_file()


def _open(path: Path, gym_packages: Sequence[str], trust: bool) -> Checkpoint:
    try:
        checkpoint = read_checkpoint(path)
    except ForeignZipError:
        layout = ZooLayout.find(path.parent, path.stem)
        if layout is None:
            raise
        return read_zoo_checkpoint(path, layout, list(gym_packages), trust)
    check_imports(checkpoint.spec.model_dump(), path.parent, trust, is_run=_is_run(path.parent))
    if trust:
        unpickle_objects(path, checkpoint.spec)
        unpickle_policy(path)
    check_algo_class(checkpoint.spec, path)
    packages = list(dict.fromkeys([*gym_packages, *checkpoint.spec.gym_packages]))
    return replace(checkpoint, spec=checkpoint.spec.model_copy(update={"gym_packages": packages}), is_trusted=trust)


def search_runs(
    log_folder: Path, algo: str | None, env: str | None, number: int, note: Callable[[str], None]
) -> list[RunFolder]:
    """Return the matching runs, newest first. As in RL Zoo, `number` 0 is any, and -1 is the algorithm's folder."""
    if number < 0:
        run = RunFolder.find(log_folder / (algo or ""), env)
        return [run] if run else []
    runs = [summary.run for summary in find_runs(log_folder, note, algo, env)]
    return [
        run for run in runs if not number or numbered_folders(run.path.parent, run.env_name).get(number) == run.path
    ]


def open_first_usable(
    runs: Sequence[RunFolder],
    which: Which | None,
    open_zip: Callable[[Path], Checkpoint],
    note: Callable[[str], None],
) -> Checkpoint:
    """Open the first run that has a readable model, and `note` each run that is skipped."""
    for run in runs[:-1]:
        if which is not None and run.checkpoints():
            # A run that lacks only the checkpoint asked for is still the run that was meant.
            return open_zip(run.checkpoint(which))
        try:
            return open_zip(run.checkpoint(None))
        except CanterError as error:
            note(f"Skipping a run: {error}")
    return open_zip(runs[-1].checkpoint(which))
