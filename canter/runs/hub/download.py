"""Downloads an agent into the cache, as an ordinary run folder. Nothing in it is unpickled or imported.

The cache is `$HF_HOME/assets/canter/ORG/NAME/`. It has a folder for each commit, which appears whole or not at all, and
`refs/`, which remembers the commit of each revision for when the Hub cannot be reached.
"""

import functools
import re
import sys
import tempfile
import urllib.parse
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import constants

from canter.common.errors import CanterError, RunError
from canter.common.files import PARTIAL, write_text, writing
from canter.common.reading import Archive, reading
from canter.config.yaml_file import read_yaml
from canter.runs.hub.client import UnreachableError, client, files_in, hub_errors, repository_info
from canter.runs.hub.reference import Origin, Reference
from canter.runs.zoo.layout import env_name, read_mapping

ARGS, CONFIG, ENV_KWARGS = "args.yml", "config.yml", "env_kwargs.yml"
STATISTICS, METRICS = "vec_normalize.pkl", "train_eval_metrics.zip"
METRIC_FILE = re.compile(r"evaluations\.npz|\w[\w.-]{0,100}\.csv", re.ASCII)
COMMIT = re.compile("[0-9a-f]{40}")
FOLDER_NAME = re.compile(r"\w[\w.+-]*")
CHECKPOINT_HEADER = "canter/checkpoint.json"  # `runs.checkpoint` would import torch

Download = Callable[[str], Path]


class AgentName(NamedTuple):
    algo: str
    env: str  # as it appears in file names

    @property
    def zip(self) -> str:
        return f"{self.algo}-{self.env}.zip"


def fetch(reference: Reference) -> Path:
    """Return the run folder of a repository's revision, from the cache if that is current or the Hub is unreachable."""
    cache = Path(constants.HF_ASSETS_CACHE, "canter", reference.repo).absolute()
    revision = reference.revision or constants.DEFAULT_REVISION
    if COMMIT.fullmatch(revision) and (cache / revision).is_dir():
        return cache / revision
    ref = cache / "refs" / urllib.parse.quote(revision, safe="")
    known = ref.read_text(errors="replace") if ref.is_file() else ""
    try:
        info = repository_info(reference)
    except UnreachableError:
        if not (COMMIT.fullmatch(known) and (cache / known).is_dir()):
            raise
        if not constants.HF_HUB_OFFLINE:
            _note_once(f"The Hub cannot be reached, so this is the cached copy of {reference}, at {known[:8]}.")
        return cache / known
    if not COMMIT.fullmatch(commit := str(info.sha)):
        raise RunError(f"the Hub at {constants.ENDPOINT} named no commit for {reference.repo}.")
    with writing(cache):
        ref.parent.mkdir(parents=True, exist_ok=True)
        if not (cache / commit).is_dir():
            _download_run(Reference(reference.repo, commit), files_in(info), cache / commit)
    if known != commit:
        write_text(ref, commit)
    return cache / commit


def download_file(reference: Reference, folder: Path, name: str) -> Path:
    with hub_errors(reference):
        return Path(client().hf_hub_download(reference.repo, name, revision=reference.revision, local_dir=folder))


def agent_in(repo: str, files: Collection[str], download: Download) -> AgentName:
    """Find the agent among a repository's files."""
    if missing := [name for name in (ARGS, CONFIG) if name not in files]:
        raise CanterError(
            f"{repo} has no {missing[0]}, so its env and wrappers are unknown. It was not pushed by Canter or RL Zoo."
        )
    args = read_mapping(download(ARGS))
    algo, env = str(args.get("algo", "")), env_name(str(args.get("env", "")))
    # Published agents were renamed when their env got a new version, and args.yml was not always.
    envs = [match[1] for name in files if (match := re.fullmatch(rf"{re.escape(algo)}-([^/]+)\.zip", name))]
    agent = AgentName(algo, envs[0] if len(envs) == 1 else env)
    if not all(map(FOLDER_NAME.fullmatch, (*agent, env))):
        raise CanterError(f"the {ARGS} of {repo} names no valid algo and env.")
    if agent.zip not in files:
        raise CanterError(f"{repo} has no {agent.zip}, which is the model that its {ARGS} names.")
    return agent


def _download_run(reference: Reference, files: Collection[str], target: Path) -> None:
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=target.parent) as scratch:
        flat, run = Path(scratch, "flat"), Path(scratch, "run")
        try:
            _assemble(reference.repo, files, functools.cache(functools.partial(download_file, reference, flat)), run)
        except CanterError as error:
            raise CanterError(str(error).replace(str(flat), str(Reference(reference.repo)))) from None
        Origin(repo=reference.repo, commit=target.name).write(run)
        try:
            run.rename(target)
        except OSError:
            if not target.is_dir():  # or else another process was quicker
                raise


def _assemble(repo: str, files: Collection[str], download: Download, run: Path) -> None:
    """Lay the repository's files out as RL Zoo's `load_from_hub` does."""
    agent = agent_in(repo, files, download)
    settings = run / agent.env
    places = {agent.zip: run / f"{agent.env}.zip", ARGS: settings / ARGS, CONFIG: settings / CONFIG}
    is_normalized = read_mapping(download(CONFIG)).get("normalize")
    with reading(model := download(agent.zip)), Archive(model) as archive:
        holds_statistics = CHECKPOINT_HEADER in archive.namelist()
    if is_normalized and STATISTICS in files:
        places[STATISTICS] = settings / "vecnormalize.pkl"
    elif is_normalized and not holds_statistics:
        raise CanterError(f"the agent in {repo} was trained with normalize, and its {STATISTICS} is missing.")
    if ENV_KWARGS in files:
        read_yaml(download(ENV_KWARGS))
        places[ENV_KWARGS] = settings / ENV_KWARGS
    settings.mkdir(parents=True)
    if METRICS in files:
        _unpack_metrics(download(METRICS), run)
    for name, place in places.items():
        download(name).rename(place)


def _unpack_metrics(path: Path, run: Path) -> None:
    """Take only the curves, so that no member can lie outside the run, replace its model or add code to it."""
    with reading(path), Archive(path) as archive:
        for name in filter(METRIC_FILE.fullmatch, archive.namelist()):
            content = archive.member(name)
            with writing(run / name):
                (run / name).write_bytes(content)


@functools.cache  # a command may resolve one name several times
def _note_once(message: str) -> None:
    print(message, file=sys.stderr)
