"""The part of docs/results.md that is about tqc's default on envs that it was not tuned on."""

import statistics

import gymnasium as gym
from mujoco_results import by_seed, median_score, minutes
from zoo_step_time import PUBLISHED

from canter.benchmarking.results import Result
from canter.common.tables import as_markdown
from canter.config.yaml_file import read_yaml

ZOO = read_yaml(PUBLISHED)["box2d"]
INTRODUCTION = """## tqc's default on other envs

These envs took no part in tuning [tqc's default](configuration.md#a-preset-for-your-own-env), so they show what to
expect on an env of your own. Each run has 500,000 steps, half of the default's, and no other setting is changed.

```sh
canter benchmark tqc-default --n-jobs 2 --ledger docs/results/runs.jsonl
```

**Solved at** is the `reward_threshold` that Gymnasium registers for the env. **The Zoo's tqc** is its published run of
as many steps, with a preset made for that env. The other columns are as for MuJoCo.
"""
FIGURE = "![Learning curves of tqc's default on four other envs](results/tqc-default.png)\n"


def section(groups: list[list[Result]]) -> list[str]:
    """Return its parts, for the seeds on each env."""
    headings = ["Env", "Final model", "By seed", "Solved at", "The Zoo's tqc", "Minutes"]
    return [INTRODUCTION, as_markdown(headings, list(map(_row, groups))), FIGURE]


def _row(runs: list[Result]) -> list[str]:
    env, taken = runs[0].env, statistics.median(map(minutes, runs))
    references = f"{gym.spec(env).reward_threshold:,g}", str(ZOO.get(env, ""))
    return [env, median_score(runs), by_seed(runs), *references, f"{taken:.1f}"]
