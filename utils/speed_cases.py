"""The cases of `speed.py`, and the speed that env steps and matmul alone would allow each."""

import itertools
import time
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import threadpoolctl
import yaml
from gymnasium.spaces.utils import flatdim
from timed_run import TimedRun

from canter.common.machine import usable_cores
from canter.config.env_lookup import find_env


class Case(NamedTuple):
    algo: str
    env: str
    steps: int  # the first quarter is not timed, since it holds warm-up and compiling
    layers: list[int]
    rows_per_step: float  # of batches, for each env step
    settings: dict[str, Any]

    def flags(self, folder: Path) -> list[object]:
        """They name a config in RL Zoo's form, which all three programs read."""
        config, policy = folder / "case.yml", {"policy": "MlpPolicy", "policy_kwargs": f"dict(net_arch={self.layers})"}
        config.write_text(yaml.safe_dump({self.env: {"n_timesteps": self.steps, **policy, **self.settings}}))
        flags = ["--algo", self.algo, "--env", self.env, "-conf", config, "--save-freq", self.steps // 4]
        # The Zoo then evaluates never, and Canter once, at the end.
        return [*flags, "--eval-freq", -1, "--eval-episodes", 1]

    def speed_of(self, run: TimedRun) -> float:
        """In steps per second."""
        return 0.75 * self.steps / (run.seconds_to(self.steps) - run.seconds_to(self.steps // 4))


PPO_CARTPOLE: dict[str, Any] = {"n_envs": 8, "n_steps": 32, "batch_size": 256, "n_epochs": 20}
PPO_CARTPOLE |= {"gae_lambda": 0.8, "gamma": 0.98, "learning_rate": "lin_0.001", "clip_range": "lin_0.2"}
DQN_CARTPOLE = {"learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000, "learning_starts": 1000}
DQN_CARTPOLE |= {"target_update_interval": 10, "train_freq": 256, "gradient_steps": 128}
DQN_CARTPOLE |= {"exploration_fraction": 0.16, "exploration_final_eps": 0.04}
WIDE = {"batch_size": 256, "learning_rate": 1e-3, "learning_starts": 100, "buffer_size": 200_000}
NOISE = {"noise_type": "normal", "noise_std": 0.1}
AIDA = {**WIDE, **NOISE, "n_envs": 4, "batch_size": 128, "gradient_steps": 2, "learning_starts": 1000}
CASES = {
    "ppo-cartpole": Case("ppo", "CartPole-v1", 40_960, [64, 64], 20, PPO_CARTPOLE),
    "ppo-hopper": Case("ppo", "HopperBulletEnv-v0", 16_384, [64, 64], 10, {}),
    "dqn-cartpole": Case("dqn", "CartPole-v1", 12_288, [256, 256], 32, DQN_CARTPOLE),
    "sac-pendulum": Case("sac", "Pendulum-v1", 1000, [256, 256], 256, WIDE),
    "td3-halfcheetah": Case("td3", "HalfCheetahBulletEnv-v0", 1000, [400, 300], 256, WIDE | NOISE),
    "td3-aida": Case("td3", "AidaBullet-v0", 8000, [128, 128], 64, AIDA),
}
# How many forward passes of the policy, and of a critic, one row's update costs. A backward pass costs two of them,
# or one where only the input's gradient is needed.
PASSES = {"ppo": (3, 3), "dqn": (4, 0), "sac": (1 + 3, 2 * (1 + 3 + 2)), "td3": (1 + 3 / 2, 2 * (1 + 3) + 2 / 2)}


class Limit(NamedTuple):
    env_seconds: float  # for each env step, on one core
    matmul_seconds: float
    steps_per_second: float  # with all cores busy with nothing else


def limit_of(case: Case) -> Limit:
    with gym.make(find_env(case.env, []).id) as env:
        inputs, outputs = flatdim(env.observation_space), flatdim(env.action_space)
        env_seconds = _seconds_per_step(env)
    critic_inputs = inputs + outputs * (case.algo != "ppo")
    sizes = [inputs, *case.layers, outputs], [critic_inputs, *case.layers, 1]
    weights = [sum(a * b for a, b in itertools.pairwise(each)) for each in sizes]
    matmul_seconds = 2 * case.rows_per_step * float(np.dot(PASSES[case.algo], weights)) / _flops_of_one_core()
    return Limit(
        env_seconds,
        matmul_seconds,
        1 / max((env_seconds + matmul_seconds) / usable_cores(), _serial(case, env_seconds)),
    )


def _serial(case: Case, env_seconds: float) -> float:
    """One env cannot be stepped on two cores."""
    return float(env_seconds / case.settings.get("n_envs", 1))


def _seconds_per_step(env: gym.Env[Any, Any], steps: int = 2000) -> float:
    actions = [env.action_space.sample() for _ in range(steps)]
    env.reset(seed=0)
    started = time.perf_counter()
    for action in actions:
        if any(env.step(action)[2:4]):
            env.reset()
    return (time.perf_counter() - started) / steps


def _flops_of_one_core(size: int = 768) -> float:
    matrix, times = np.ones((size, size), np.float32), []
    with threadpoolctl.threadpool_limits(1):
        for _ in range(20):
            started = time.perf_counter()
            np.matmul(matrix, matrix)
            times.append(time.perf_counter() - started)
    return 2 * size**3 / min(times)
