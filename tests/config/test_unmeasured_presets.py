"""Every preset that has not been measured at least trains, saves and plays, if its env is installed."""

import re

import numpy as np
import pytest
from harness import record_in, record_of

import canter
from canter.algos.arguments import with_defaults
from canter.algos.registry import ALGOS
from canter.common.errors import CanterError
from canter.config.env_lookup import find_env
from canter.config.presets import ENCODER_SUFFIX, PRESETS, preset_algos
from canter.config.request import Request
from canter.config.spec import RunSpec

ENTRIES = [
    (algo, key)
    for algo in preset_algos()
    for key in re.findall(r"(?m)^(\S+):.*  # unmeasured", (PRESETS / f"{algo}.yml").read_text())
]
EPISODE = 12  # steps, so that an evaluation is short and HER has whole episodes
NEEDS_MUJOCO_PY = r"Fetch\w+-v1|(HumanoidStandup|Inverted(Double)?Pendulum|Reacher)-v2"
# Envs without an entry of their own.
FOR_DEFAULT = {"dqn": "toys:Pick-v0", "qrdqn": "toys:Pick-v0", "skill_ddpg": "crates:Throw-v0"}
FOR_DEFAULT |= {"ppo_mask": "doors:Doors-v0", "ppo_lstm_mask": "doors:Doors-v0", "skill_dqn": "crates:Crate-v0"}


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "key"), ENTRIES)
def test_it_trains_for_a_few_updates(algo, key, tmp_path):
    stand_ins = {"default": FOR_DEFAULT.get(algo, "toys:Aim-v0"), "atari": "PongNoFrameskip-v4"}
    env, is_encoded = stand_ins.get(key, key.removesuffix(ENCODER_SUFFIX)), key.endswith(ENCODER_SUFFIX)
    try:
        find_env(env)
    except CanterError as error:
        pytest.skip(str(error))
    if re.fullmatch(NEEDS_MUJOCO_PY, env):
        pytest.skip("it needs mujoco-py, which is no longer maintained")
    request = Request(algo, env, is_encoded=is_encoded)
    assert request.entry_origin == f"hyperparams/{algo}.yml, {key}"
    settings = shortened(request.spec(0)) | {"random_features": is_encoded, "eval_episodes": 1}
    settings["env_kwargs.max_episode_steps"] = 200 if key == "atari" else EPISODE
    if ALGOS[algo].offline:
        record_in(tmp_path / "data", request.spec(0).with_env_kwargs({"max_episode_steps": 200}), episodes=3)
        settings["dataset"] = tmp_path / "data"
    if algo == "skill_dqn":
        settings["skillset"] = PRESETS.parent / "tests/fixtures/e5ccfdf/crate.yml"

    run = canter.train(algo, env, seed=0, engine="sb3", log_folder=tmp_path, verbose=0, **settings)
    assert record_of(run.path)["status"] == "finished"
    assert record_of(run.path)["step"] >= settings["n_timesteps"]
    assert np.isfinite(canter.evaluate(run, episodes=1).mean_return)


def shortened(spec: RunSpec):
    """Only how much is collected shrinks. The network, the wrappers and the other settings stay the preset's."""
    n_envs, arguments = min(spec.n_envs, 2), with_defaults(spec)
    settings = {"n_envs": n_envs, "n_timesteps": 1}
    if ALGOS[spec.algo].off_policy:
        settings |= {"n_timesteps": 2 * EPISODE * n_envs + 2, "learning_starts": 2 * EPISODE * n_envs}
        return settings | {"buffer_size": 1000, "train_freq": 1, "gradient_steps": 2}
    if "n_steps" in arguments:
        settings["n_steps"] = min(arguments["n_steps"], 16)
    if "n_steps" in arguments and "batch_size" in arguments:
        settings["batch_size"] = 16
    if "n_delta" in arguments:
        settings |= {"n_envs": 1, "n_delta": 2, "n_top": 1}
    return settings
