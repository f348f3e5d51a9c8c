"""The part of docs/results.md that is about MuJoCo in 100,000 steps."""

import statistics

from mujoco_results import about_missing, by_seed, median_score, minutes

from canter.benchmarking.results import Result
from canter.common.tables import as_markdown

# The mean returns that have been published for SAC and XQC at 100,000 steps, on the v4 envs.
PUBLISHED = {
    "HalfCheetah-v5": (6156, 8597),
    "Hopper-v5": (1103, 2828),
    "Walker2d-v5": (690, 3612),
    "Ant-v5": (747, 3018),
    "Humanoid-v5": (632, 3265),
}
INTRODUCTION = """### In 100,000 steps

If your env's steps are expensive, the score after few steps matters more than the minutes. This table compares the
presets of [xqc](xqc.md) with tqc's, when both get 100,000 steps. xqc's make four times as many updates in those steps,
so the table compares the presets and not only the algorithms.

```sh
canter benchmark mujoco-100k --n-jobs 2 --ledger docs/results/runs.jsonl
```

The published scores are for the `-v4` envs, in the course of runs of a million steps. XQC's (Palenicek et al., 2025)
are for networks of its published size, with two updates a step.
"""
FIGURE = "![Learning curves on MuJoCo in the first 100,000 steps](results/mujoco-100k.png)\n"


def section(groups: list[list[Result]]) -> list[str]:
    """Return its parts, for the seeds of each method on each env."""
    headings = ["Env", "Method", "Final model", "By seed", "Published SAC", "Published XQC", "Minutes"]
    return [INTRODUCTION, as_markdown(headings, list(map(_row, groups))), *about_missing(PUBLISHED, groups), FIGURE]


def _row(runs: list[Result]) -> list[str]:
    env, taken = runs[0].env, statistics.median(map(minutes, runs))
    published = (f"{each:,}" for each in PUBLISHED[env])
    return [env, runs[0].method, median_score(runs), by_seed(runs), *published, f"{taken:.1f}"]
