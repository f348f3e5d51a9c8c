"""Watch an agent play: in a window, as a GIF or as a video."""

import argparse
from pathlib import Path

from canter.cli import agent_flags, env_flags
from canter.cli.parsing import Integer, add_stuck_arguments, path
from canter.common.errors import CanterError
from canter.common.files import prepare_output
from canter.config.env_forms import is_env_object
from canter.config.features import Feature, features_of
from canter.envs.display import has_display
from canter.runs.pretrained import resolve_run_path

SUFFIXES = {"gif": ".gif", "video": ".mp4"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    agent_flags.add_choice_arguments(parser)
    agent_flags.add_heuristic_arguments(parser)
    agent_flags.add_playing_arguments(parser)
    add_stuck_arguments(parser)
    add = parser.add_argument_group("what to show").add_argument
    add("--gif", nargs="?", type=path, const=True, metavar="PATH", help="write a GIF (default: into the run's videos/)")
    add("--video", nargs="?", type=path, const=True, metavar="PATH", help="write an MP4 (default: as for --gif)")
    add("--all-checkpoints", action="store_true", help="record the numbered checkpoints and the final model in turn")
    add("-n", "--n-timesteps", type=Integer(1), help="env steps to play (default: 1000; for a video, 10 seconds)")
    add("--seed", type=Integer(0), default=0, metavar="SEED", help="episode i is seeded with SEED + i")
    add("--no-render", action="store_true", help="open no window, and only print the scores")
    add("--n-envs", type=Integer(1), default=1, help="envs to play at once, of which the first is shown")
    add("--norm-reward", action="store_true", help="also print each return as VecNormalize scaled it in training")
    add("--reward-log", metavar="DIR", help="write each env's episodes to DIR/<n>.monitor.csv")
    add("--verbose", type=Integer(0), default=1, help="0 prints only the names of the files that were written")
    add("-P", "--progress", action="store_true", help="show a progress bar even with --verbose 0")
    add("--custom-objects", action="store_true", help="has no effect. RL Zoo needs it for pickles, which Canter skips")


def run(args: argparse.Namespace) -> int:
    for flag in SUFFIXES:
        _check_video_name(args, flag)
    if args.all_checkpoints and not args.gif:
        args.video = args.video or True
    checkpoint = agent_flags.choose_player(args, or_pretrained=not args.all_checkpoints)
    if args.policy and args.all_checkpoints:
        raise CanterError("a --policy has no checkpoints. Leave --all-checkpoints out.")
    if checkpoint.spec.single_env and args.n_envs > 1:
        raise CanterError("this run has single_env, so --n-envs must be 1.")
    if args.n_envs > 1 and is_env_object(checkpoint.spec.env):
        raise CanterError("the env is one object, so --n-envs must be 1. Name a function that makes it.")
    if args.reward_log and Path(args.reward_log, "run.json").exists():
        raise CanterError(
            f"--reward-log would replace the training log of the run {args.reward_log}. Name a subfolder."
        )

    from canter.agent.playback import Playback, in_order_of_learning, play_checkpoints
    from canter.agent.players import describe

    playback = Playback.take(dict(vars(args)))
    names = {suffix: name for flag, suffix in SUFFIXES.items() if (name := getattr(args, flag))}
    videos = [playback.usual_video(checkpoint, suffix) if name is True else name for suffix, name in names.items()]
    for video in videos:
        prepare_output(video)
    if args.verbose:
        print(f"Playing {checkpoint.path.parent if args.all_checkpoints else describe(checkpoint)}", flush=True)
    if args.verbose and args.policy:
        for feature in features_of(checkpoint.spec, Feature):
            for line in feature.describe_env(checkpoint.spec):
                print(line, flush=True)
    in_a_window = not (videos or args.no_render) and has_display()
    if args.verbose and not (videos or args.no_render or in_a_window):
        print("There is no display, so only scores are printed. Add --gif or --video to see the agent.")
    checkpoints = [checkpoint]
    if args.all_checkpoints:
        checkpoints = in_order_of_learning(
            checkpoint, lambda path: agent_flags.on_given_env(env_flags.open_zip(path, args), args)
        )
    play_checkpoints(checkpoints, videos, in_a_window, agent_flags.play_options(args), playback)
    for video in videos:
        print(f"Wrote {video}")
    return 0


def _check_video_name(args: argparse.Namespace, flag: str) -> None:
    """Take the word in `--gif RUN` as the run, so that only a name with the video's suffix is ever written to."""
    name, suffix = getattr(args, flag), SUFFIXES[flag]
    if not isinstance(name, Path) or (name.suffix.lower() == suffix and not name.is_dir()):
        return
    found = resolve_run_path(name)
    if args.run or not (found.is_dir() or (found.is_file() and name.suffix == ".zip")):
        raise CanterError(f"--{flag} takes a file name that ends in {suffix}, and '{name}' is neither that nor a run.")
    args.run = name
    setattr(args, flag, True)
