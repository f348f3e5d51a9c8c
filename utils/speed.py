"""Steady steps per second and peak memory of both engines, on Aida with small networks. Run it on an idle machine."""

import argparse
import statistics
import tempfile
from pathlib import Path

from timed_run import timed_run

SETTINGS = """
AidaBullet-v0:
  n_timesteps: 6000
  n_envs: 4
  policy_kwargs: {net_arch: [128, 128]}
  batch_size: 128
  n_steps: 3
  train_freq: 1
  gradient_steps: 2
  gamma: 0.98
  learning_rate: 1e-3
  tau: 0.01
  noise_type: normal
  noise_std: 0.2
  save_freq: 2000
  eval_episodes: 1
"""
# Imports, warm-up and compiling are over by the first of these steps.
TIMED_FROM, TIMED_TO = 2000, 6000
CONTENDERS = {
    "sb3, 1 thread": ["--engine", "sb3", "--num-threads", "1"],
    "sb3, 2 threads": ["--engine", "sb3", "--num-threads", "2"],
    "jax": ["--engine", "jax"],
    "jax with overlap": ["--engine", "jax", "-params", "overlap:true"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("-params", nargs="+", default=[], help="settings laid over all contenders'")
    args = parser.parse_args()
    speeds: dict[str, list[float]] = {name: [] for name in CONTENDERS}
    memory = dict.fromkeys(CONTENDERS, 0.0)
    with tempfile.TemporaryDirectory() as folder:
        (settings := Path(folder, "settings.yml")).write_text(SETTINGS)
        shared = [
            "--algo",
            "td3",
            "--env",
            "AidaBullet-v0",
            "-conf",
            settings,
            *["-params"] * bool(args.params),
            *args.params,
        ]
        for seed in range(args.repeats):
            for name, flags in CONTENDERS.items():  # in turn, so that a slow spell of the machine falls on all
                run = timed_run(Path(folder), *shared, "--seed", seed, *flags)
                speeds[name].append((TIMED_TO - TIMED_FROM) / (run.seconds_to(TIMED_TO) - run.seconds_to(TIMED_FROM)))
                memory[name] = max(memory[name], run.peak_megabytes)

    stock = max(statistics.median(speeds[name]) for name in CONTENDERS if name.startswith("sb3"))
    print("| Engine | Steps/s, each run | Median against the better sb3 | Peak memory |\n|---|---|---|---|")
    for name, runs in speeds.items():
        each = ", ".join(f"{speed:.0f}" for speed in runs)
        print(f"| {name} | {each} | {statistics.median(runs) / stock:.1f}x | {memory[name]:.0f} MB |")


if __name__ == "__main__":
    main()
