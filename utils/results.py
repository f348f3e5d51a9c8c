"""Writes docs/results.md from the ledger of the suite `results`, and marks the suite's presets as measured or not."""

import itertools
import json
import math
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from zoo_step_time import FIGURES, PUBLISHED, STEP_TIMES

from canter.benchmarking.analysis import FEW_SEEDS
from canter.benchmarking.cells import cells_of
from canter.benchmarking.curves import arrival_of
from canter.benchmarking.ledger import Ledger
from canter.benchmarking.results import Comparison, Result
from canter.benchmarking.running import comparison_of
from canter.benchmarking.statistics import CONFIDENCE, estimate, mean
from canter.benchmarking.suite import read_suite
from canter.common.tables import as_markdown
from canter.config.presets import PRESETS
from canter.config.yaml_file import read_yaml

PAGE, LEDGER = FIGURES.with_suffix(".md"), FIGURES / "runs.jsonl"
ZOO = read_yaml(PUBLISHED)
# The suite's seeds had a say in this preset, so others decide whether it arrives.
UNSEEN_SEEDS = [3, 4, 5]
RECHECK: dict[str, Sequence[object]] = {"algos": ["td3"], "envs": ["Walker2DBulletEnv-v0"], "seeds": UNSEEN_SEEDS}
INTRODUCTION = """# Results

What the presets reach. These commands train what [the ledger](benchmarks.md#ledgers) lacks, and write this page:

```sh
canter benchmark results --n-jobs 2 --ledger docs/results/runs.jsonl
canter benchmark results {recheck} --n-jobs 2 --ledger docs/results/runs.jsonl
python utils/results.py
```

It holds {done} of these {planned} runs, and the rest have not been run. bc and marwil are not in the suite,
since they need [data](performance.md#learning-from-data), nor is ppo_mask.

A score is the best model's mean return over {episodes} fresh episodes. In brackets is a {confidence:.0%} bootstrap
interval over the seeds, which is too narrow below {few}. Seconds are medians, with evaluations and without the start of
the process. Each run had one thread, and shared two cores with another.

RL Zoo's figures are the published ones of its own presets: one run each, by the final model, and on LunarLander-v2.
"""
ABOUT_TARGETS = """## Time to a target

A run arrives at its first evaluation, of ten, that passes the target. The Zoo's time is derived, not measured: it is
the step at which its published run arrived, times the seconds per step of that preset. `python utils/zoo_step_time.py`
times those beside Canter's runs, on the same processor and one thread. They leave the Zoo's evaluations out, and
only Canter's runs [batch their calls to PyBullet](engine.md#pybullets-walkers). Figures are medians over the seeds.
Presets were tuned with other seeds. But seeds 0 to 2 served to choose td3's for Walker2D among three, so td3's
geometric mean takes the row of seeds 3 to 5.
"""


def recalled() -> tuple[Comparison, list[Result]]:
    """The runs that the ledger holds for today's presets, and all that are planned."""
    suite, ledger = read_suite(Path("results"), {}), Ledger(LEDGER)
    parts = suite, read_suite(Path("results"), RECHECK)
    comparison = comparison_of([cell for part in parts for cell in cells_of(part, "results", [], None)], suite)
    planned = comparison.results
    comparison.results = [result for result in planned if ledger.recall(result, comparison)]
    return comparison, planned


def groups(comparison: Comparison, planned: Sequence[Result]) -> Iterator[list[Result]]:
    """The seeds of each method on each task, in the suite's order."""
    pairs = dict.fromkeys((result.method, result.task) for result in planned)
    return filter(None, itertools.starmap(comparison.runs, pairs))


def score_row(runs: list[Result], comparison: Comparison, processors: list[str]) -> list[str]:
    first = runs[0]
    value, low, high = estimate(mean, [comparison.scores(first.method, first.task)])
    published = ZOO["scores"].get(first.env, {}).get(first.algo)
    return [
        first.method,
        f"{value:,.0f}" + ("" if low is None else f" [{low:,.0f}, {high:,.0f}]"),
        "; ".join(f"{run.score.mean:,.0f}" if run.score else run.status for run in runs),
        f"{statistics.median(run.steps or 0 for run in runs):,.0f}",
        f"{statistics.median(run.seconds or 0 for run in runs):,.0f}",
        ", ".join(sorted({str(processors.index(str(run.processor)) + 1) for run in runs})),
        f"{published[0]:,.0f} after {published[1]}" if published else "",
    ]


