"""The part of docs/results.md that is about MuJoCo."""

import json
import statistics
from collections.abc import Iterable

from zoo_step_time import MATMUL_RATES, PUBLISHED, STEP_TIMES

from canter.benchmarking.results import Result
from canter.common.tables import as_markdown
from canter.config.yaml_file import read_yaml

ZOO = read_yaml(PUBLISHED)["mujoco"]
ZEN_3_GFLOPS = 85
INTRODUCTION = """## MuJoCo

tqc's presets for these five envs share one recipe, which is also [its default for your own
env](configuration.md#a-preset-for-your-own-env). They differ only in the number of steps, `gamma` and `n_steps`. They
were tuned on other seeds than these. The `-v4` ids keep the Zoo's settings.

```sh
canter benchmark mujoco --n-jobs 2 --ledger docs/results/runs.jsonl
python utils/zoo_step_time.py --mujoco
```

- **Final model** is the median over the seeds of the final model's mean return on 20 fresh episodes.
- **The Zoo's sac** and **The Zoo's best**, of all its algorithms, are the scores of its published runs, one each.
  Those were on the `-v3` envs, which differ a little as tasks.
- **Minutes** are the median time of a run on one core, with its evaluations. **On a Zen 3** scales them by the core's
  speed at matrix products to one that does {zen_3} GFLOP/s. {rates}
- **The Zoo's minutes are derived.** They are the steps of its sac, a million or for Humanoid two, times the time of
  one step, which was measured on the same processor. The speed-up is given only where Canter reached that run's score.
"""
ABOUT_ANT = """Ant-v5 shows the agent 78 contact forces, which Ant-v4 leaves out. An actor that sees them often settles
on a slow, bouncing gait. The second row for Ant has the same preset, physics and reward, with
`--env-kwargs include_cfrc_ext_in_observation:False`. That is not the standard Ant-v5.
"""
FIGURE = "![Learning curves on MuJoCo, by seconds of training](results/mujoco.png)\n"


def section(groups: list[list[Result]]) -> list[str]:
    """Return its parts, for the seeds of each method on each env."""
    rates = json.loads(MATMUL_RATES.read_text())
    processors = sorted({str(run.processor) for runs in groups for run in runs})
    about_rates = " ".join(f"The {name} did {rates[name]}." for name in processors)
    introduction = INTRODUCTION.format(zen_3=ZEN_3_GFLOPS, rates=about_rates)
    return [introduction, table(groups), ABOUT_ANT, *about_missing(ZOO, groups), FIGURE]


def table(groups: list[list[Result]]) -> str:
    headings = ["Env", "Method", "Final model", "By seed", "The Zoo's sac", "The Zoo's best", "Steps", "Minutes"]
    headings += ["On a Zen 3", "The Zoo's minutes", "Speed-up"]
    return as_markdown(headings, list(map(_row, groups)))


def about_missing(envs: Iterable[str], groups: list[list[Result]]) -> list[str]:
    missing = ", ".join(env for env in envs if env not in {runs[0].env for runs in groups})
    return [f"These have not been run: {missing}.\n"] if missing else []


def median_score(runs: list[Result]) -> str:
    scores = [run.final.mean for run in runs if run.final]
    return _score(statistics.median(scores)) if len(scores) == len(runs) else "incomplete"


def by_seed(runs: list[Result]) -> str:
    return "; ".join(_score(run.final.mean) if run.final else run.status for run in runs)


def minutes(run: Result) -> float:
    return (run.seconds or 0) / 60


def minutes_on_zen_3(run: Result) -> float:
    rates: dict[str, float] = json.loads(MATMUL_RATES.read_text())
    return minutes(run) * rates[str(run.processor)] / ZEN_3_GFLOPS


def _score(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}"


def _row(runs: list[Result]) -> list[str]:
    first, zoo, step_times = runs[0], ZOO[runs[0].env], json.loads(STEP_TIMES.read_text())
    scores = [run.final.mean for run in runs if run.final]
    zoos = [zoo["steps"] * step_times[run.processor][run.env]["sac"] / 60_000 for run in runs]
    speed_up = statistics.median(theirs / minutes(run) for theirs, run in zip(zoos, runs, strict=True))
    return [
        first.task,
        first.method,
        median_score(runs),
        by_seed(runs),
        *(f"{each:,}" for each in (zoo["sac"], zoo["best"], first.steps)),
        *(f"{statistics.median(map(each, runs)):.1f}" for each in (minutes, minutes_on_zen_3)),
        f"{statistics.median(zoos):,.0f}",
        f"{speed_up:.0f}x" if scores and statistics.median(scores) >= zoo["sac"] else "",
    ]
