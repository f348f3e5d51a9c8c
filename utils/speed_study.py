"""Times a study of the CartPole PPO preset in Canter, and the very same trials in RL Zoo. Run it on an idle machine."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timed_run import TRAIN

from canter.common.machine import usable_cores
from canter.tuning.study import find_study

# The Zoo's command, with a sampler that gives trial K the settings of Canter's trial K.
ZOO = """
import json, torch, rl_zoo3.hyperparams_opt, rl_zoo3.train
from stable_baselines3.common.utils import LinearSchedule

def settings_of(trial, *_):
    settings = json.load(open("trials.json"))[trial.number]
    if settings:
        activation = getattr(torch.nn, settings.pop("policy_kwargs.activation_fn").rpartition(".")[2])
        settings["policy_kwargs"] = dict(net_arch=settings.pop("policy_kwargs.net_arch"), activation_fn=activation)
        settings |= {name: LinearSchedule(settings[name], 0, 1) for name in ("learning_rate", "clip_range")}
    return settings

rl_zoo3.hyperparams_opt.HYPERPARAMS_SAMPLER["ppo"] = settings_of
rl_zoo3.train.train()
"""


def seconds_for(folder: Path, commands: list[list[object]], cores: set[int]) -> float:
    """They run at once. An empty compile cache makes the study pay for its own programs."""
    variables, started = os.environ | {"JAX_COMPILATION_CACHE_DIR": tempfile.mkdtemp(dir=folder)}, time.monotonic()
    pinned = ["taskset", "-c", ",".join(map(str, cores)), sys.executable]
    processes = []
    for command in commands:
        processes.append(subprocess.Popen([*pinned, *map(str, command)], cwd=folder, env=variables, stdout=sys.stderr))
        time.sleep(1)  # the Zoo's workers can fail when they start together
    if any([process.wait() for process in processes]):  # noqa: C419 (each must be waited for)
        raise SystemExit(f"failed: {commands[0]}")
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("-n", "--n-timesteps", type=int, default=100_000)
    args = parser.parse_args()
    jobs, cores = usable_cores(), os.sched_getaffinity(0)
    study = ["-optimize", "--algo", "ppo", "--env", "CartPole-v1", "-n", args.n_timesteps, "--seed", 0]
    study += ["--max-total-trials", args.trials, "--sampler", "random", "--pruner", "none", "--n-evaluations", 1]
    study += ["--no-optim-plots"]
    with tempfile.TemporaryDirectory() as name:
        folder, canter = Path(name), [TRAIN, *study, "--n-finalists", 0]
        together = seconds_for(folder, [[*canter, "--n-jobs", jobs]], cores)
        print(f"Canter, {jobs} workers: {together:.0f} s", flush=True)
        alone = seconds_for(folder, [[*canter, "-f", "alone"]], {min(cores)})
        print(f"Canter, one worker on one core: {alone:.0f} s ({alone / together:.2f}x as long)", flush=True)

        trials = find_study(folder / "logs", None, None, None, None).optuna.trials
        (folder / "trials.json").write_text(json.dumps([trial.user_attrs["values"] for trial in trials]))
        # Processes, since the threads of its --n-jobs share one interpreter lock.
        zoo = ["-c", ZOO, *study, "--num-threads", 1, "--storage", "zoo.log", "--study-name", "zoo"]
        theirs = seconds_for(folder, [zoo] * jobs, cores)
        print(f"RL Zoo, {jobs} processes: {theirs:.0f} s ({theirs / together:.2f}x as long)")


if __name__ == "__main__":
    main()
