"""Copies an agent from the Hub into a log folder, where RL Zoo would put it. It never deletes or overwrites a file."""

import itertools
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from canter.common.errors import CanterError
from canter.common.files import PARTIAL, writing
from canter.runs.folder import RunFolder, env_name, make_numbered_folder, numbered_folders
from canter.runs.hub.download import fetch
from canter.runs.hub.reference import Origin, Reference
from canter.runs.lock import is_abandoned
from canter.runs.summary import find_runs


class Pulled(NamedTuple):
    path: Path
    commit: str
    set_aside: Path | None  # where the run that was in its place is now


def pull(
    reference: Reference,
    folder: Path,
    algo: str | None = None,
    env: str | None = None,
    exp_id: int = 0,
    force: bool = False,
) -> Pulled:
    """Download an agent to `folder/<algo>/<env>_<n>`.

    :param reference: The repository, and its revision.
    :param folder: The log folder.
    :param algo: If given, the agent must be of this algorithm.
    :param env: If given, the agent must be for this env.
    :param exp_id: The `n`. As in RL Zoo, 0 takes the next number, and -1 puts the files in `folder/<algo>` itself.
    :param force: If that place is taken, rename what is there.
    """
    source = RunFolder.open(fetch(reference))
    assert source.zoo is not None
    if algo not in (None, source.zoo.algo) or (env and env_name(env) != source.env_name):
        raise CanterError(f"{reference} holds {source.zoo.algo} on {source.env_name}. Correct --algo and --env.")
    parent, name = folder / source.zoo.algo, source.env_name
    target = parent if exp_id < 0 else numbered_folders(parent, name).get(exp_id, parent / f"{name}_{exp_id}")
    is_taken = bool(exp_id) and target.exists() and not (target.is_dir() and not any(target.iterdir()))
    if is_taken:
        _check_may_be_set_aside(target, force)
    origin = Origin(repo=reference.repo, commit=source.path.name, pulled=datetime.now(UTC))
    with writing(target.parent):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=target.parent) as scratch:
            copy = shutil.copytree(source.path, Path(scratch, "run"), copy_function=shutil.copyfile)
            origin.write(copy)
            aside = _set_aside(target) if is_taken else None
            if not exp_id:
                target = make_numbered_folder(parent, name)
            copy.rename(target)  # it can take the place of an empty folder, and of no other
    return Pulled(target, origin.commit, aside)


def _check_may_be_set_aside(target: Path, force: bool) -> None:
    if any(summary.run.path != target for summary in find_runs(target, lambda _: None)):
        raise CanterError(f"{target} holds other runs. Leave --exp-id out, or choose another folder with -f.")
    if not force:
        raise CanterError(
            f"{target} exists. Leave --exp-id out to get a new folder, or add --force to rename this one."
        )
    if (run := RunFolder(target, "")).lock.exists() and not is_abandoned(run):
        raise CanterError(f"{target} is being trained by another process. Leave --exp-id out to get a new folder.")


def _set_aside(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.old{number or ''}") for number in itertools.count())
    return path.rename(next(name for name in names if not name.exists()))
