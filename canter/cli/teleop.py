"""Drive an env yourself, record its frames, and hand over to an agent."""

import argparse
import contextlib

from canter.cli import choosing
from canter.cli.parsing import add_teleop_arguments, integer
from canter.errors import CanterError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choosing.add_env_or_run_arguments(parser)
    add_teleop_arguments(parser)
    parser.add_argument("-vae", "--vae-path", metavar="FILE", help="without RUN: show this encoder's reconstructions")
    parser.add_argument("--seed", type=integer(0), help="(default: drawn at random)")


def run(args: argparse.Namespace) -> int:
    if args.run and args.vae_path:
        raise CanterError("a run has its own encoder, or none. Leave -vae out.")
    spec, agent = choosing.env_or_run(args)

    from canter.pipeline.vector import RawSpaces, misfit_spaces
    from canter.runs.encoder_file import with_encoder
    from canter.runs.files import expanded
    from canter.teleop.cockpit import Cockpit
    from canter.teleop.vehicle import Vehicle

    vehicle = Vehicle(with_encoder(spec.model_copy(update={"vae_path": args.vae_path})) if args.vae_path else spec)
    with contextlib.closing(vehicle.env):
        if agent and (misfit := misfit_spaces(RawSpaces(agent.observation_space, agent.action_space), vehicle.env)):
            raise CanterError(f"the agent does not fit {spec.env_id} as it is now: {misfit}.")
        key_map = args.key_map or spec.key_map
        cockpit = Cockpit(vehicle, spec.env_id, expanded(key_map) if key_map else None, args.record_folder, agent)
        with contextlib.closing(cockpit):
            cockpit.start(args.seed)
            cockpit.run()
    if cockpit.recorder:
        print(f"Wrote {cockpit.recorder.count:,} frames to {args.record_folder}")
    return 0
