"""The part of docs/results.md that is about Atari."""

import json
import statistics

from mujoco_results import about_missing, by_seed, median_score, minutes, minutes_on_zen_3
from zoo_step_time import PONG, PUBLISHED, STEP_TIMES

from canter.benchmarking.results import Result
from canter.common.tables import as_markdown
from canter.config.yaml_file import read_yaml

ZOO = read_yaml(PUBLISHED)["atari"]
INTRODUCTION = """## Atari

These are ppo's runs with [`-conf atari-quick`](images.md#atari). Its settings are the same for every game, apart from
the steps and the evaluations. They were tuned on Pong and Breakout with other seeds than these, except Pong's number of
steps: with 450,000, these seeds stay below 18. Pong's runs had both cores, as `canter train` gives them, and the
others had one core each.

```sh
canter benchmark atari-quick --envs PongNoFrameskip-v4 --n-jobs 1 --num-threads 2 --vec-env split \
--ledger docs/results/runs.jsonl
canter benchmark atari-quick --n-jobs 2 --ledger docs/results/runs.jsonl
python utils/zoo_step_time.py --atari
```

**The Zoo's ppo** is the score of its one published run of 10 million steps, with 84x84 frames and SB3's CNN. Its
minutes are derived from the time of a step on both cores. Its Pong run reached 18 after a fifth of them. As in the Zoo,
actions are sampled when a model is scored. The other columns are as for MuJoCo.
"""
FIGURE = "![Learning curves on Atari, by seconds of training](results/atari-quick.png)\n"
ZOO_STEPS = 10_000_000


def section(groups: list[list[Result]]) -> list[str]:
    """Return its parts, for the seeds on each game."""
    headings = ["Env", "Final model", "By seed", "The Zoo's ppo", "Steps", "Threads", "Minutes", "On a Zen 3"]
    headings += ["The Zoo's minutes"]
    return [INTRODUCTION, as_markdown(headings, list(map(_row, groups))), *about_missing(ZOO, groups), FIGURE]


def _row(runs: list[Result]) -> list[str]:
    first = runs[0]
    # The Zoo's preset is the same for every game, and nearly all of its time is the network's.
    milliseconds = json.loads(STEP_TIMES.read_text())[first.processor][PONG]["ppo"]
    return [
        first.env,
        median_score(runs),
        by_seed(runs),
        *(f"{each:,}" for each in (ZOO[first.env], first.steps)),
        str(first.computing).split()[-2],  # it ends with "2 threads"
        *(f"{statistics.median(map(each, runs)):.1f}" for each in (minutes, minutes_on_zen_3)),
        f"{ZOO_STEPS * milliseconds / 60_000:,.0f}",
    ]
