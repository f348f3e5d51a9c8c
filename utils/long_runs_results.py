"""The part of docs/results.md that is about longer runs on MuJoCo."""

from mujoco_results import about_missing, table

from canter.benchmarking.results import Result

ENVS = "HalfCheetah-v5", "Hopper-v5", "Ant-v5"
INTRODUCTION = """### In longer runs

On three envs, tqc's presets stay below the best score of all the Zoo's algorithms. These runs use the presets of tqc or
xqc with more steps, as `canter train -n` gives them. Their speed-ups are still over the Zoo's sac.

```sh
canter benchmark mujoco-long --n-jobs 2 --ledger docs/results/runs.jsonl
```
"""
FIGURE = "![Learning curves of longer runs on MuJoCo, by seconds of training](results/mujoco-long.png)\n"


def section(groups: list[list[Result]]) -> list[str]:
    """Return its parts, for the seeds of each method on each env."""
    return [INTRODUCTION, table(groups), *about_missing(ENVS, groups), FIGURE]
