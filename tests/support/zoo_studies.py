"""Run as a program, since importing RL Zoo patches Gymnasium. Makes studies with the Zoo's samplers.

It writes `expected.pkl`: for each study and trial, the config entry that the Zoo's --trial-id trains with.
"""

import argparse
import pickle
from pathlib import Path

import optuna
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.hyperparams_opt import HYPERPARAMS_SAMPLER

N_TRIALS = 7
ENVS = {"a2c": "Pendulum-v1", "ars": "Pendulum-v1", "ddpg": "MountainCarContinuous-v0", "dqn": "Acrobot-v1"}
ENVS |= {"ppo": "Pendulum-v1", "ppo_lstm": "Acrobot-v1", "qrdqn": "CartPole-v1", "sac": "Pendulum-v1"}
ENVS |= {"td3": "Pendulum-v1", "tqc": "HopperBulletEnv-v0", "trpo": "CartPole-v1"}
HER_CONFIG = """
default:
  n_timesteps: 100
  policy: MultiInputPolicy
  replay_buffer_class: HerReplayBuffer
  replay_buffer_kwargs: "dict(copy_info_dict=True, n_sampled_goal=9)"
"""


def make_study(name, algo, config=None):
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("zoo.log"))
    study = optuna.create_study(
        storage=storage, study_name=name, direction="maximize", sampler=optuna.samplers.RandomSampler(0)
    )
    entries = []
    for number in range(N_TRIALS):
        trial = study.ask()
        her = {"using_her_replay_buffer": bool(config), "her_kwargs": {"copy_info_dict": True}}
        sampled = HYPERPARAMS_SAMPLER[algo](trial, 1, 1, her)
        study.tell(trial, -abs(number - 4))
        options = {"config": config, "storage": "zoo.log", "study_name": name}
        manager = ExperimentManager(argparse.Namespace(), algo, ENVS[algo], "logs", **options)
        preset = manager.read_hyperparameters()[0]
        entry = preset | manager.load_trial("zoo.log", name, number)
        # The Zoo's --trial-id fails with the next two kinds of trial, so they are what the trial itself ran with.
        if config:
            del entry["n_sampled_goal"], entry["goal_selection_strategy"]
            entry["replay_buffer_kwargs"] = sampled["replay_buffer_kwargs"]
        if entry.get("noise_type", "") is None:
            assert "action_noise" not in sampled
            entry |= {key: preset.get(key) for key in ("noise_type", "noise_std")}
        entries.append(entry)
    return {"algo": algo, "env": ENVS[algo], "config": config, "entries": entries}


if __name__ == "__main__":
    Path("her.yml").write_text(HER_CONFIG)
    studies = {algo: make_study(algo, algo) for algo in HYPERPARAMS_SAMPLER}
    studies |= {f"{algo}+her": make_study(f"{algo}+her", algo, "her.yml") for algo in ("dqn", "td3", "tqc")}
    Path("expected.pkl").write_bytes(pickle.dumps(studies))
