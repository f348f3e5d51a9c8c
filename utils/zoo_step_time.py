"""Times a step of RL Zoo's presets for the walkers, for docs/results.md. It needs the `peers` extra.

As in a benchmark, each run has one thread. Keep the other cores as busy as they were for Canter's runs.
"""

import argparse
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from speed import ZOO
from timed_run import timed_run

from canter.algos.registry import find_algo
from canter.common.machine import processor_name
from canter.config.yaml_file import read_yaml

FIGURES = Path(__file__).parents[1] / "docs" / "results"
PUBLISHED, STEP_TIMES = FIGURES / "zoo.yml", FIGURES / "zoo_milliseconds.json"
# The second half of a run is timed. For an on-policy algorithm, that is whole rollouts with their updates.
OFF_POLICY_STEPS, ON_POLICY_STEPS = 800, 16_384


def milliseconds_per_step(algo: str, env: str) -> float:
    is_off_policy = find_algo(algo).off_policy
    steps = OFF_POLICY_STEPS if is_off_policy else ON_POLICY_STEPS
    flags = ["--algo", algo, "--env", env, "-n", steps, "--save-freq", steps // 2, "--eval-freq", -1, "--verbose", 0]
    flags += ["--num-threads", 1]
    if is_off_policy:
        flags += ["-params", f"learning_starts:{steps * 3 // 8}"]
    with tempfile.TemporaryDirectory() as folder:
        run = timed_run(Path(folder), *flags, program=ZOO)
        return round(2000 * (run.seconds_to(steps) - run.seconds_to(steps // 2)) / steps, 2)


def main() -> None:
    published = read_yaml(PUBLISHED)["steps_to_target"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", choices=published, default=list(published))
    parser.add_argument("--n-jobs", type=int, default=2)
    args = parser.parse_args()
    for env in args.envs:
        with ThreadPoolExecutor(args.n_jobs) as pool:
            times = list(pool.map(milliseconds_per_step, algos := list(published[env]), [env] * len(algos)))
        known = json.loads(STEP_TIMES.read_text())
        known.setdefault(processor_name(), {})[env] = dict(zip(algos, times, strict=True))
        STEP_TIMES.write_text(json.dumps(known, indent=1) + "\n")


if __name__ == "__main__":
    main()
