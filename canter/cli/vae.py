"""Make an encoder for camera frames: collect, train, explore."""

import argparse
import contextlib
import itertools
from pathlib import Path

from canter.cli import env_flags
from canter.cli.parsing import integer, number, path, positive
from canter.common.errors import CanterError
from canter.common.files import prepare_output
from canter.common.machine import usable_cores
from canter.common.shell import command_to_type

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
MOST_THREADS = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    for action, add_flags in ((collect, _add_collect), (train, _add_train), (explore, _add_explore)):
        own = actions.add_parser(action.__name__, help=action.__doc__, description=action.__doc__)
        own.set_defaults(action=action)
        add_flags(own)


def run(args: argparse.Namespace) -> int:
    return int(args.action(args))


def _add_collect(parser: argparse.ArgumentParser) -> None:
    env_flags.add_env_or_run_arguments(parser)
    add = parser.add_argument
    add("-n", "--n-frames", type=integer(1), default=5000, metavar="N", help="frames to add (default: 5000)")
    add("-o", "--output", type=path, required=True, metavar="DIR", help="frames that it already holds are kept")
    add("--noise", type=number(0), default=0.5, help="how far the scripted driver's steering drifts (default: 0.5)")
    add("--episode-steps", type=integer(1), default=250, metavar="N", help="start anew this often (default: 250)")
    add("--seed", type=integer(0), help="of the episodes (default: the count of frames in DIR, so calls differ)")
    add("--verbose", type=integer(0), default=1, metavar="N", help="0: print nothing")


def collect(args: argparse.Namespace) -> int:
    """Gather frames with a scripted driver, random actions or a trained agent."""
    spec, agent = env_flags.env_or_run(args)

    from canter.agent.evaluation import own_random_streams
    from canter.common.progress import ProgressDisplay
    from canter.runs.frames import Recorder
    from canter.vae.collecting import choose_driver, frames_of
    from canter.vec_env.single import make_tapped_env

    env, tap = make_tapped_env(spec)
    with contextlib.closing(env):
        if tap.layout is None:
            raise CanterError(f"{spec.env_id} observes no images, but {tap.observation_space}.")
        recorder = Recorder(args.output)
        seed = recorder.next_number if args.seed is None else args.seed
        name, act = choose_driver(env, agent, args.noise, seed)
        if args.verbose:
            print(f"Collecting {args.n_frames:,} frames of {spec.env_id} with {name}, seed {seed}", flush=True)
        with own_random_streams(seed), ProgressDisplay(args.n_frames, silent=not args.verbose, unit="frames") as bar:
            for frame in itertools.islice(frames_of(env, tap, act, agent, seed, args.episode_steps), args.n_frames):
                recorder.add(frame)
                bar.advance_to(recorder.count)
    if args.verbose:
        print(f"Wrote {recorder.count:,} frames to {args.output}")
        print(f"Next: {command_to_type('vae', 'train', '--folder', args.output, '-o', 'vae.safetensors')}")
    return 0


def _add_train(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-f", "--folder", type=path, nargs="+", required=True, metavar="DIR", help="of JPEG or PNG frames")
    add(
        "-o",
        "--output",
        type=path,
        default=Path("vae.safetensors"),
        metavar="FILE",
        help="the encoder (default: vae.safetensors)",
    )
    add("--z-size", type=integer(1), default=32, metavar="N", help="numbers in a frame's code (default: 32)")
    add("--beta", type=number(0), default=1.0, help="the weight of the KL term (default: 1)")
    add("--kl-tolerance", type=number(0), default=0.5, metavar="NATS", help="KL that is free, per entry (default: 0.5)")
    add("--n-epochs", "--epochs", type=integer(1), default=12, metavar="N", help="passes over the frames (default: 12)")
    add("--batch-size", type=integer(1), default=32, metavar="N", help="frames in an update (default: 32)")
    add("--learning-rate", type=positive, default=0.002, metavar="RATE", help="at its peak (default: 0.002)")
    edges = ("TOP", "BOTTOM", "LEFT", "RIGHT")
    add("--crop", type=integer(0), nargs=4, default=[0] * 4, metavar=edges, help="pixels to take off each edge")
    add("--size", type=integer(16), default=64, metavar="PIXELS", help="scale the longer side to this (default: 64)")
    add("--validation-split", type=number(0, below=1), default=0.1, metavar="SHARE", help="held out (default: 0.1)")
    add("--denoise", "--augment", action="store_true", help="learn clean frames from shaded, blurred and covered ones")
    add("--n-samples", type=integer(1, unset=True), metavar="N", help="use only so many frames, drawn at random")
    add("--skip-bad-frames", action="store_true", help="name unreadable and odd-sized files, and go on without them")
    add("--seed", type=integer(0), default=0, help="of the weights and batches (default: 0)")
    add("--device", default="auto", help="cpu, cuda, ... (default: auto)")
    add("--num-threads", type=integer(1, unset=True), metavar="N", help="torch's (default: the cores, up to 8)")
    add("--verbose", type=integer(0), default=1, metavar="N", help="0: print only what was skipped")


def train(args: argparse.Namespace) -> int:
    """Train a VAE on folders of frames."""
    if args.output.suffix.lower() != ".safetensors":
        raise CanterError(f"-o takes a file name that ends in .safetensors, not '{args.output}'.")

    from canter.vae.fitting import Recipe
    from canter.vae.making import Sizes, Source, image_path, make_encoder

    best, signal = make_encoder(
        Source(args.folder, args.n_samples, args.validation_split, args.skip_bad_frames),
        Sizes(tuple(args.crop), args.z_size, args.size),
        Recipe(
            args.n_epochs, args.batch_size, args.learning_rate, args.beta, args.kl_tolerance, args.denoise, args.seed
        ),
        args.output,
        args.device,
        args.num_threads or min(usable_cores(), MOST_THREADS),
        is_silent=not args.verbose,
    )
    if best is None:
        print("Interrupted in the first epoch. Nothing was written.")
    elif args.verbose or signal:
        frames = "training" if best.validation_loss is None else "held-out"
        start = "Interrupted. " * bool(signal)
        print(
            f"{start}Epoch {best.number} was the best: pixels of {frames} frames are off by {best.pixel_error:.1f}/255."
        )
        print(f"Wrote {args.output} and {image_path(args.output)}")
    return 128 + signal if signal else 0


def _add_explore(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("encoder", type=path, metavar="FILE", help="an encoder, or a run that has one")
    add("-o", "--output", type=path, metavar="IMAGE", help="write a sheet of traversals, and open no window")
    add("--rows", type=integer(1), metavar="N", help="of the sheet: the N entries that vary most (default: all)")
    add("--frame", type=path, metavar="IMAGE", help="start from this frame's code (default: a typical frame's)")


def explore(args: argparse.Namespace) -> int:
    """See what each entry of an encoder's code stands for."""
    if args.output and args.output.suffix.lower() not in IMAGE_SUFFIXES:
        raise CanterError(f"-o takes a file name that ends in .png or .jpg, not '{args.output}'.")

    from canter.vae import dataset, previews
    from canter.vae.encoder_file import read_encoder
    from canter.vae.storage import from_bytes

    vae = from_bytes(read_encoder(args.encoder).content)
    code = vae.posterior(dataset.read_shrunken(args.frame, vae)[None])[0][0] if args.frame else vae.typical_code
    if args.output:
        prepare_output(args.output)
        previews.save_image(previews.traversals(vae, code, args.rows or len(code)), args.output)
        print(f"Wrote {args.output}")
    else:
        from canter.vae.explorer import Explorer

        Explorer(vae, code).run()
    return 0
