"""Score an agent on whole episodes."""

import argparse
import dataclasses
import json
import os
import sys
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from canter.cli import choosing
from canter.cli.parsing import add_stuck_arguments, integer
from canter.config.spec import RunSpec

if TYPE_CHECKING:
    from canter.agent.evaluation import Evaluation

RECORDED_SEEDS = ("evaluation", "test")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choosing.add_choice_arguments(parser)
    choosing.add_heuristic_arguments(parser)
    choosing.add_playing_arguments(parser)
    add_stuck_arguments(parser)
    parser.add_argument(
        "--episodes", type=integer(1), metavar="N", help="to play (default: as in the run's evaluations)"
    )
    parser.add_argument(
        "--seed",
        type=lambda text: text if text in RECORDED_SEEDS else integer(0)(text),
        help="episode i is seeded with SEED + i: a number, or the run's own 'evaluation' or 'test' seed "
        "(default: episodes that the run never played)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, and nothing else, on stdout")


def run(args: argparse.Namespace) -> int:
    json_output = _reserve_stdout() if args.json else None
    checkpoint = choosing.choose_player(args)
    checkpoint = dataclasses.replace(checkpoint, spec=checkpoint.spec.for_evaluation())
    agent = choosing.load_player(checkpoint, args)

    from canter.agent.evaluation import evaluate

    print(f"Evaluating {choosing.describe(checkpoint)}", flush=True)
    episodes = args.episodes or checkpoint.spec.eval_episodes or RunSpec.model_fields["eval_episodes"].default
    seed = _first_seed(args.seed, checkpoint.spec)
    if args.seed == "evaluation" and "scores" in checkpoint.notes:
        print("These episodes include those that chose this model. For fresh ones, leave --seed out.")
    with agent.make_env() as env:
        deterministic, stuck = choosing.is_deterministic(checkpoint, args), choosing.stuck_rule_for(checkpoint, args)
        as_in_training = args.seed in RECORDED_SEEDS and not args.episodes
        limits: dict[str, Any] = {"longest_seen": checkpoint.longest_episode, "gives_up": as_in_training}
        result = evaluate(agent, [env], episodes, seed, deterministic, stuck=stuck, **limits)
    if json_output:
        fields = (
            "returns",
            "lengths",
            "mean_return",
            "success_rate",
            *["stuck"] * bool(stuck),
            *["cut"] * result.is_cut,
        )
        print(json.dumps({name: getattr(result, name) for name in fields}), file=json_output, flush=True)
    else:
        Console().print(_table(result, seed))
        print(f"Mean of {len(result.episodes)}: {result}")
    return 0


def _first_seed(given: int | str | None, spec: RunSpec) -> int:
    if given is None:  # the stream after the run's own three, so the same command gives the same score
        return int(np.random.SeedSequence(spec.seed).generate_state(4)[-1] >> 1)
    return int(getattr(spec.seeds, given)) if isinstance(given, str) else given


def _reserve_stdout() -> TextIO:
    """From now on, all that is printed goes to stderr: simulators print from C, even as the process ends."""
    sys.stdout.flush()
    reserved = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return reserved


def _table(result: "Evaluation", seed: int) -> Table:
    has_success = result.success_rate is not None
    table = Table(box=box.SIMPLE_HEAD)
    for heading in (
        "seed",
        "return",
        "length",
        *result.mean_metrics,
        *["success"] * has_success,
        *["stuck"] * bool(result.stuck),
        *["cut"] * result.is_cut,
    ):
        table.add_column(Text(heading), justify="right")
    for index, episode in enumerate(result.episodes):
        metrics = (f"{episode.metrics[key]:g}" for key in result.mean_metrics)
        flags = [episode.success] * has_success + [episode.stuck] * bool(result.stuck)
        flags += result.cut[index : index + 1] * result.is_cut
        answers = ("yes" if flag else "no" for flag in flags)
        table.add_row(str(seed + index), f"{episode.score:,.1f}", str(episode.length), *metrics, *answers)
    return table
