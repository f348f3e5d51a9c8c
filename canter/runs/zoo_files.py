"""The side files that RL Zoo and plain SB3 users expect in a run. Canter itself reads none of them."""

import pickle
from typing import Any

import yaml
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from canter.config.spec import ClassCall, RunSpec, Settings
from canter.runs.files import replacing, write_text, writing
from canter.runs.folder import RunFolder

FLAGS = {"algo", "env", "seed", "n_timesteps", "env_kwargs", "eval_env_kwargs", "gym_packages", "trained_agent"}
FLAGS |= {"vec_env", "eval_freq", "eval_episodes", "save_freq", "engine", "device", "num_threads"}


def write_settings(run: RunFolder, spec: RunSpec, command: str) -> None:
    with writing(run.settings):
        run.settings.mkdir(exist_ok=True)
    write_text(run.settings / "args.yml", yaml.safe_dump(spec.model_dump(include=FLAGS)))
    write_text(run.settings / "config.yml", yaml.safe_dump(_as_preset(spec)))
    write_text(run.settings / "command.txt", command + "\n")


def write_normalizer(run: RunFolder, envs: VecEnv) -> None:
    if normalizer := unwrap_vec_normalize(envs):
        with replacing(run.settings / "vecnormalize.pkl") as file:
            pickle.dump(normalizer, file)


def _as_preset(spec: RunSpec) -> dict[str, Any]:
    def entries(calls: list[ClassCall]) -> list[Any]:
        return [{call.path: call.kwargs} if call.kwargs else call.path for call in calls]

    settings = spec.model_dump(include=set(Settings.model_fields), exclude_defaults=True)
    settings |= {
        name: entries(getattr(spec, name))
        for name in ("env_wrapper", "vec_env_wrapper", "callback")
        if name in settings
    }
    if spec.normalize:
        settings["normalize"] = settings["normalize"] or True
    return {"policy": spec.policy, **settings, **spec.hyperparams}
