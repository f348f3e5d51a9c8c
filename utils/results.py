"""Writes docs/results.md from the ledger of its suites, and marks their presets as measured or not."""

import itertools
import json
import math
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import atari_results
import few_steps_results
import long_runs_results
import mujoco_results
import numpy as np
import untuned_results
from zoo_step_time import FIGURES, PUBLISHED, STEP_TIMES

from canter.benchmarking.analysis import Analysis
from canter.benchmarking.cells import cells_of
from canter.benchmarking.curves import time_to_target
from canter.benchmarking.ledger import Ledger
from canter.benchmarking.plan import comparison_of
from canter.benchmarking.results import Comparison, Result
from canter.benchmarking.statistics import CONFIDENCE, FEW_SEEDS, estimate, mean
from canter.benchmarking.suite import read_suite
from canter.common.tables import as_markdown
from canter.common.text import counted
from canter.config.presets import PRESETS
from canter.config.yaml_file import read_yaml

PAGE, LEDGER = FIGURES.with_suffix(".md"), FIGURES / "runs.jsonl"
ZOO = read_yaml(PUBLISHED)
# The suite's seeds had a say in this preset, so others decide whether it arrives.
UNSEEN_SEEDS = [3, 4, 5]
RECHECK: dict[str, Sequence[object]] = {"algos": ["td3"], "envs": ["Walker2DBulletEnv-v0"], "seeds": UNSEEN_SEEDS}
# The suites that have a section of their own, each with the figure of its report that the section shows.
SECTIONS = {
    "mujoco": (mujoco_results, "curves_by_seconds"),
    "mujoco-long": (long_runs_results, "curves_by_seconds"),
    "mujoco-100k": (few_steps_results, "curves"),
    "tqc-default": (untuned_results, "curves"),
    "atari-quick": (atari_results, "curves_by_seconds"),
}
INTRODUCTION = """# Results

This page shows the scores that Canter's presets reach, and how long they train, beside RL Zoo's published scores.

It is generated from a [ledger](benchmarks.md#ledgers), a file with one line for each finished benchmark run. The
commands below train only the runs that it lacks, and `python utils/results.py` rewrites the page. The
processor that calls itself AMD EPYC (family 26) is the Zen 5 of the other pages.
"""
ABOUT_OTHERS = """## Classic control, Aida and PyBullet's walkers

The ledger holds {done} of the {planned} planned runs.

```sh
canter benchmark results --n-jobs 2 --ledger docs/results/runs.jsonl
canter benchmark results {recheck} --n-jobs 2 --ledger docs/results/runs.jsonl
```

The suite leaves out ppo_mask. It also leaves out bc and marwil, which need a dataset: their scores are in
[Performance](performance.md#learning-from-data).

On PyBullet's walkers, tqc's presets have the recipe of its MuJoCo presets. The rewards there allow odd gaits, and all
three seeds of its HalfCheetah lean on their heads. [The gallery's](gallery.md) walkers used `-conf tqc-gsde` instead.

### How to read the tables

- **Final model** is the final model's mean return. Here it is averaged over the seeds, where the tables above give
  medians. The brackets hold a {confidence:.0%} bootstrap confidence interval, which is too narrow with
  fewer than {few} seeds.
- For {old} of the runs, the ledger has no score of the final model on fresh episodes. Their **Final model** is
  the evaluation at the run's last step. It played only {eval_episodes} episodes, the same ones for each algorithm
  with that seed, so their luck does not average out. The note under each table estimates it, from the few runs in
  which one model played both kinds of episodes. A lead over the Zoo that is smaller than that shows nothing.
- **RL Zoo** is the Zoo's published score for its own preset: the final model of one run, played for about 150,000
  steps. Compare it only with **Final model**. Its LunarLander scores are for LunarLander-v2.
- **Best model** is the mean return, over {episodes} fresh episodes, of the checkpoint that had the best evaluation.
  A run that collapses keeps its best model, so this column would flatter Canter beside the Zoo's.
- **Steps** and **Seconds** are medians over the seeds. Seconds include evaluations, but not the start of the process.
  Each run had one thread, and shared two cores with another run. So td3 takes longer on Aida here than in
  [Performance](performance.md#aida), where it had both cores of a newer CPU.
- **CPU** is the processor that the seeds ran on, by its number in this table. Compare seconds only on the same one.
"""
ABOUT_LUCK = "The same model's score on the evaluation episodes differs from that on fresh ones by"
ABOUT_TARGETS = """### Time to a target

This table compares how long Canter and RL Zoo train before they reach a target return on PyBullet's walkers. The
targets were fixed before Canter's presets were tuned, at 68% to 86% of the Zoo's best final score.

- **Steps** and **Seconds** are those of the first evaluation that reaches the target. A run has ten evaluations. Steps
  are given for each seed, and times and speed-ups are medians over the seeds. A run may fall below the target again, as
  the final models above show.
- **The Zoo's seconds are derived, not measured.** They are the step at which its published run reached the target,
  times the seconds per step of its preset. `python utils/zoo_step_time.py` timed those steps on the same processor as
  Canter's runs, with one thread and without evaluations. So two rows for one env and algorithm differ in this column
  if their seeds ran on different processors.
- **The speed-ups** are over the Zoo's preset for the same algorithm, and over whichever of its presets reaches the
  target soonest. Below 1, the Zoo is faster. Only Canter's runs
  [batch their calls to PyBullet](engine.md#pybullets-walkers).

The presets were tuned on other seeds than these, with one exception: seeds 0 to 2 were used to choose td3's Walker2D
preset from three candidates. So it also has a row for seeds 3 to 5.
"""


