"""Measures BC and MARWIL on mixed CartPole data, a large dataset's memory, and SensorTasking's speed."""

import argparse
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import torch
from measuring import print_headings, print_row, score

import canter
from canter.agent.evaluation import evaluate
from canter.agent.heuristics import Heuristic
from canter.config.spec import RunSpec
from canter.datasets.checks import DatasetCheck
from canter.datasets.dataset import load_dataset
from canter.datasets.episodes import Episode
from canter.datasets.recording import RecordEpisodes, open_writer

# The poor policy, and how much of the data is the expert's. The poor policy adds nine times as much.
MIXTURES = ("__main__:leaning", "steps", 5000), ("__main__:leaning", "episodes", 10), ("random", "steps", 5000)
DATA_SEED = 10**6  # scores are from seed 0 on


def expert(observation: np.ndarray) -> int:
    return int(observation @ [0.1, 0.5, 10, 2] > 0)


def leaning(observation: np.ndarray) -> int:
    """Push toward the pole's lean, whatever its speed, so that it swings ever wider."""
    return int(observation[2] > 0)


def record_cartpole(folder: Path, policy: str, unit: str, count: int, seed: int) -> None:
    player = Heuristic(RunSpec.of_env("CartPole-v1"), policy)
    with player.make_env() as plain:
        env = RecordEpisodes(plain, open_writer(str(folder), player.spec, plain))
        while getattr(env.recorder, unit) < count:
            evaluate(player, [env], 1, seed + env.recorder.episodes)


def cartpole(folder: Path, seeds: list[int]) -> None:
    print_headings("Poor policy", "One in ten", "BC", "MARWIL")
    for poor, unit, part in MIXTURES:
        returns: dict[str, list[str]] = {"bc": [], "marwil": []}
        for seed in seeds:
            data = folder / f"data-{poor.rpartition(':')[2]}-{unit}-{seed}"
            record_cartpole(data, "__main__:expert", unit, part, DATA_SEED * (2 * seed + 1))
            record_cartpole(data, poor, unit, 9 * part, DATA_SEED * (2 * seed + 2))
            for algo, scores in returns.items():
                run = canter.train(algo, "CartPole-v1", dataset=data, seed=seed, log_folder=folder, verbose=0)
                scores.append(f"{score(run.path, 100).mean_return:.0f}")
        print_row(poor.rpartition(":")[2], unit, *map(", ".join, returns.values()))


def memory(folder: Path, _: list[int]) -> None:
    """Load a million steps of random numbers in Aida's spaces. The peak is Linux's high-water mark."""
    spec = RunSpec.of_env("AidaBullet-v0", dataset=[str(folder)])
    rng = np.random.default_rng(0)
    with gym.make(spec.env) as env:
        writer, shapes = open_writer(str(folder), spec, env), (env.observation_space.shape, env.action_space.shape)
        for _episode in range(1000):
            seen, taken = (rng.uniform(-1, 1, (1001, *(shape or ()))).astype(np.float32) for shape in shapes)
            writer.add(Episode([seen], [taken[1:]], rng.random(1000), False))
        Path("/proc/self/clear_refs").write_text("5")
        before, started = psutil.Process().memory_info().rss, time.monotonic()
        data = load_dataset(DatasetCheck.of(spec, env, print))
    peak = 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    arrays = sum(column.nbytes for column in (*data.observations, *data.actions, data.rewards))
    files = sum(path.stat().st_size for path in folder.iterdir())
    print(f"{len(data.rewards):,} steps in {time.monotonic() - started:.0f} s.", end=" ")
    print(f"Files {files / 1e6:,.0f} MB, arrays {arrays / 1e6:,.0f} MB, peak growth {(peak - before) / 1e6:,.0f} MB")


def sensor_speed(*_: object) -> None:
    for count in (10, 20, 40):
        player = Heuristic(RunSpec.of_env("SensorTasking-v0", env_kwargs={"rso_count": count}), "greedy")
        started = time.monotonic()
        steps = sum(evaluate(player, [player.make_env()], 300, seed=0).lengths)
        speed = steps / (time.monotonic() - started)
        print(f"{count} objects: {speed:,.0f} steps/s, {steps / 300:.1f} steps to finish")


def main() -> None:
    cases = {each.__name__: each for each in (cartpole, memory, sensor_speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("-f", "--log-folder", type=Path, default=Path("logs/offline"))
    args = parser.parse_args()
    torch.set_num_threads(1)
    cases[args.case](args.log_folder / f"{args.case}-{time.strftime('%Y%m%d-%H%M%S')}", args.seeds)


if __name__ == "__main__":
    main()
