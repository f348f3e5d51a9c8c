"""Measure the share of a run's CPU time that writing progress.csv takes, where rows are most frequent.

    python utils/metrics_cost.py [--seeds 0 1 2]

Both times come from one run, so they compare on a busy machine too. The run's time starts after its first 2,000 steps,
which leaves out the imports and the compiling, and it has no evaluations. All of that makes the share larger.
"""

import argparse
import contextlib
import functools
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measuring import print_headings, print_row

import canter
from canter.common.machine import processor_name
from canter.common.patching import replaced
from canter.runs.metrics import PROGRESS, read_table
from canter.training.metrics import MetricsLog

# Each with its --log-interval and its steps. DQN logs most often early on, while its episodes are short.
CASES = [("a2c", 1, 50_000), ("a2c", -1, 50_000), ("ppo", -1, 30_000), ("dqn", -1, 10_000), ("dqn", 1, 10_000)]
TIMED = ("write", "add_row", "unwritten", "flush", "_take_dumps")  # all but the writer's checks at each step
WARM_UP_STEPS = 2000


class Stopwatch:
    """Sums the CPU time of the writer's calls, from the first row after the warm-up on."""

    def __init__(self) -> None:
        self.seconds, self.first_step, self.started = 0.0, 0, 0.0
        self.writer: Any = None
        self._is_running = False

    def timed(self, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(writer: Any, *args: Any) -> Any:
            if not self.writer and (step := writer._model.num_timesteps) > WARM_UP_STEPS and writer._model._n_updates:
                self.writer, self.first_step, self.started = writer, step, time.process_time()
            if self._is_running or not self.writer:
                return method(writer, *args)
            self._is_running, started = True, time.thread_time()
            try:
                return method(writer, *args)
            finally:
                self.seconds += time.thread_time() - started
                self._is_running, self.ended = False, time.process_time()

        return call

    def seconds_of_checks(self) -> float:
        """A clock costs more than these calls do, so they are timed in a loop, as if a rollout ended at every step."""
        writer = self.writer
        calls = (writer._model.num_timesteps - self.first_step) // writer._model.n_envs
        return timeit.timeit(
            lambda: (writer.on_step(0, 0.0), writer.follow_logger()), timer=time.thread_time, number=calls
        )


def measure(algo: str, log_interval: int, steps: int, seed: int) -> tuple[float, int, float]:
    """Return the writer's share, the rows, and the run's CPU seconds."""
    watch = Stopwatch()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as cleanup:
        for name in TIMED:
            cleanup.enter_context(replaced(MetricsLog, name, watch.timed(getattr(MetricsLog, name))))
        options = {"engine": "jax", "eval_episodes": 0, "verbose": 0, "log_interval": log_interval}
        run = canter.train(algo, "CartPole-v1", n_timesteps=steps, seed=seed, log_folder=folder, **options)
        rows = len(read_table(Path(run, PROGRESS)).rows)
    total = watch.ended - watch.started
    return (watch.seconds + watch.seconds_of_checks()) / total, rows, total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    print(processor_name())
    print_headings("Algorithm", "`--log-interval`", "Steps", "Share of CPU time, by seed", "Rows", "CPU seconds")
    for algo, log_interval, steps in CASES:
        shares, rows, seconds = zip(*(measure(algo, log_interval, steps, seed) for seed in args.seeds), strict=True)
        print_row(
            algo,
            "default" if log_interval == -1 else log_interval,
            f"{steps:,}",
            ", ".join(f"{share:.2%}" for share in shares),
            ", ".join(map(str, rows)),
            ", ".join(f"{each:.1f}" for each in seconds),
        )


if __name__ == "__main__":
    main()