def recalled(name: str, *extras: Mapping[str, object]) -> tuple[Comparison, list[Result]]:
    """A suite's runs that the ledger holds for today's presets, and all that are planned. `extras` add variants."""
    parts, ledger = [read_suite(Path(name), given) for given in ({}, *extras)], Ledger(LEDGER)
    comparison = comparison_of([cell for part in parts for cell in cells_of(part, name, [], None)], parts[0])
    planned, comparison.model = comparison.results, "best"  # which every line has a score of
    comparison.results = [result for result in planned if ledger.recall(result, comparison)]
    return comparison, planned


def groups(comparison: Comparison, planned: Sequence[Result]) -> Iterator[list[Result]]:
    """The seeds of each method on each task, in the suite's order."""
    pairs = dict.fromkeys((result.method, result.task) for result in planned)
    return filter(None, itertools.starmap(comparison.runs, pairs))


def final_return(run: Result) -> float | None:
    """On fresh episodes if the ledger has that, or else in an evaluation at the run's last step."""
    if run.final:
        return run.final.mean
    curve = run.kept_curve
    return float(curve[2, -1]) if run.best and curve is not None and curve[0, -1] == run.steps else None


def score_row(runs: list[Result], best: Analysis, processors: list[str]) -> list[str]:
    first, finals = runs[0], [final_return(run) for run in runs]
    published = ZOO["scores"].get(first.env, {}).get(first.algo)
    return [
        first.method,
        "incomplete" if None in finals else _with_interval(np.array(finals)),
        "; ".join(run.status if each is None else f"{each:,.0f}" for run, each in zip(runs, finals, strict=True)),
        f"{published[0]:,.0f} after {published[1]}" if published else "",
        _with_interval(best.scores(first.method, first.task)),
        f"{statistics.median(run.steps or 0 for run in runs):,.0f}",
        f"{statistics.median(run.seconds or 0 for run in runs):,.0f}",
        ", ".join(sorted({str(processors.index(str(run.processor)) + 1) for run in runs})),
    ]


def about_luck(runs: list[Result]) -> list[str]:
    """Where the last evaluation chose the best model, one model played both those episodes and the fresh ones."""
    gaps = [
        curve[2, -1] - run.best.mean
        for run in runs
        if run.best
        and not run.final
        and (curve := run.kept_curve) is not None
        and curve[2].argmax() == len(curve[2]) - 1
    ]
    where = f"over {counted(len(gaps), 'run')} whose final model was also the best"
    return [f"{ABOUT_LUCK} {np.median(gaps):+z,.0f} (the median {where}).\n"] if gaps else []


def zoo_seconds(run: Result) -> dict[str, float]:
    """To the target, by algorithm, on the run's processor."""
    milliseconds = json.loads(STEP_TIMES.read_text()).get(run.processor, {}).get(run.env, {})
    return {algo: ZOO["steps_to_target"][run.env][algo] * each / 1000 for algo, each in milliseconds.items()}


