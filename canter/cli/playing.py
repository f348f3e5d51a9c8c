"""The part of `enjoy` that needs torch: it plays checkpoints in turn, records videos and prints scores."""

import argparse
import contextlib
import copy
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from canter.agent.evaluation import Evaluation, isolated_seed
from canter.agent.rollout import Episode, Step, play
from canter.agent.video import recording_video, steps_per_second
from canter.cli import agent_flags
from canter.common.files import prepare_output
from canter.common.progress import ProgressDisplay
from canter.common.text import counted
from canter.runs.checkpoint import Checkpoint
from canter.vec_env.monitor import monitor_of
from canter.wrappers.base import Env

DEFAULT_STEPS = 1000
VIDEO_SECONDS, SECONDS_PER_CHECKPOINT = 10, 4


def play_checkpoints(
    checkpoints: Sequence[Checkpoint], envs: Sequence[Env], videos: Sequence[Path], args: argparse.Namespace
) -> None:
    seconds = SECONDS_PER_CHECKPOINT if args.all_checkpoints else VIDEO_SECONDS
    steps = args.n_timesteps or (math.ceil(seconds * steps_per_second(envs[0])) if videos else DEFAULT_STEPS)
    total = steps * len(checkpoints)
    if args.reward_log:
        for rank, env in enumerate(envs):
            prepare_output(monitor_file := Path(args.reward_log, f"{rank}.monitor.csv"))
            monitor_file.unlink(missing_ok=True)
            monitor_of(env).log_episodes_to(monitor_file)
    with contextlib.ExitStack() as cleanup:
        cameras = [cleanup.enter_context(recording_video(envs[0], video, total)) for video in videos]
        progress = cleanup.enter_context(ProgressDisplay(total, silent=not (args.verbose or args.progress)))
        for part, checkpoint in enumerate(checkpoints):
            caption = f"step {checkpoint.step:,}" if args.all_checkpoints else ""
            for count, skill in _play_and_print(checkpoint, envs, steps, caption, args):
                for camera in cameras:
                    camera.after_step(": ".join(filter(None, [caption, skill])))
                progress.advance_to(part * steps + count)


def _play_and_print(
    checkpoint: Checkpoint, envs: Sequence[Env], steps: int, caption: str, args: argparse.Namespace
) -> Iterator[tuple[int, str | None]]:
    """Step all envs together. After each step, yield the number of steps so far and the first env's active skill."""
    agent = agent_flags.load_player(checkpoint, args)
    deterministic = agent_flags.is_deterministic(checkpoint.spec, args)
    stuck = agent_flags.stuck_rule_for(checkpoint, args)
    games = [
        play(copy.copy(agent), env, itertools.count(args.seed + rank, len(envs)), deterministic, stuck)
        for rank, env in enumerate(envs)
    ]
    ended: list[Episode] = []
    normalised = [0.0] * len(envs)
    with isolated_seed(args.seed):
        for count in range(1, steps + 1):
            for rank, step in enumerate(latest := [next(game) for game in games]):
                normalised[rank] += _normalised(step.reward, checkpoint) if args.norm_reward else 0
                if args.verbose and (step.ends_episode or count == steps):
                    line = _describe(step, normalised[rank] if args.norm_reward else None)
                    print(f"{caption}: {line}" if caption else line)
                if step.ends_episode:
                    ended.append(step.episode)
                    normalised[rank] = 0.0
            yield count, latest[0].skill
    if args.verbose and len(ended) > 1:
        print(f"Mean of {counted(len(ended), 'episode')}: {Evaluation(ended)}")


def _normalised(reward: float, checkpoint: Checkpoint) -> float:
    settings = checkpoint.spec.normalize
    if settings is None or not checkpoint.statistics:
        return reward
    scale = np.sqrt(checkpoint.statistics["return/var"] + settings.epsilon)
    return float(np.clip(reward / scale, -settings.clip_reward, settings.clip_reward))


def _describe(step: Step, normalised: float | None) -> str:
    episode = step.episode
    parts = [f"return {episode.score:,.1f} in {episode.length:,} steps"]
    parts += [f"{key} {value:g}" for key, value in episode.metrics.items() if (key, value) != ("steps", episode.length)]
    if normalised is not None:
        parts.append(f"normalised return {normalised:,.2f}")
    if episode.success is not None:
        parts.append("success" if episode.success else "no success")
    if episode.stuck:
        parts.append("stuck")
    return f"{'Episode' if step.ends_episode else 'Unfinished episode'}: {', '.join(parts)}"
