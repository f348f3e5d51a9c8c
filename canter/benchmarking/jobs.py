"""The jobs in which workers train and play runs, heuristics and baselines.

Each job imports the agent's code itself, so that reading stored scores does not wait for torch.
"""

import contextlib
import dataclasses
import itertools
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from canter.benchmarking.methods import Method
from canter.benchmarking.scoring import LONGEST_BASELINE_EPISODE, Score, models_of
from canter.benchmarking.suite import Model
from canter.common.errors import DamagedFileError, RunError
from canter.config.python_config import add_cwd_to_path
from canter.config.spec import RunSpec
from canter.runs.folder import RunFolder
from canter.runs.record import Record
from canter.training.pools.jobs import given_again, prepare_imports, train_or_resume
from canter.training.pools.pool import JobChannel

if TYPE_CHECKING:
    from canter.agent.rollout import Player
    from canter.runs.checkpoint import Checkpoint

DATA_SEED_OFFSET = 10**6  # keeps recorded episodes apart from those that the run trained on


def score_run(folder: Path, _: JobChannel, model: Model, episodes: int, gym_packages: list[str], trust: bool) -> Score:
    """Score a model of a run that was found."""
    from canter.runs.search import open_checkpoint

    add_cwd_to_path()
    try:
        return _score_checkpoint(open_checkpoint(folder, model, gym_packages, trust), episodes)
    except DamagedFileError as error:  # unlike a missing flag or package, this is a fault of the run
        raise RunError(str(error)) from None


def _score_checkpoint(checkpoint: "Checkpoint", episodes: int) -> Score:
    from canter.agent.agent import agent_from_checkpoint
    from canter.agent.evaluation import is_scored_deterministically

    spec = checkpoint.spec.for_evaluation()
    agent = agent_from_checkpoint(dataclasses.replace(checkpoint, spec=spec))
    score = score_player(agent, spec, episodes, spec.seeds.test, checkpoint.longest_episode)
    return score.model_copy(update={"deterministic": is_scored_deterministically(spec)})


def _checkpoint_of(folder: Path, model: Model | None, spec: RunSpec, trust: bool, is_new: bool) -> "Checkpoint":
    """Open the run of a cell. If this command began it, an algorithm's own `load` may unpickle it."""
    from canter.runs.search import open_checkpoint

    checkpoint = open_checkpoint(folder, model, spec.gym_packages, trust)
    stored = checkpoint.spec.model_copy(update=given_again(spec, checkpoint.spec.secrets))
    return dataclasses.replace(checkpoint, spec=stored, is_trusted=trust or is_new)


def score_heuristic(
    _: Path, channel: JobChannel, *, spec: RunSpec, python_config: str | None, method: Method, episodes: int
) -> Score:
    """Score a heuristic on the episodes that the runs of the same seed are scored on."""
    from canter.agent.heuristics import Heuristic

    prepare_imports(spec, python_config)
    player = Heuristic(spec.for_evaluation(), str(method.policy), method.epsilon)
    return score_player(player, spec, episodes, spec.seeds.test)


def score_player(player: "Player", spec: RunSpec, episodes: int, seed: int, longest_seen: int = 0) -> Score:
    from canter.agent.evaluation import evaluate, is_scored_deterministically
    from canter.common.threads import torch_threads

    with contextlib.closing(player.make_env()) as env, torch_threads(1):
        played = evaluate(player, [env], episodes, seed, is_scored_deterministically(spec), longest_seen=longest_seen)
        return Score.on(env, played)


def train_and_score(
    folder: Path,
    channel: JobChannel,
    *,
    spec: RunSpec,
    python_config: str | None,
    episodes: int,
    trust: bool,
    is_new: bool,
    scored: Collection[Model],
    **outputs: Any,
) -> dict[Model, Score]:
    """Finish the run, and score those of its models that are not `scored` already, all on the same episodes."""
    from canter.runs.resume_checkpoint import remove_leftovers

    before = RunFolder.find(folder)
    had_finished = before and Record.read(before.record).status == "finished"
    run = train_or_resume(folder, channel, spec, python_config, trust=trust, is_new=is_new, **outputs).run
    if not (had_finished or spec.save_replay_buffer):
        remove_leftovers(run)
    return {
        model: _score_checkpoint(_checkpoint_of(folder, model, spec, trust, is_new), episodes)
        for model in models_of(run)
        if model not in scored
    }


def score_baseline(
    _: Path, channel: JobChannel, *, spec: RunSpec, python_config: str | None, policy: str, episodes: int
) -> Score:
    """Score one of BASELINES in the env without wrappers, since those are part of a method."""
    from canter.agent.evaluation import Evaluation, isolated_seed
    from canter.agent.heuristics import RANDOM, Heuristic, do_nothing
    from canter.agent.rollout import play

    prepare_imports(spec, python_config)
    bare = spec.for_evaluation().model_copy(update={"env_wrapper": [], "encoder": None, "random_features": False})
    player = Heuristic(bare, RANDOM if policy == RANDOM else f"{do_nothing.__module__}:do_nothing")
    ends = []
    with contextlib.closing(player.make_env()) as env:
        for seed in range(episodes):
            with isolated_seed(seed):
                *_steps, last = itertools.islice(play(player, env, [seed]), LONGEST_BASELINE_EPISODE)
            ends.append(last)
        return Score.on(env, Evaluation([each.episode for each in ends], [not each.ends_episode for each in ends]))


def record_data(
    path: Path,
    _: JobChannel,
    spec: RunSpec,
    python_config: str | None,
    method: Method,
    run: RunFolder | None,
    episodes: int,
    trust: bool,
    is_new: bool,
) -> None:
    """Record episodes of the run's agent, or else of the method's heuristic, as another method's dataset."""
    from canter.agent.agent import agent_from_checkpoint
    from canter.agent.evaluation import evaluate, is_scored_deterministically
    from canter.agent.heuristics import Heuristic
    from canter.common.threads import torch_threads
    from canter.datasets.recording import RecordEpisodes, open_writer

    prepare_imports(spec, python_config)
    if run:
        checkpoint = _checkpoint_of(run.path, None, spec, trust, is_new)
        player, longest_seen = Heuristic(checkpoint.spec, agent_from_checkpoint(checkpoint)), checkpoint.longest_episode
    else:
        player, longest_seen = Heuristic(spec, str(method.policy), method.epsilon), 0
    seed = spec.seeds.train + DATA_SEED_OFFSET
    shutil.rmtree(path, ignore_errors=True)  # what an earlier attempt left
    with contextlib.closing(player.make_env()) as env, torch_threads(1):
        recorded = RecordEpisodes(env, open_writer(str(path), player.spec, env))
        evaluate(player, [recorded], episodes, seed, is_scored_deterministically(spec), longest_seen=longest_seen)
