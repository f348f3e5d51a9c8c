"""Makes the files of a Hub repository from a checkpoint, in RL Zoo's layout. It uploads nothing."""

import json
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from canter.agent.agent import spaces_of
from canter.agent.evaluation import Evaluation
from canter.algos.registry import find_algo
from canter.common.errors import CanterError
from canter.common.reading import Archive
from canter.common.text import strings_in
from canter.config.names import UNPICKLED
from canter.config.objects import has_object, is_local, local_names_in
from canter.config.own_algos import is_own_algo
from canter.config.spec import RunSpec
from canter.hub import zoo_files
from canter.hub.card import VIDEO, Card
from canter.hub.curves import curves_zip
from canter.hub.leaks import Leaks
from canter.hub.model_zip import ModelZip
from canter.hub.playing import Playing, record, sample_actions, score
from canter.hub.redaction import Redactor
from canter.runs.checkpoint import HEADER, Checkpoint
from canter.runs.folder import RunFolder, env_name
from canter.runs.hub.download import ARGS, CONFIG, ENV_KWARGS, METRICS, STATISTICS, AgentName
from canter.runs.search import open_checkpoint
from canter.runs.zoo.layout import ZooLayout

CARD, RESULTS = "README.md", "results.json"
Note = Callable[[str], None]


@dataclass(frozen=True)
class Package:
    agent: AgentName
    files: dict[str, bytes]
    removed: dict[str, str]  # for each setting that was left out, the kind of leak that it held
    score: Evaluation | None
    zoo_obstacle: str | None


def agent_name(spec: RunSpec) -> AgentName:
    return AgentName(*(re.sub(r"[^\w.+-]", "-", name) for name in (spec.algo_name, env_name(spec.env_id))))


def leaks_of(checkpoint: Checkpoint) -> Leaks:
    return Leaks(checkpoint.path.parent, checkpoint.spec.secrets.values())


def make_package(checkpoint: Checkpoint, repo: str, playing: Playing, trust: bool, note: Note) -> Package:
    """Clean, check, score and describe an agent.

    :param checkpoint: The agent.
    :param repo: The `ORG/NAME` for the card's commands.
    :param playing: How to score and record it.
    :param trust: Whether the checkpoint was opened with trust, as its copy then is.
    :param note: Gets a line for each thing that the package has to do without.
    """
    redactor, agent = Redactor(leaks_of(checkpoint)), agent_name(checkpoint.spec)
    spec, spaces = redactor.spec(checkpoint.spec), spaces_of(checkpoint)
    spec = spec.model_copy(update={"secrets": checkpoint.spec.secrets | redactor.withheld})
    run, zoo = _run_of(checkpoint), _zoo_layout_of(checkpoint)
    obstacle, config = zoo_files.zoo_obstacle(spec, spaces), zoo_files.config_of(spec, zoo, redactor)
    args = zoo_files.args_of(spec, zoo, agent.env if is_local(spec.env) else spec.env, obstacle)
    model = ModelZip(checkpoint.path, spec, redactor)
    files = {agent.zip: model.content}
    for name, settings in {ARGS: args, CONFIG: config, ENV_KWARGS: spec.env_kwargs}.items():
        files[name] = zoo_files.dump_yaml(settings).encode()
    if spec.normalize:
        files[STATISTICS] = zoo_files.normalizer_pickle(spec, spaces, checkpoint.statistics)
    _check_copy(checkpoint, files, agent, spec, trust)
    files[METRICS] = curves_zip(run, spec.env_id, redactor.leaks)

    scored = replace(checkpoint, spec=checkpoint.spec.for_evaluation())
    if not _can_make_env(scored.spec):
        note("The agent's env was a Python object, and cannot be made again. The card has no score and no video.")
        playing = replace(playing, episodes=0, video_steps=0)
    result = score(scored, playing) if playing.episodes else None
    is_deterministic = not result or playing.options.is_deterministic(scored.spec)
    if result:
        files[RESULTS] = _results(result, is_deterministic).encode()
    if playing.video_steps and (video := _video(scored, playing, note)):
        files[VIDEO] = video
    names = [*model.pickled_names, *strings_in([config.get(name) for name in zoo_files.WRAPPERS], with_keys=True)]
    card = Card(
        repo=repo,
        agent=agent,
        class_name=find_algo(spec.algo).model_class.__name__,
        spec=spec,
        step=checkpoint.step,
        config=config,
        score=result,
        seed=playing.seed,
        is_deterministic=is_deterministic,
        has_video=VIDEO in files,
        obstacle=obstacle,
        names_canter=any(name.startswith("canter.") for name in names),
        needs_trust=is_local(spec.algo) or (trust and _has_code_in_pickles(spec)),
    )
    files[CARD] = card.text().encode()
    for name, content in files.items():
        if leak := redactor.leaks.in_bytes(content):
            raise CanterError(f"cannot push this agent: there would be {leak} in {name}. Nothing was uploaded.")
    return Package(agent, dict(sorted(files.items())), redactor.removed, result, obstacle)


def _run_of(checkpoint: Checkpoint) -> RunFolder | None:
    """Return the run whose curves are this checkpoint's."""
    run = RunFolder.find(checkpoint.path.parent)
    is_its_own = run and (checkpoint.path in run.checkpoints().values() or checkpoint.path == run.resume_checkpoint)
    return run if is_its_own else None


def _zoo_layout_of(checkpoint: Checkpoint) -> ZooLayout | None:
    with Archive(checkpoint.path) as archive:
        return None if HEADER in archive.namelist() else ZooLayout.find(checkpoint.path.parent, checkpoint.path.stem)


def _has_code_in_pickles(spec: RunSpec) -> bool:
    names = strings_in([spec.policy, spec.hyperparams])
    return is_own_algo(spec.algo) or any(is_local(name) or name in UNPICKLED for name in names)


def _can_make_env(spec: RunSpec) -> bool:
    return all(map(has_object, local_names_in(spec.model_dump(include={"env", "env_kwargs", "env_wrapper"}))))


def _check_copy(original: Checkpoint, files: dict[str, bytes], agent: AgentName, spec: RunSpec, trust: bool) -> None:
    """Open the files as someone who pulls them would, and refuse them if they are another agent."""
    expected = sample_actions(original)
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            Path(scratch, name).write_bytes(content)
        try:
            copied = open_checkpoint(Path(scratch, agent.zip), trust=trust)
            copied = replace(copied, spec=copied.spec.model_copy(update={"secrets": spec.secrets}))
            pairs = zip(expected, sample_actions(replace(copied, spaces=original.spaces)), strict=True)
            is_same = all(np.array_equal(first, second, equal_nan=True) for first, second in pairs)
            reason = None if is_same else "it acts differently."
        except CanterError as error:
            reason = str(error)
    if reason:
        raise CanterError(f"cannot push this agent. Once its secrets and local paths are taken out: {reason}")


def _results(result: Evaluation, is_deterministic: bool) -> str:
    figures = {"mean_reward": result.mean_return, "std_reward": float(np.std(result.returns))}
    how = {"is_deterministic": is_deterministic, "n_eval_episodes": len(result.episodes)}
    return json.dumps(figures | how | {"eval_datetime": datetime.now(UTC).isoformat(timespec="seconds")}) + "\n"


def _video(checkpoint: Checkpoint, playing: Playing, note: Note) -> bytes | None:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            record(checkpoint, playing, path := Path(scratch, VIDEO))
        except CanterError as error:
            note(f"The card has no video: {error}")
            return None
        return path.read_bytes()
