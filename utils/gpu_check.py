"""Checks Canter on a GPU in under ten minutes: the parity tests, each algorithm, and its speed against stock SB3's.

Run it in a clone with the `dev`, `cuda` and `atari` extras. `--device cpu` tries the script itself without a GPU.
Each part runs in processes of its own, and is stopped when its time is up. The exit status is 1 if any check failed.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measuring import print_headings, print_row

from canter.common.machine import usable_cores

ROOT = Path(__file__).parents[1]
SECONDS = {"parity": 180, "algorithms": 100, "speed": 280}  # for each part
MASKED = "SensorTasking-v0"  # it has action masks
Case = tuple[str, str, int, dict[str, Any]]  # the algorithm, the env, the steps and the settings


def wide(algo: str, width: int) -> Case:
    settings = {"policy_kwargs": {"net_arch": [width, width]}, "batch_size": 256, "learning_starts": 100}
    return algo, "Pendulum-v1", 800, settings | {"train_freq": 1, "gradient_steps": 1, "n_envs": 1}


# With the speed-up over stock SB3 on the same device that each aims at. The other widths give `--device auto` its rule.
SPEED_CASES: dict[str, tuple[Case, float | None]] = {
    "sac, 256x256": (wide("sac", 256), 8),
    "td3, 256x256": (wide("td3", 256), 8),
    "ppo, Pong": (("ppo", "PongNoFrameskip-v4", 4096, {}), 3),
    "dqn, Pong": (("dqn", "PongNoFrameskip-v4", 2000, {"learning_starts": 200, "buffer_size": 10_000}), 3),
    "sac, 64x64": (wide("sac", 64), None),
    "sac, 512x512": (wide("sac", 512), None),
    "ppo, CartPole": (("ppo", "CartPole-v1", 8192, {}), None),
}


def check_parity(device: str) -> bool:
    """The engine on the device must learn as stock SB3 does on the CPU."""
    tests = "tests/algos/jax"
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", tests, "--ignore", f"{tests}/test_devices.py"]
    command += ["-n", str(min(usable_cores(), 12))]
    try:
        variables = os.environ | {"CANTER_TEST_DEVICE": device}
        return subprocess.run(command, cwd=ROOT, env=variables, timeout=SECONDS["parity"], check=False).returncode == 0
    except subprocess.TimeoutExpired:
        print("The parity tests ran out of time.")
        return False


def train_briefly(name: str, device: str) -> None:
    """Train on the engine, resume on the CPU, and play."""
    from gymnasium import spaces

    import canter
    from canter.algos.registry import ALGOS

    algo = ALGOS[name]
    env = MASKED if algo.masked else "Pendulum-v1" if spaces.Box in algo.action_spaces else "CartPole-v1"
    small = {"learning_starts": 64} if algo.off_policy else {"n_steps": 32, "n_envs": 2}
    options = {"device": device, "engine": "jax", "eval_episodes": 1, "verbose": 0}
    with tempfile.TemporaryDirectory() as folder:
        run = canter.train(name, env, 300, log_folder=folder, **options, **small)
        canter.evaluate(canter.resume(run, 600, device="cpu", verbose=0), 1)


def canters_speed(case: Case, device: str) -> float:
    """Steps per second after the first quarter, which holds the warm-up and the compiling."""
    import canter

    algo, env, steps, settings = case
    engine = "sb3" if "NoFrameskip" in env else "jax"
    options = {"device": device, "engine": engine, "eval_episodes": 0, "save_freq": steps // 4, "verbose": 0}
    with tempfile.TemporaryDirectory() as folder:
        run = canter.train(algo, env, steps, log_folder=folder, **options, **settings)
        first, last = (run.path / f"rl_model_{step}_steps.zip" for step in (steps // 4, steps))
        return 0.75 * steps / (last.stat().st_mtime - first.stat().st_mtime)


def stock_speed(case: Case, device: str) -> float:
    """The same for plain SB3, with the settings of Canter's preset and none of its short cuts."""
    from stable_baselines3.common.env_util import make_atari_env, make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack

    from canter.algos.arguments import constructor_arguments
    from canter.algos.registry import ALGOS
    from canter.training.options import plan_run

    algo, env, steps, settings = case
    spec, is_atari = plan_run(algo, env, [("the case", settings)]).spec, "NoFrameskip" in env
    envs = VecFrameStack(make_atari_env(env, spec.n_envs), 4) if is_atari else make_vec_env(env, spec.n_envs)
    arguments = constructor_arguments(spec)
    model = ALGOS[algo].model_class("CnnPolicy" if is_atari else "MlpPolicy", envs, device=device, **arguments)
    times: dict[int, float] = {}
    model.learn(steps, callback=lambda *_: bool(times.setdefault(model.num_timesteps, time.monotonic())))
    return 0.75 * steps / (times[steps] - times[steps // 4])


def check_algorithms(device: str) -> bool:
    from canter.algos.registry import ALGOS

    names, deadline = [name for name, algo in ALGOS.items() if algo.engine and "skill" not in name], _end("algorithms")
    print_headings("Algorithm", "Result")
    with multiprocessing.get_context("spawn").Pool(usable_cores(), maxtasksperchild=1) as pool:
        jobs = {name: pool.apply_async(train_briefly, (name, device)) for name in names}
        results = {name: _outcome(job.get, deadline) for name, job in jobs.items()}
    for name, result in results.items():
        print_row(name, result if isinstance(result, Exception) else "trains, resumes on the CPU and plays")
    return not any(isinstance(result, Exception) for result in results.values())


def check_speed(device: str) -> bool:
    """One run at a time. A missed target is reported, but only an error fails the check."""
    deadline, is_sound = _end("speed"), True
    print_headings(
        "Case", f"SB3 on {device}, steps/s", f"Canter on {device}", "Canter on the CPU", "Speed-up", "Target"
    )
    for name, (case, target) in SPEED_CASES.items():
        speeds = []
        for measure, where in ((stock_speed, device), (canters_speed, device), (canters_speed, "cpu")):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                speeds.append(_outcome(pool.apply_async(measure, (case, where)).get, deadline))
        is_measured = not any(isinstance(speed, Exception) for speed in speeds[:2])
        is_sound &= is_measured or target is None
        shown = (speed if isinstance(speed, Exception) else f"{speed:,.0f}" for speed in speeds)
        print_row(name, *shown, f"{speeds[1] / speeds[0]:.1f}x" if is_measured else "", f"{target}x" if target else "")
    return is_sound


def _end(part: str) -> float:
    return time.monotonic() + SECONDS[part]


def _outcome(wait: Callable[[float], Any], deadline: float) -> Any:
    try:
        return wait(max(deadline - time.monotonic(), 0))
    except multiprocessing.TimeoutError:
        return TimeoutError("ran out of time")
    except Exception as error:
        return RuntimeError(f"{type(error).__name__}: {' '.join(str(error).split())[:200]}")


def main() -> int:
    checks = {"parity": check_parity, "algorithms": check_algorithms, "speed": check_speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--parts", nargs="+", choices=checks, default=list(checks))
    parser.add_argument("--cases", nargs="+", choices=SPEED_CASES, default=list(SPEED_CASES))
    args = parser.parse_args()
    for name in SPEED_CASES.keys() - args.cases:
        del SPEED_CASES[name]
    failed = []
    for name in args.parts:
        print(f"\n{name.capitalize()} on {args.device}\n", flush=True)
        failed += [] if checks[name](args.device) else [name]
    print(f"\nFailed: {', '.join(failed)}" if failed else "\nAll checks passed.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
