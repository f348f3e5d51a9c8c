"""The cases of `speed.py`, and the speed that env steps and matmul alone would allow each."""

import itertools
import time
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import threadpoolctl
import yaml
from timed_run import TimedRun

from canter.common.machine import usable_cores
from canter.config.env_lookup import find_env


class Case(NamedTuple):
    algo: str
    env: str
    steps: int  # the first quarter is not timed, since it holds warm-up and compiling
    multiplications: float  # in the matrix products of the updates, for each env step
    settings: dict[str, Any]
    canter_flags: tuple[str, ...] = ()

    def flags(self, folder: Path) -> list[object]:
        """They name a config in RL Zoo's form, which all three programs read."""
        config, entry = folder / "case.yml", "atari" if self.is_atari else self.env
        config.write_text(yaml.safe_dump({entry: {"n_timesteps": self.steps, "policy": "MlpPolicy", **self.settings}}))
        flags = ["--algo", self.algo, "--env", self.env, "-conf", config, "--save-freq", self.steps // 4]
        # The Zoo then evaluates never, and Canter once, at the end.
        return [*flags, "--eval-freq", -1, "--eval-episodes", 1]

    @property
    def is_atari(self) -> bool:
        return "NoFrameskip" in self.env

    def speed_of(self, run: TimedRun) -> float:
        """In steps per second."""
        return 0.75 * self.steps / (run.seconds_to(self.steps) - run.seconds_to(self.steps // 4))


def mlp(*sizes: int) -> int:
    """The multiplications of one forward pass, for one row. Learning takes two more such passes."""
    return sum(a * b for a, b in itertools.pairwise(sizes))


def layers(*sizes: int, more: str = "") -> dict[str, Any]:
    return {"policy_kwargs": f"dict(net_arch={list(sizes)}, {more})"}


def ppo_work(epochs: int, inputs: int, outputs: int, shared: int = 0) -> int:
    return epochs * 3 * (shared + mlp(inputs, 64, 64, outputs) + mlp(inputs, 64, 64, 1))


def td3_work(rows: int, inputs: int, outputs: int, *sizes: int) -> float:
    """The target networks act once, and the actor learns at every second update."""
    return rows * ((1 + 3 / 2) * mlp(inputs, *sizes, outputs) + (2 * 4 + 2 / 2) * mlp(inputs + outputs, *sizes, 1))


# These are RL Zoo's presets, with shorter budgets and warm-ups.
PPO: dict[str, Any] = {"n_envs": 8, "n_steps": 32, "batch_size": 256, "n_epochs": 20}
PPO |= {"gae_lambda": 0.8, "gamma": 0.98, "learning_rate": "lin_0.001", "clip_range": "lin_0.2"}
LSTM = PPO | {"policy": "MlpLstmPolicy", "normalize": True}
LSTM |= layers(64, more="ortho_init=False, activation_fn=nn.ReLU, lstm_hidden_size=64, enable_critic_lstm=True")
TRPO = {"n_envs": 2, "n_steps": 512, "batch_size": 512, "cg_damping": 1e-3, "gae_lambda": 0.98}
TRPO |= {"learning_rate": 1e-3, "n_critic_updates": 20}
DQN = {"learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000, "learning_starts": 1000}
DQN |= {"target_update_interval": 10, "train_freq": 256, "gradient_steps": 128}
DQN |= {"exploration_fraction": 0.16, "exploration_final_eps": 0.04}
CROSSQ = {"policy_delay": 2, **layers(256, 256)}
ATARI = {"env_wrapper": ["stable_baselines3.common.atari_wrappers.AtariWrapper"], "frame_stack": 4}
ATARI |= {"policy": "CnnPolicy"}
PPO_ATARI = ATARI | {"n_envs": 8, "n_steps": 128, "n_epochs": 4, "batch_size": 256, "ent_coef": 0.01}
PPO_ATARI |= {"learning_rate": "lin_2.5e-4", "clip_range": "lin_0.1"}
DQN_ATARI = ATARI | {"buffer_size": 100_000, "learning_rate": 1e-4, "batch_size": 32, "learning_starts": 500}
DQN_ATARI |= {"target_update_interval": 1000, "train_freq": 4, "exploration_final_eps": 0.01}
# These are not.
WIDE = {"batch_size": 256, "learning_rate": 1e-3, "learning_starts": 100, "buffer_size": 200_000}
NOISE = {"noise_type": "normal", "noise_std": 0.1}
AIDA = {**WIDE, **NOISE, "n_envs": 4, "batch_size": 128, "gradient_steps": 2, "learning_starts": 1000}
MASKED = {"n_envs": 8, "n_steps": 128, "batch_size": 256, "gamma": 0.95, "learning_rate": "lin_1e-3", "normalize": True}
TAXI: dict[str, Any] = {"env_wrapper": ["canter.wrappers.ActionMaskFromInfo"]}
TAXI_PRESET = TAXI | {"n_envs": 16, "n_steps": 64, "batch_size": 256, "n_epochs": 5, "gamma": 0.95, "ent_coef": 0.03}
TAXI_PRESET |= {"learning_rate": 2e-3, "normalize": "dict(norm_obs=False)"}
RESIDUAL = PPO | {"policy": "speed_networks.ResidualPolicy"}

FIRST_CONVOLUTION = 20 * 20 * 32 * 256  # which needs no gradient for its input
NATURE_CNN = FIRST_CONVOLUTION + 9 * 9 * 64 * 512 + 7 * 7 * 64 * 576 + mlp(3136, 512, 7)
SAC_ACTOR, SAC_CRITIC = mlp(3, 256, 256, 2), mlp(4, 256, 256, 1)
# TRPO's actor takes 16 Fisher-vector products of at least 4 passes, a gradient and a step of the line search.
TRPO_WORK = (16 * 4 + 3 + 1) * mlp(4, 64, 64, 2) + 20 * 3 * mlp(4, 64, 64, 1)
CARTPOLE, PONG = "CartPole-v1", "PongNoFrameskip-v4"
CASES = {
    "ppo-cartpole": Case("ppo", CARTPOLE, 40_960, ppo_work(20, 4, 2), PPO),
    "ppo-native": Case("ppo", CARTPOLE, 40_960, ppo_work(20, 4, 2), PPO, ("--vec-env", "native")),
    "ppo-residual": Case("ppo", CARTPOLE, 24_576, ppo_work(20, 64, 2, mlp(4, 64, 64, 64)), RESIDUAL),
    "ppo-hopper": Case("ppo", "HopperBulletEnv-v0", 16_384, ppo_work(10, 15, 3), {}),
    "ppo-lstm": Case("ppo_lstm", "CartPoleNoVel-v1", 6144, 20 * 3 * 2 * (mlp(2 + 64, 256) + mlp(64, 64, 2)), LSTM),
    # Taxi's first layer is looked up by its one-hot input, so it counts as one multiplication for each unit.
    "ppo-mask-taxi": Case("ppo_mask", "Taxi-v4", 16_384, ppo_work(10, 1, 6), TAXI),
    "ppo-mask-taxi-preset": Case("ppo_mask", "Taxi-v4", 40_960, ppo_work(5, 1, 6), TAXI_PRESET),
    "ppo-mask-sensor": Case("ppo_mask", "SensorTasking-v0", 12_288, ppo_work(10, 120, 10), MASKED),
    "trpo-cartpole": Case("trpo", CARTPOLE, 24_576, TRPO_WORK, TRPO),
    "dqn-cartpole": Case("dqn", CARTPOLE, 12_288, 32 * 4 * mlp(4, 256, 256, 2), DQN | layers(256, 256)),
    "qrdqn-cartpole": Case(
        "qrdqn", CARTPOLE, 8192, 32 * 4 * mlp(4, 256, 256, 20), DQN | layers(256, 256, more="n_quantiles=10")
    ),
    "sac-pendulum": Case("sac", "Pendulum-v1", 1000, 256 * (4 * SAC_ACTOR + 12 * SAC_CRITIC), WIDE | layers(256, 256)),
    "crossq-pendulum": Case("crossq", "Pendulum-v1", 800, 256 * (2.5 * SAC_ACTOR + 14 * SAC_CRITIC), CROSSQ),
    "td3-halfcheetah": Case(
        "td3", "HalfCheetahBulletEnv-v0", 1000, td3_work(256, 26, 6, 400, 300), WIDE | NOISE | layers(400, 300)
    ),
    "td3-aida": Case("td3", "AidaBullet-v0", 8000, td3_work(64, 43, 12, 128, 128), AIDA | layers(128, 128)),
    "ppo-pong": Case("ppo", PONG, 8192, 4 * (3 * NATURE_CNN - FIRST_CONVOLUTION), PPO_ATARI),
    "dqn-pong": Case("dqn", PONG, 2400, 8 * (4 * NATURE_CNN - FIRST_CONVOLUTION), DQN_ATARI),
}


class Limit(NamedTuple):
    env_seconds: float  # for each env step, on one core
    matmul_seconds: float
    steps_per_second: float  # with all cores busy with nothing else


def limit_of(case: Case) -> Limit:
    with gym.make(find_env(case.env, []).id) as env:
        env_seconds = _seconds_per_step(env) * (4 if case.is_atari else 1)  # frames
    matmul_seconds = 2 * case.multiplications / _flops_of_one_core()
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
