"""The flags that say where many runs execute."""

import argparse
from typing import Any

from canter.cli.parsing import integer, positive
from canter.common.errors import CanterError
from canter.common.machine import usable_cores
from canter.training.pools.jobs import Workforce

MOST_JOBS = 4096  # each has a thread in the command


def add_worker_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("workers").add_argument
    add(
        "--n-jobs",
        type=integer(-1),
        metavar="N",
        help="runs at a time; -1 for one per core (default: 1; on Ray, all that fit)",
    )
    add("--ray", metavar="ADDRESS", help="the Ray cluster to use, or 'local'")
    add(
        "--gpus-per-job",
        type=positive,
        metavar="SHARE",
        help="GPUs to ask Ray for, such as 0.5. CPUs follow --num-threads",
    )


def take_workforce(options: dict[str, Any]) -> Workforce:
    """Removes its flags from `options`. Each run gets one thread unless told otherwise, so that runs do not compete."""
    n_jobs, ray, gpus = map(options.pop, ("n_jobs", "ray", "gpus_per_job"))
    if n_jobs == 0 or (n_jobs or 1) > MOST_JOBS:
        raise CanterError(f"--n-jobs should be from 1 to {MOST_JOBS:,}, or -1 for one per core.")
    threads = options["num_threads"] = options.get("num_threads") or 1
    if n_jobs == -1:
        n_jobs = None if ray else max(usable_cores() // threads, 1)
    return Workforce(n_jobs, ray, threads, gpus or 0.0)
