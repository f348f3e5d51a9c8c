"""Measures the tables of docs/learners.md: python utils/learners.py. It needs Linux, and two cores that are idle."""

import argparse
import os
import statistics
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from canter.common.processes.children import WorkerProcess, close_workers
from canter.config.spec import RunSpec
from canter.learners.group import Address, Group, meeting_point
from canter.training.outputs import Outputs, RunObserver
from canter.training.train import train
from canter.vec_env.cluster import LOOPBACK

ENV = "HalfCheetahBulletEnv-v0"
NETWORK: dict[str, Any] = {"policy_kwargs": {"net_arch": [256, 256]}}
# Each learner's settings, and its steps before and while it is timed.
CASES: dict[str, tuple[dict[str, Any], int, int]] = {
    "sac": ({"batch_size": 256}, 200, 1000),
    "tqc": ({"batch_size": 256}, 200, 1000),
    "td3": ({"batch_size": 256}, 200, 1500),
    "ppo": ({"batch_size": 256, "n_steps": 2048}, 2049, 4096),
}
SIZES = {"a few numbers": 4, "sac's actor": 76_000, "sac's two critics": 149_000}  # of float32


class Stopwatch(RunObserver):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step(self) -> None:
        self.times.append(time.perf_counter())


def steps_per_second(algo: str, learners: int, cores: list[int]) -> float:
    """Leave out the start and the compiling, which a long run does not notice."""
    settings, untimed, timed = CASES[algo]
    fields: dict[str, Any] = {
        "algo": algo,
        "env": ENV,
        "seed": 0,
        "engine": "jax",
        "num_threads": 1,
        "eval_episodes": 0,
    }
    spec = RunSpec(
        **fields, learners=learners, n_timesteps=learners * (untimed + timed), hyperparams=NETWORK | settings
    )
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), cores[:learners])
    with tempfile.TemporaryDirectory() as folder:
        train(spec, Outputs(Path(folder), verbose=0, resumable=False, observer=(watch := Stopwatch())))
    return learners * timed / (watch.times[untimed + timed - 1] - watch.times[untimed - 1])


def time_sums(pipe: Connection, address: Address, rank: int) -> None:
    group, seconds = Group(address, LOOPBACK, rank, 2, lambda: None), []
    for size in SIZES.values():
        gradient, started = np.zeros(size, np.float32), time.perf_counter()
        for _ in range(500):
            group.average([gradient])
        seconds.append((time.perf_counter() - started) / 500)
    pipe.send(seconds)
    pipe.poll(None)
    group.close()


def print_exchanges() -> None:
    """A ring of N takes 2(N - 1) hops, each with 1/N of the data. Two learners give a hop's latency and its rate."""
    with meeting_point(LOOPBACK) as address:
        workers = [WorkerProcess("a learner", time_sums, address, rank) for rank in range(2)]
        measured = [worker.recv() for worker in workers][0]  # noqa: RUF015
        close_workers(workers)
    print("| Exchange | Size | 2 learners, measured | 8, projected | 64, projected |\n|---|---|---|---|---|")
    for (name, size), seconds in zip(SIZES.items(), measured, strict=True):
        latency, transfer = measured[0] / 2, max(seconds - measured[0], 0)
        cells = [f"{1000 * 2 * (count - 1) * (latency + transfer / count):.2g} ms" for count in (2, 8, 64)]
        print(f"| {name} | {4 * size / 1000:,.0f} kB | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algos", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--repeats", type=int, default=3)
    args, cores = parser.parse_args(), sorted(os.sched_getaffinity(0))[:2]
    print("| Algorithm | One learner, steps/s | Two learners, steps/s | Ratio | Each repeat |\n|---|---|---|---|---|")
    for algo in args.algos:
        pairs = [[steps_per_second(algo, learners, cores) for learners in (1, 2)] for _ in range(args.repeats)]
        (one, two), ratios = np.median(pairs, axis=0), [two / one for one, two in pairs]
        each = "; ".join(f"{ratio:.2f}" for ratio in ratios)
        print(f"| {algo} | {one:,.0f} | {two:,.0f} | {statistics.median(ratios):.2f} | {each} |", flush=True)
    print()
    print_exchanges()


if __name__ == "__main__":
    main()
