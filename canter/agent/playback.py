"""Plays checkpoints in turn, in a window or into videos, and prints their scores."""

import contextlib
import copy
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from canter.agent.evaluation import Evaluation, isolated_seed
from canter.agent.players import PlayOptions
from canter.agent.rollout import Episode, Step, play
from canter.agent.video import recording_video, steps_per_second
from canter.common.errors import CanterError
from canter.common.files import prepare_output
from canter.common.progress import ProgressDisplay
from canter.common.text import counted, show_score
from canter.common.threads import torch_threads
from canter.config.options import NonNegative, Options
from canter.config.types import Count
from canter.runs.checkpoint import Checkpoint
from canter.runs.folder import RunFolder
from canter.runs.pretrained import output_folder
from canter.vec_env.monitor import monitor_of
from canter.wrappers.base import Env

DEFAULT_STEPS = 1000
VIDEO_SECONDS, SECONDS_PER_CHECKPOINT = 10, 4


class Playback(Options):
    """All but the last are the flags of `canter enjoy` of the same names."""

    n_timesteps: Count | None = None
    seed: NonNegative = 0
    all_checkpoints: bool = False
    n_envs: Count = 1
    norm_reward: bool = False
    reward_log: str | None = None
    verbose: NonNegative = 1
    progress: bool = False
    lists_episodes: bool = True  # or else only their mean is printed

    def usual_video(self, checkpoint: Checkpoint, suffix: str) -> Path:
        name = "training" if self.all_checkpoints else checkpoint.path.stem
        return output_folder(checkpoint.path) / "videos" / (name + suffix)


def in_order_of_learning(checkpoint: Checkpoint, open_zip: Callable[[Path], Checkpoint]) -> list[Checkpoint]:
    """Open the numbered checkpoints and the final model of the checkpoint's run."""
    paths = RunFolder.open(checkpoint.path.parent).checkpoints()
    numbered = [path for which, path in paths.items() if isinstance(which, int)]
    if not numbered:
        raise CanterError(f"{checkpoint.path.parent} has no numbered checkpoints. Train with --save-freq.")
    opened = (open_zip(path) for path in [*numbered, paths.get("final")] if path)
    return [each for _, each in sorted({each.step: each for each in opened}.items())]


def play_checkpoints(
    checkpoints: Sequence[Checkpoint],
    videos: Sequence[Path],
    in_a_window: bool,
    options: PlayOptions,
    playback: Playback,
) -> None:
    rendering: dict[str, Any] = {"render_mode": "rgb_array" if videos else "human"} if videos or in_a_window else {}
    player = options.player(checkpoints[0])
    with contextlib.ExitStack() as cleanup, torch_threads(options.num_threads):
        envs = [cleanup.enter_context(player.make_env(**rendering))]
        envs += [cleanup.enter_context(player.make_env()) for _ in range(playback.n_envs - 1)]
        _play_in(envs, checkpoints, videos, options, playback)


def _play_in(
    envs: Sequence[Env],
    checkpoints: Sequence[Checkpoint],
    videos: Sequence[Path],
    options: PlayOptions,
    playback: Playback,
) -> None:
    seconds = SECONDS_PER_CHECKPOINT if playback.all_checkpoints else VIDEO_SECONDS
    steps = playback.n_timesteps or (math.ceil(seconds * steps_per_second(envs[0])) if videos else DEFAULT_STEPS)
    total = steps * len(checkpoints)
    if playback.reward_log:
        for rank, env in enumerate(envs):
            prepare_output(monitor_file := Path(playback.reward_log, f"{rank}.monitor.csv"))
            monitor_file.unlink(missing_ok=True)
            monitor_of(env).log_episodes_to(monitor_file)
    with contextlib.ExitStack() as cleanup:
        cameras = [cleanup.enter_context(recording_video(envs[0], video, total)) for video in videos]
        progress = cleanup.enter_context(ProgressDisplay(total, silent=not (playback.verbose or playback.progress)))
        for part, checkpoint in enumerate(checkpoints):
            caption = f"step {checkpoint.step:,}" if playback.all_checkpoints else ""
            for count, skill in _play_and_print(checkpoint, envs, steps, caption, options, playback):
                for camera in cameras:
                    camera.after_step(": ".join(filter(None, [caption, skill])))
                progress.advance_to(part * steps + count)


def _play_and_print(
    checkpoint: Checkpoint, envs: Sequence[Env], steps: int, caption: str, options: PlayOptions, playback: Playback
) -> Iterator[tuple[int, str | None]]:
    """Step all envs together. After each step, yield the number of steps so far and the first env's active skill."""
    agent = options.player(checkpoint)
    deterministic, stuck = options.is_deterministic(checkpoint.spec), options.stuck_rule(checkpoint.spec)
    games = [
        play(copy.copy(agent), env, itertools.count(playback.seed + rank, len(envs)), deterministic, stuck)
        for rank, env in enumerate(envs)
    ]
    ended: list[Episode] = []
    normalised = [0.0] * len(envs)
    with isolated_seed(playback.seed):
        for count in range(1, steps + 1):
            for rank, step in enumerate(latest := [next(game) for game in games]):
                normalised[rank] += _normalised(step.reward, checkpoint) if playback.norm_reward else 0
                if playback.verbose and playback.lists_episodes and (step.ends_episode or count == steps):
                    line = _describe(step, normalised[rank] if playback.norm_reward else None)
                    print(f"{caption}: {line}" if caption else line)
                if step.ends_episode:
                    ended.append(step.episode)
                    normalised[rank] = 0.0
            yield count, latest[0].skill
    if playback.verbose and len(ended) > 1:
        print(f"Mean of {counted(len(ended), 'episode')}: {Evaluation(ended)}")


def _normalised(reward: float, checkpoint: Checkpoint) -> float:
    settings = checkpoint.spec.normalize
    if settings is None or not checkpoint.statistics:
        return reward
    scale = np.sqrt(checkpoint.statistics["return/var"] + settings.epsilon)
    return float(np.clip(reward / scale, -settings.clip_reward, settings.clip_reward))


def _describe(step: Step, normalised: float | None) -> str:
    episode = step.episode
    parts = [f"return {show_score(episode.score)} in {counted(episode.length, 'step')}"]
    parts += [f"{key} {value:g}" for key, value in episode.metrics.items() if (key, value) != ("steps", episode.length)]
    if normalised is not None:
        parts.append(f"normalised return {normalised:,.2f}")
    if episode.success is not None:
        parts.append(("success" if episode.success else "no success") + ("" if step.ends_episode else " so far"))
    if episode.stuck:
        parts.append("stuck")
    return f"{'Episode' if step.ends_episode else 'Unfinished episode'}: {', '.join(parts)}"