def target_row(runs: list[Result]) -> tuple[list[str], float]:
    """With how many times sooner than the Zoo they arrived, which is 0 if they did not or it was not timed."""
    first, arrivals = runs[0], [time_to_target(run, "return") for run in runs]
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
    headings = ["Env", "Target", "Algorithm", "Seeds", "Steps", "Seconds", "The Zoo's seconds", "Speed-up"]
    parts = [ABOUT_TARGETS, as_markdown([*headings, "Over its fastest preset"], [row for row, _ in rows])]
    for algo in dict.fromkeys(runs[0].algo for runs in timed):
        by_env = {runs[0].env: ratio for runs, (_, ratio) in zip(timed, rows, strict=True) if runs[0].algo == algo}
        ratios = by_env.values()  # of an env's rows, the last counts
        if len(ratios) == len(ZOO["steps_to_target"]) and all(ratios):
            speed_up = statistics.geometric_mean(ratios)
            parts.append(f"The geometric mean of {algo}'s speed-ups over the Zoo's {algo} is **{speed_up:.1f}x**.\n")
    return parts


def page(comparison: Comparison, planned: Sequence[Result], first_sections: Sequence[str]) -> str:
    counts = {"done": len(comparison.results), "planned": len(planned), "episodes": comparison.episodes}
    processors = sorted({str(result.processor) for result in comparison.results})
    recheck = " ".join(f"--{key} {' '.join(map(str, values))}" for key, values in RECHECK.items())
    old = [run.spec.eval_episodes for run in comparison.results if run.spec and run.best and not run.final]
    about_old = {"old": len(old), "eval_episodes": " or ".join(map(str, sorted(set(old))))}
    parts = [INTRODUCTION, *first_sections]
    parts.append(ABOUT_OTHERS.format(**counts, **about_old, recheck=recheck, confidence=CONFIDENCE, few=FEW_SEEDS))
    parts.append(as_markdown(["CPU", "Processor"], [[str(number), name] for number, name in enumerate(processors, 1)]))
    headings = ["Algorithm", "Final model", "By seed", "RL Zoo", "Best model", "Steps", "Seconds", "CPU"]
    best = Analysis(comparison)
    for env, methods in itertools.groupby(groups(comparison, planned), lambda runs: runs[0].env):
        parts += [f"### {env}\n", as_markdown(headings, [score_row(runs, best, processors) for runs in methods])]
        parts += about_luck([run for run in comparison.results if run.env == env])
    timed = [
        list(part)
        for runs in groups(comparison, planned)
        if runs[0].target is not None
        for _, part in itertools.groupby(runs, lambda run: run.seed in UNSEEN_SEEDS)
    ]
    return "\n".join(parts + (targets_section(timed) if timed else []))


def marked_presets(done: Sequence[Result], planned: Sequence[Result]) -> dict[Path, str]:
    """Each file as it should be."""
    measured, texts = {(result.method, result.env) for result in done}, dict[Path, str]()
    for result in (result for result in planned if result.method == result.algo):
        path, mark = PRESETS / f"{result.algo}.yml", "un" * ((result.algo, result.env) not in measured) + "measured"
        heading = rf"(?m)^({re.escape(result.env)}:.*  # )(un)?measured"
        texts[path] = re.sub(heading, rf"\g<1>{mark}", texts.get(path) or path.read_text())
    return texts


def _with_interval(scores: np.ndarray) -> str:
    value, low, high = estimate(mean, [scores])
    return f"{value:,.0f}" + ("" if low is None else f" [{low:,.0f}, {high:,.0f}]")


def _whole(value: float, unit: str = "") -> str:
    return "never" if math.isinf(value) else f"{value:,.0f}{unit}"


def files() -> dict[Path, str]:
    suites = {name: recalled(name) for name in SECTIONS}
    shown = [(module, list(groups(*suites[name]))) for name, (module, _) in SECTIONS.items()]
    parts = [part for module, runs in shown if runs for part in module.section(runs)]
    suites["results"] = recalled("results", RECHECK)
    done = [run for comparison, _ in suites.values() for run in comparison.results]
    planned = [run for _, planned in suites.values() for run in planned]
    return {PAGE: page(*suites["results"], parts), **marked_presets(done, planned)}


def draw(suite: str, figure: str) -> None:
    """Take the figure from the benchmark's own report, on the envs that need no more training."""
    comparison, planned = recalled(suite)
    unfinished = {run.env for run in planned if run not in comparison.results}
    if envs := dict.fromkeys(run.env for run in planned if run.env not in unfinished):
        with tempfile.TemporaryDirectory() as folder:
            words = "benchmark", suite, "--envs", *envs, "--ledger", str(LEDGER), "-o", folder
            subprocess.run([sys.executable, "-m", "canter", *words], check=True)
            shutil.copy(Path(folder, "figures", f"{figure}.png"), FIGURES / f"{suite}.png")


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
    for name, (_, figure) in SECTIONS.items():
        draw(name, figure)
