"""The part of docs/results.md that is about MuJoCo."""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from zoo_step_time import FIGURES, MATMUL_RATES, PUBLISHED, STEP_TIMES

from canter.benchmarking.results import Result
from canter.common.tables import as_markdown
from canter.config.yaml_file import read_yaml

ZOO = read_yaml(PUBLISHED)["mujoco"]
ZEN_3_GFLOPS = 85
INTRODUCTION = """## MuJoCo

tqc's presets for these five envs share one recipe, which is also [its default for your own
env](configuration.md#a-preset-for-your-own-env). They differ only in the number of steps, `gamma` and `n_steps`. They
were tuned on other seeds than these.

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
FIGURE = "![Learning curves on MuJoCo, by seconds of training](results/mujoco.png)\n"


def section(groups: list[list[Result]]) -> list[str]:
    """Return its parts, for the seeds of each method on each env."""
    rates = json.loads(MATMUL_RATES.read_text())
    processors = sorted({str(run.processor) for runs in groups for run in runs})
    about_rates = " ".join(f"The {name} did {rates[name]}." for name in processors)
    headings = ["Env", "Method", "Final model", "By seed", "The Zoo's sac", "The Zoo's best", "Steps", "Minutes"]
    headings += ["On a Zen 3", "The Zoo's minutes", "Speed-up"]
    table = as_markdown(headings, [_row(runs, rates) for runs in groups])
    missing = ", ".join(env for env in ZOO if env not in {runs[0].env for runs in groups})
    about_missing = [f"These have not been run: {missing}.\n"] if missing else []
    return [INTRODUCTION.format(zen_3=ZEN_3_GFLOPS, rates=about_rates), table, *about_missing, FIGURE]


def draw(groups: list[list[Result]], ledger: Path) -> None:
    """Take the figure from the benchmark's own report on the envs that are in the ledger."""
    envs = dict.fromkeys(runs[0].env for runs in groups)
    with tempfile.TemporaryDirectory() as folder:
        words = "benchmark", "mujoco", "--envs", *envs, "--ledger", str(ledger), "-o", folder
        subprocess.run([sys.executable, "-m", "canter", *words], check=True)
        shutil.copy(Path(folder, "figures", "curves_by_seconds.png"), FIGURES / "mujoco.png")


def _row(runs: list[Result], rates: dict[str, float]) -> list[str]:
    first, zoo, step_times = runs[0], ZOO[runs[0].env], json.loads(STEP_TIMES.read_text())
    scores = [run.final.mean for run in runs if run.final]
    minutes = [(run.seconds or 0) / 60 for run in runs]
    scaled = [each * rates[str(run.processor)] / ZEN_3_GFLOPS for each, run in zip(minutes, runs, strict=True)]
    zoos = [zoo["steps"] * step_times[run.processor][run.env]["sac"] / 60_000 for run in runs]
    speed_up = statistics.median(theirs / ours for theirs, ours in zip(zoos, minutes, strict=True))
    return [
        first.env,
        first.method,
        f"{statistics.median(scores):,.0f}" if len(scores) == len(runs) else "incomplete",
        "; ".join(f"{run.final.mean:,.0f}" if run.final else run.status for run in runs),
        *(f"{each:,}" for each in (zoo["sac"], zoo["best"], first.steps)),
        *(f"{statistics.median(each):.1f}" for each in (minutes, scaled)),
        f"{statistics.median(zoos):,.0f}",
        f"{speed_up:.0f}x" if scores and statistics.median(scores) >= zoo["sac"] else "",
    ]
