"""Drive an env with the keyboard, record frames or demonstrations, and switch to an agent."""

import argparse
import contextlib

from canter.cli import env_flags
from canter.cli.parsing import Integer, add_teleop_arguments
from canter.common.errors import CanterError
from canter.common.files import expand_home
from canter.common.spaces import RawSpaces, space_mismatch
from canter.common.text import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    env_flags.add_env_or_run_arguments(parser)
    add_teleop_arguments(parser)
    add = parser.add_argument
    add("--record", metavar="DIR", help="add your own driving to this dataset. The space bar starts and stops")
    add("-vae", "--vae-path", metavar="FILE", help="without RUN: show how this VAE reconstructs each frame")
    add("--seed", type=Integer(0), metavar="SEED", help="the env's seed (default: a random seed)")


def run(args: argparse.Namespace) -> int:
    if args.run and args.vae_path:
        raise CanterError("a run has its own encoder, or none. Leave -vae out.")
    spec, agent = env_flags.env_or_run(args, for_frames=not args.record)

    from canter.datasets.recording import EpisodeRecorder, open_writer
    from canter.teleop.driven_env import DrivenEnv
    from canter.teleop.loop import TeleopLoop
    from canter.teleop.steering import takes_commands
    from canter.vae.loading import with_encoder

    spec = with_encoder(spec.model_copy(update={"vae_path": args.vae_path})) if args.vae_path else spec
    driven = DrivenEnv(spec)
    with contextlib.closing(driven.env):
        if agent and (misfit := space_mismatch(RawSpaces(agent.observation_space, agent.action_space), driven.env)):
            raise CanterError(f"the agent does not fit {spec.env_id} as it is now: {misfit}.")
        if takes_commands(driven.env):
            if not agent or args.record:
                raise CanterError(f"in {spec.env_id} you steer a trained agent. Name its run, and leave --record out.")
            driven.steer(agent)
            agent = None
        key_map = expand_home(name) if (name := args.key_map or spec.key_map) else None
        shown = EpisodeRecorder(open_writer(args.record, spec, driven.env), driven.env) if args.record else None
        loop = TeleopLoop(driven, spec.env_id, key_map, args.record_folder, agent, demonstrations=shown)
        with contextlib.closing(loop):
            loop.start(args.seed)
            loop.run()
    if loop.recorder:
        print(f"Wrote {loop.recorder.count:,} frames to {args.record_folder}")
    if shown:
        print(f"Wrote {counted(shown.episodes, 'episode')}, with {shown.steps:,} steps, to {args.record}")
    return 0
