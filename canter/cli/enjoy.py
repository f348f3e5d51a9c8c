"""Watch an agent, in a window or as a GIF."""

import argparse
import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from canter.cli import choosing
from canter.cli.parsing import integer, path
from canter.envs.display import has_display
from canter.errors import CanterError

if TYPE_CHECKING:
    from canter.agent.agent import Agent
    from canter.agent.rollout import Step
    from canter.runs.checkpoint import Checkpoint

DEFAULT_STEPS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choosing.add_arguments(parser)
    add = parser.add_argument
    add("--gif", nargs="?", type=path, const=True, metavar="PATH", help="write a GIF (default: into the run's videos/)")
    add(
        "-n", "--n-timesteps", type=integer(1), metavar="N", help="steps to play (default: 1000; for a GIF, 10 seconds)"
    )
    add("--no-render", action="store_true", help="only print the scores")


def run(args: argparse.Namespace) -> int:
    _check_gif_name(args)
    checkpoint, agent, env_kwargs = choosing.choose(args)
    print(f"Playing {choosing.describe(checkpoint)}", flush=True)
    if args.gif:
        _film(agent, env_kwargs, _gif_path(args.gif, checkpoint), args)
        return 0
    if not args.no_render and has_display():
        env_kwargs["render_mode"] = "human"
    elif not args.no_render:
        print("There is no display, so only scores are printed. Add --gif to see the agent.")
    with agent.make_env(**env_kwargs) as env:
        _play(agent, env, args.n_timesteps or DEFAULT_STEPS, args.seed)
    return 0


def _check_gif_name(args: argparse.Namespace) -> None:
    """In `--gif RUN`, the word is the run. Only a name that ends in .gif is ever written to."""
    if not isinstance(args.gif, Path) or (args.gif.suffix.lower() == ".gif" and not args.gif.is_dir()):
        return
    if args.run or not (args.gif.is_dir() or (args.gif.is_file() and args.gif.suffix == ".zip")):
        raise CanterError(f"--gif takes a file name that ends in .gif, and '{args.gif}' is neither that nor a run.")
    args.run, args.gif = args.gif, True


def _gif_path(chosen: Path | bool, checkpoint: "Checkpoint") -> Path:
    """Checked now, so that no film is made that cannot be kept."""
    gif = chosen if isinstance(chosen, Path) else checkpoint.path.parent / "videos" / f"{checkpoint.path.stem}.gif"
    try:
        gif.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CanterError(
            f"cannot make the folder {gif.parent}: {error.strerror}. Choose a file with --gif PATH."
        ) from None
    if not os.access(gif.parent, os.W_OK):
        raise CanterError(f"cannot write in {gif.parent}. Choose a file with --gif PATH.")
    return gif


def _film(agent: "Agent", env_kwargs: dict[str, Any], gif: Path, args: argparse.Namespace) -> None:
    from canter.agent.gif import GifRecorder

    with agent.make_env(**env_kwargs | {"render_mode": "rgb_array"}) as env:
        recorder = GifRecorder(env, args.n_timesteps)
        _play(agent, env, recorder.steps, args.seed, recorder.after_step)
    recorder.save(gif)
    print(f"Wrote {gif}")


def _play(
    agent: "Agent", env: gym.Env[Any, Any], steps: int, seed: int, after_step: Callable[[], None] = lambda: None
) -> None:
    from canter.agent.evaluation import own_random_streams
    from canter.agent.rollout import play
    from canter.training.progress import ProgressDisplay

    with own_random_streams(seed), ProgressDisplay(steps) as progress:
        for count, step in enumerate(itertools.islice(play(agent, env, seed), steps), start=1):
            after_step()
            progress.advance_to(count)
            if step.ends_episode or count == steps:
                print(_describe(step))


def _describe(step: "Step") -> str:
    episode = step.episode
    parts = [
        f"return {episode.score:,.1f} in {episode.length:,} steps",
        *(f"{key} {value:g}" for key, value in episode.metrics.items()),
    ]
    if episode.success is not None:
        parts.append("success" if episode.success else "no success")
    return f"{'Episode' if step.ends_episode else 'Unfinished episode'}: {', '.join(parts)}"
