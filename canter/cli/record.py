"""Record a dataset of an agent's or a heuristic's episodes."""

import argparse
import secrets
import signal

from canter.cli import agent_flags, env_flags
from canter.cli.flag_values import NoFlagError, env_kwargs_as_words, env_wrapper_as_word
from canter.cli.parsing import Integer, add_flatten_actions
from canter.common.errors import HIDDEN, CanterError
from canter.common.progress import ProgressDisplay
from canter.common.shell import command_to_type
from canter.common.text import counted
from canter.config.request import Request
from canter.config.spec import RunSpec


def add_arguments(parser: argparse.ArgumentParser) -> None:
    env_flags.add_env_or_run_arguments(parser)
    agent_flags.add_heuristic_arguments(parser)
    add = parser.add_argument
    add("--episodes", type=Integer(1), default=100, help="episodes to record")
    add("-o", "--output", required=True, metavar="DIR", help="the dataset to add to: a folder, or minari:ID")
    add_flatten_actions(parser)
    add("--seed", type=Integer(0), metavar="SEED", help="episode i is seeded with SEED + i (default: a random seed)")
    agent_flags.add_sampling_arguments(parser)


def run(args: argparse.Namespace) -> int:
    agent_flags.take_run_from_policy(args)
    if not (args.run or args.policy):
        raise CanterError("name a run to record, or a --policy: random, one that the env ships, or module:function.")
    spec, agent = env_flags.env_or_run(args)

    from canter.agent.evaluation import evaluate
    from canter.agent.heuristics import Heuristic
    from canter.common.threads import torch_threads
    from canter.datasets.recording import RecordEpisodes, open_writer

    player = Heuristic(spec, agent or args.policy, args.epsilon)
    deterministic = agent_flags.is_deterministic(spec, args)
    seed = secrets.randbelow(2**31) if args.seed is None else args.seed
    longest_seen = env_flags.open_zip(args.run, args).longest_episode if args.run else 0
    with player.make_env() as plain, torch_threads(1):
        env = RecordEpisodes(plain, open_writer(args.output, spec, plain, args.flatten_actions))
        recorder = env.recorder
        print(f"Recording {args.policy or args.run} on {spec.env_id}, from seed {seed}", flush=True)
        try:
            with ProgressDisplay(args.episodes, unit="episodes") as progress:

                def advance() -> None:
                    progress.advance_to(recorder.episodes)

                result = evaluate(player, [env], args.episodes, seed, deterministic, advance, longest_seen=longest_seen)
        except KeyboardInterrupt:
            print("Interrupted. The episode that was under way is left out.")
            return 128 + signal.SIGINT
        finally:
            print(f"Wrote {counted(recorder.episodes, 'episode')}, with {recorder.steps:,} steps, to {args.output}")
    print(f"Mean: {result}")
    try:
        command = command_to_type("train", *_words_to_train(spec, args))
    except NoFlagError:
        print("Next: train bc or marwil on it, with a config (-conf) that gives the same env_kwargs and env_wrapper.")
        return 0
    if HIDDEN in command:
        print(f"In the next command, put your secret in place of each {HIDDEN}.")
    print(f"Next: {command}")
    return 0


def _words_to_train(spec: RunSpec, args: argparse.Namespace) -> list[object]:
    """The flags that train on the dataset, in the env as it was recorded, with its wrappers and encoder."""
    words: list[object] = ["--algo", "marwil", "--env", spec.env, "--dataset", args.output]
    if spec.gym_packages:
        words += ["--gym-packages", *spec.gym_packages]
    if spec.env_kwargs:
        words += ["--env-kwargs", *env_kwargs_as_words(spec)]
    if spec.env_wrapper != Request("marwil", spec.env, None, spec.gym_packages).spec(0).env_wrapper:
        words += ["-params", env_wrapper_as_word(spec)]
    if spec.encoder:
        words += ["-vae", args.run or spec.vae_path]
    return words
