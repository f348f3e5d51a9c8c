"""What the runs of several seeds say about their end, on the command line and in Python."""

import statistics
from collections.abc import Iterator, Sequence

from canter.common.text import counted, show_score
from canter.training.seeds.running import SeedRun

Score = tuple[float, bool]  # a mean return, and whether an episode behind it was cut


def summary_of(runs: Sequence[SeedRun]) -> Iterator[str]:
    """A table with a row for each seed, then the mean over seeds of the final models, and that of the best ones."""
    finals, bests = [run.final for run in runs], list(map(_best_score, runs))
    rows = [["Seed", "Status", "Steps", "Final model", "Best model", "Run"]]
    for run, *scores in zip(runs, finals, bests, strict=True):
        steps = f"{run.record.step:,}" if run.record else "-"
        shown = (show_score(*score) if score else "-" for score in scores)
        rows.append([str(run.seed), run.status, steps, *shown, str(run.folder or "-")])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        aligned = (f"{cell:{side}{width}}" for cell, side, width in zip(row, "><>>><", widths, strict=True))
        yield "  ".join(aligned).rstrip()
    episodes = next((run.record.spec.eval_episodes for run in runs if run.record), 0)
    for model, column in (("final", finals), ("best", bests)):
        if known := [score for score in column if score]:
            yield f"Mean return of the {model} models: {_mean(known, len(runs))}"
    if any(finals):
        yield f"Each model played {counted(episodes, 'fresh episode')}. +/- is the standard deviation over seeds."


def failures_of(runs: Sequence[SeedRun]) -> str | None:
    failed = ", ".join(str(run.seed) for run in runs if run.error)
    count = sum(bool(run.error) for run in runs)
    return f"{count} of {counted(len(runs), 'seed')} failed ({failed}), as shown above." if count else None


def _best_score(run: SeedRun) -> Score | None:
    record = run.record
    if record is None or record.test_score is None or run.status != "finished":
        return None
    return record.test_score, record.test_score_cut


def _mean(scores: Sequence[Score], n_runs: int) -> str:
    values = [value for value, _ in scores]
    spread = statistics.stdev(values) if len(values) > 1 else None
    seeds = counted(n_runs, "seed") if len(values) == n_runs else f"only {len(values)} of {n_runs} seeds"
    return f"{show_score(statistics.fmean(values), any(is_cut for _, is_cut in scores), spread)}, over {seeds}"
