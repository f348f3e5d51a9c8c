"""Make a VAE that encodes camera frames: collect frames, train it, and explore its codes."""

import argparse
import itertools
from pathlib import Path

from canter.cli import env_flags
from canter.cli.parsing import Integer, number, path, positive
from canter.common.errors import CanterError
from canter.common.files import prepare_output
from canter.common.machine import usable_cores
from canter.common.progress import ProgressDisplay
from canter.common.shell import command_to_type

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
MAX_THREADS = 8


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
    add("-n", "--n-frames", type=Integer(1), default=5000, help="frames to collect")
    add("-o", "--output", type=path, required=True, metavar="DIR", help="the folder to add the frames to")
    add("--noise", type=number(0), default=0.5, help="how far the scripted driver's steering drifts")
    add("--episode-steps", type=Integer(1), default=250, help="reset the env after this many steps")
    add("--seed", type=Integer(0), metavar="SEED", help="the episodes' seed (default: the number of frames in DIR)")
    add("--verbose", type=Integer(0), default=1, help="0 prints nothing")


def collect(args: argparse.Namespace) -> int:
    """Collect camera frames with a scripted driver, random actions or a trained agent."""
    spec, agent = env_flags.env_or_run(args, for_frames=True)

    from canter.agent.evaluation import isolated_seed
    from canter.runs.frames import Recorder
    from canter.vae.collect import choose_driver, frames_of
    from canter.vec_env.single import make_tapped_env

    env, tap = make_tapped_env(spec)
    with env:
        if tap.layout is None:
            raise CanterError(f"{spec.env_id} observes no images, but {tap.observation_space}.")
        recorder = Recorder(args.output)
        seed = recorder.next_number if args.seed is None else args.seed
        name, act = choose_driver(env, agent, args.noise, seed)
        if args.verbose:
            print(f"Collecting {args.n_frames:,} frames of {spec.env_id} with {name}, seed {seed}", flush=True)
        with isolated_seed(seed), ProgressDisplay(args.n_frames, silent=not args.verbose, unit="frames") as bar:
            for frame in itertools.islice(frames_of(env, tap, act, agent, seed, args.episode_steps), args.n_frames):
                recorder.add(frame)
                bar.advance_to(recorder.count)
    if args.verbose:
        print(f"Wrote {recorder.count:,} frames to {args.output}")
        print(f"Next: {command_to_type('vae', 'train', '--folder', args.output, '-o', 'vae.safetensors')}")
    return 0


def _add_train(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-f", "--folder", type=path, nargs="+", required=True, metavar="DIR", help="folders of JPEG or PNG frames")
    add("-o", "--output", type=path, default=Path("vae.safetensors"), metavar="FILE", help="the file to write")
    add("--z-size", type=Integer(1), default=32, help="the size of the latent code")
    add("--beta", type=number(0), default=1.0, help="the weight of the KL term")
    add("--kl-tolerance", type=number(0), default=0.5, metavar="NATS", help="unpenalised KL for each latent dimension")
    add("--n-epochs", "--epochs", type=Integer(1), default=12, help="passes over the frames")
    add("--batch-size", type=Integer(1), default=32, help="frames in each gradient step")
    add("--learning-rate", type=positive, default=0.002, metavar="RATE", help="the peak of the learning rate")
    edges = ("TOP", "BOTTOM", "LEFT", "RIGHT")
    add("--crop", type=Integer(0), nargs=4, default=[0] * 4, metavar=edges, help="pixels to cut off each edge")
    add("--size", type=Integer(16), default=64, metavar="PIXELS", help="scale each frame's longer side to this")
    add("--validation-split", type=number(0, below=1), default=0.1, metavar="SHARE", help="the share to hold out")
    add("--denoise", "--augment", action="store_true", help="learn to restore shaded, blurred and partly hidden frames")
    add("--n-samples", type=Integer(1, unset=True), help="use only N frames, drawn at random")
    add("--skip-bad-frames", action="store_true", help="list unreadable and odd-sized files, and go on without them")
    add("--seed", type=Integer(0), default=0, metavar="SEED", help="the seed of the weights and the batches")
    add("--device", default="auto", help="the torch device, such as cpu or cuda")
    add("--num-threads", type=Integer(1, unset=True), help="CPU threads for torch (default: one per core, up to 8)")
    add("--verbose", type=Integer(0), default=1, help="0 prints only the files that were skipped")


def train(args: argparse.Namespace) -> int:
    """Train a VAE on folders of frames."""
    if args.output.suffix.lower() != ".safetensors":
        raise CanterError(f"-o takes a file name that ends in .safetensors, not '{args.output}'.")

    from canter.vae.train_command import FrameSource, Sizes, image_path, train_encoder
    from canter.vae.training import TrainingConfig

    source = FrameSource(args.folder, args.n_samples, args.validation_split, args.skip_bad_frames)
    sizes = Sizes(tuple(args.crop), args.z_size, args.size)
    recipe = TrainingConfig(
        args.n_epochs, args.batch_size, args.learning_rate, args.beta, args.kl_tolerance, args.denoise, args.seed
    )
    threads = args.num_threads or min(usable_cores(), MAX_THREADS)
    best, signal = train_encoder(source, sizes, recipe, args.output, args.device, threads, is_silent=not args.verbose)
    if best is None:
        print("Interrupted in the first epoch. Nothing was written.")
    elif args.verbose or signal:
        frames = "training" if best.validation_loss is None else "held-out"
        summary = f"Epoch {best.number} was the best: pixels of {frames} frames are off by {best.pixel_error:.1f}/255."
        print(f"Interrupted. {summary}" if signal else summary)
        print(f"Wrote {args.output} and {image_path(args.output)}")
    return 128 + signal if signal else 0


def _add_explore(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("encoder", type=path, metavar="FILE", help="a VAE's file, or a run that has one")
    add("-o", "--output", type=path, metavar="IMAGE", help="write an image of latent traversals, and open no window")
    add("--rows", type=Integer(1), help="with -o: show only the N latent dimensions that vary most (default: all)")
    add("--frame", type=path, metavar="IMAGE", help="start from this frame's code (default: a typical frame's)")


def explore(args: argparse.Namespace) -> int:
    """See what each latent dimension of a VAE stands for."""
    if args.output and args.output.suffix.lower() not in IMAGE_SUFFIXES:
        raise CanterError(f"-o takes a file name that ends in .png or .jpg, not '{args.output}'.")

    from canter.vae import dataset, previews
    from canter.vae.file_format import from_bytes
    from canter.vae.loading import read_encoder

    vae = from_bytes(read_encoder(args.encoder).content)
    code = vae.posterior(dataset.read_shrunken(args.frame, vae)[None])[0][0] if args.frame else vae.typical_code
    if args.output:
        prepare_output(args.output)
        previews.save_image(previews.traversals(vae, code, args.rows or len(code)), args.output)
        print(f"Wrote {args.output}")
    else:
        from canter.vae.explorer import LatentExplorer

        LatentExplorer(vae, code).run()
    return 0
