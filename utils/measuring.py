"""What the measuring scripts share: scoring a run, and printing a Markdown table row by row."""

import contextlib
from pathlib import Path

import canter
from canter.agent.evaluation import Evaluation, evaluate
from canter.runs.folder import Which


def score(run: Path, episodes: int, which: Which = "best") -> Evaluation:
    """Evaluate from seed 0 on. A run draws its own seeds from 2**31, so these episodes are fresh."""
    agent = canter.load(run, which)
    with contextlib.closing(agent.make_env()) as env:
        return evaluate(agent, [env], episodes, seed=0)


def print_row(*cells: object) -> None:
    print("|", *(f"{cell} |" for cell in cells), flush=True)


def print_headings(*headings: str) -> None:
    print_row(*headings)
    print("|---" * len(headings) + "|")
