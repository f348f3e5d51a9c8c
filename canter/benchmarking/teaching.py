"""Records one method's episodes as another's dataset."""

import contextlib
import dataclasses
import shutil
from pathlib import Path

from canter.benchmarking.scoring import with_secrets
from canter.config.spec import RunSpec
from canter.training.pools.jobs import prepare_imports
from canter.training.pools.pool import Line


def record_data(
    folder: Path,
    line: Line,
    *,
    spec: RunSpec,
    python_config: str | None,
    policy: str | Path,
    epsilon: float,
    episodes: int,
    seed: int,
) -> None:
    """`policy` is a heuristic's name, or a run. What an earlier attempt left is thrown away."""
    from canter.agent.agent import agent_of
    from canter.agent.evaluation import evaluate, is_scored_deterministically
    from canter.agent.heuristics import Heuristic
    from canter.common.threads import torch_threads
    from canter.datasets.recording import RecordEpisodes, open_writer
    from canter.runs.search import open_checkpoint

    prepare_imports(spec, python_config)
    if isinstance(policy, Path):
        checkpoint = open_checkpoint(policy, None, spec.gym_packages, False)
        checkpoint = dataclasses.replace(checkpoint, spec=with_secrets(checkpoint.spec, spec.secrets))
        player, longest_seen = Heuristic(checkpoint.spec, agent_of(checkpoint)), checkpoint.longest_episode
    else:
        player, longest_seen = Heuristic(spec, policy, epsilon), 0
    shutil.rmtree(folder, ignore_errors=True)
    with contextlib.closing(player.make_env()) as env, torch_threads(1):
        recorded = RecordEpisodes(env, open_writer(str(folder), player.spec, env))
        evaluate(player, [recorded], episodes, seed, is_scored_deterministically(spec), longest_seen=longest_seen)