def zoo_seconds(run: Result) -> dict[str, float]:
    """To the target, by algorithm, on the run's processor."""
    milliseconds = json.loads(STEP_TIMES.read_text()).get(run.processor, {}).get(run.env, {})
    return {algo: ZOO["steps_to_target"][run.env][algo] * each / 1000 for algo, each in milliseconds.items()}


def target_row(runs: list[Result]) -> tuple[list[str], float]:
    """With how many times sooner than the Zoo they arrived, which is 0 if they did not or it was not timed."""
    first, arrivals = runs[0], [arrival_of(run, "return") for run in runs]
    row = [first.env, f"{first.target:,.0f}", first.method, "; ".join(str(run.seed) for run in runs)]
    row += ["; ".join(_whole(steps / 1000, "k") for steps, _ in arrivals)]
    row += [_whole(statistics.median(seconds for _, seconds in arrivals))]
    zoos = [zoo_seconds(run) for run in runs]
    if not all(zoos):
        return [*row, "not timed", "", ""], 0
    fastest = min(zoos[0], key=zoos[0].__getitem__)
    same, best = (
        statistics.median(zoo[algo] / arrival.seconds for zoo, arrival in zip(zoos, arrivals, strict=True))
        for algo in (first.algo, fastest)
    )
    row += [_whole(statistics.median(zoo[first.algo] for zoo in zoos))]
    return [*row, f"{same:.1f}x" if same else "", f"{best:.1f}x ({fastest})" if best else ""], same


def targets_section(timed: list[list[Result]]) -> list[str]:
    rows = [target_row(runs) for runs in timed]
    headings = ["Env", "Target", "Algorithm", "Seeds", "Steps", "Seconds", "The Zoo's seconds", "Sooner"]
    parts = [ABOUT_TARGETS, as_markdown([*headings, "Than its fastest preset"], [row for row, _ in rows])]
    for algo in dict.fromkeys(runs[0].algo for runs in timed):
        by_env = {runs[0].env: ratio for runs, (_, ratio) in zip(timed, rows, strict=True) if runs[0].algo == algo}
        ratios = by_env.values()  # of an env's rows, the last counts
        if len(ratios) == len(ZOO["steps_to_target"]) and all(ratios):
            parts.append(f"By the geometric mean, {algo} is **{statistics.geometric_mean(ratios):.1f}x** sooner.\n")
    return parts


def page(comparison: Comparison, planned: Sequence[Result]) -> str:
    counts = {"done": len(comparison.results), "planned": len(planned), "episodes": comparison.episodes}
    processors = sorted({str(result.processor) for result in comparison.results})
    recheck = " ".join(f"--{key} {' '.join(map(str, values))}" for key, values in RECHECK.items())
    parts = [INTRODUCTION.format(**counts, recheck=recheck, confidence=CONFIDENCE, few=FEW_SEEDS)]
    parts.append(as_markdown(["CPU", "Is"], [[str(number), name] for number, name in enumerate(processors, 1)]))
    headings = ["Algorithm", "Score", "By seed", "Steps", "Seconds", "CPU", "RL Zoo"]
    for env, methods in itertools.groupby(groups(comparison, planned), lambda runs: runs[0].env):
        parts += [f"## {env}\n", as_markdown(headings, [score_row(runs, comparison, processors) for runs in methods])]
    timed = [
        list(part)
        for runs in groups(comparison, planned)
        if runs[0].target is not None
        for _, part in itertools.groupby(runs, lambda run: run.seed in UNSEEN_SEEDS)
    ]
    return "\n".join(parts + (targets_section(timed) if timed else []))


def marked_presets(comparison: Comparison, planned: Sequence[Result]) -> dict[Path, str]:
    """Each file as it should be."""
    measured, texts = {(result.method, result.env) for result in comparison.results}, dict[Path, str]()
    for result in (result for result in planned if result.method == result.algo):
        path, mark = PRESETS / f"{result.algo}.yml", "un" * ((result.algo, result.env) not in measured) + "measured"
        heading = rf"(?m)^({re.escape(result.env)}:.*  # )(un)?measured"
        texts[path] = re.sub(heading, rf"\g<1>{mark}", texts.get(path) or path.read_text())
    return texts


def _whole(value: float, unit: str = "") -> str:
    return "never" if math.isinf(value) else f"{value:,.0f}{unit}"


def files() -> dict[Path, str]:
    comparison, planned = recalled()
    return {PAGE: page(comparison, planned), **marked_presets(comparison, planned)}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
