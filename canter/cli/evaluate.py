"""Evaluate an agent on whole episodes, and print its scores."""

import argparse
import json
import os
import sys
from typing import TYPE_CHECKING, TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from canter.cli import agent_flags
from canter.cli.parsing import Integer, add_stuck_arguments
from canter.common.text import show_score

if TYPE_CHECKING:
    from canter.agent.evaluation import Evaluation

RECORDED_SEEDS = ("evaluation", "test")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    agent_flags.add_choice_arguments(parser)
    agent_flags.add_heuristic_arguments(parser)
    agent_flags.add_playing_arguments(parser)
    add_stuck_arguments(parser)
    add = parser.add_argument
    add("--episodes", type=Integer(1), help="episodes to play (default: as many as in the run's evaluations)")
    add(
        "--seed",
        type=lambda text: text if text in RECORDED_SEEDS else Integer(0)(text),
        help="episode i is seeded with SEED + i. Give a number, or 'evaluation' or 'test' for the run's own seed "
        "(default: episodes that the run never played)",
    )
    add("--json", action="store_true", help="print one JSON object, and nothing else, on stdout")


def run(args: argparse.Namespace) -> int:
    json_output = _reserve_stdout() if args.json else None
    checkpoint = agent_flags.choose_player(args)

    from canter.agent.players import Episodes, describe, evaluate_checkpoint, for_evaluation

    checkpoint = for_evaluation(checkpoint)
    print(f"Evaluating {describe(checkpoint)}", flush=True)
    if args.seed == "evaluation" and "scores" in checkpoint.notes:
        print("These episodes include those that chose this model. For fresh ones, leave --seed out.")
    result, seed = evaluate_checkpoint(checkpoint, agent_flags.play_options(args), Episodes.take(dict(vars(args))))
    if json_output:
        fields = ["returns", "lengths", "mean_return", "success_rate"]
        if result.stuck is not None:
            fields.append("stuck")
        if result.is_cut:
            fields.append("cut")
        print(json.dumps({name: getattr(result, name) for name in fields}), file=json_output, flush=True)
    else:
        Console().print(_table(result, seed))
        print(f"Mean of {len(result.episodes)}: {result}")
    return 0


def _reserve_stdout() -> TextIO:
    """Send all later output to stderr, and return the real stdout. Simulators print from C, even at exit."""
    sys.stdout.flush()
    reserved = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return reserved


def _table(result: "Evaluation", seed: int) -> Table:
    flags: dict[str, list[bool]] = {}
    if result.success_rate is not None:
        flags["success"] = [bool(episode.success) for episode in result.episodes]
    if result.stuck:
        flags["stuck"] = [bool(episode.stuck) for episode in result.episodes]
    if result.is_cut:
        flags["cut"] = list(result.cut)
    table = Table(box=box.SIMPLE_HEAD)
    for heading in ("seed", "return", "length", *result.mean_metrics, *flags):
        table.add_column(Text(heading), justify="right")
    for index, episode in enumerate(result.episodes):
        metrics = (f"{episode.metrics[key]:g}" for key in result.mean_metrics)
        answers = ("yes" if column[index] else "no" for column in flags.values())
        table.add_row(str(seed + index), show_score(episode.score), str(episode.length), *metrics, *answers)
    return table
