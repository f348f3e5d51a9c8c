"""A setting that cannot apply is refused if it is the user's. A preset's becomes what is used."""

import pytest
from harness import record_of, small_spec, train_in
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from toys import Call

import canter
from canter.common.errors import SettingError
from canter.training.outputs import Outputs
from canter.training.train import train

GOALS = {"env": "toys:ContinuousBits-v0", "policy": None}
BUFFERS = "stable_baselines3.common.buffers"
WITHOUT_RETURNS = {
    "HerReplayBuffer": ({"replay_buffer_class": "HerReplayBuffer"}, GOALS),
    "with ReplayBuffer": ({"replay_buffer_class": f"{BUFFERS}.ReplayBuffer"}, {}),
}


def buffer_of(folder, spec):
    seen = []
    train(spec, Outputs(log_folder=folder), [Call(lambda call: seen.append(call.model.replay_buffer))])
    return seen[0]


@pytest.mark.parametrize("reason", WITHOUT_RETURNS)
def test_n_steps_that_the_buffer_cannot_give(reason, tmp_path):
    hyperparams, fields = WITHOUT_RETURNS[reason]
    spec = small_spec(hyperparams | {"n_steps": 3}, n_timesteps=20, **fields)
    with pytest.raises(SettingError, match=f"n_steps cannot be 3, since .*{reason}"):
        train_in(tmp_path, spec.model_copy(update={"user_settings": {"n_steps"}}))
    assert record_of(train_in(tmp_path, spec).run.path)["spec"]["hyperparams"]["n_steps"] == 1


@pytest.mark.filterwarnings("error")
def test_n_steps_and_gamma_reach_an_n_step_buffer_that_the_user_names(tmp_path):
    named = {"replay_buffer_class": f"{BUFFERS}.NStepReplayBuffer", "n_steps": 5, "gamma": 0.5}
    buffer = buffer_of(tmp_path, small_spec(named, n_timesteps=20, user_settings={"n_steps"}))
    assert (type(buffer), buffer.n_steps, buffer.gamma) == (NStepReplayBuffer, 5, 0.5)
    assert type(buffer_of(tmp_path, small_spec({"n_steps": 1}, n_timesteps=20))) is ReplayBuffer
    with pytest.raises(SettingError, match="replay_buffer_kwargs has n_steps: 2"):
        train_in(tmp_path, small_spec(named | {"replay_buffer_kwargs": {"n_steps": 2}}, user_settings={"n_steps"}))


def test_a_run_that_stored_n_steps_with_her_resumes(tmp_path):
    spec = small_spec({"replay_buffer_class": "HerReplayBuffer", "n_steps": 1}, n_timesteps=20, **GOALS)
    run = train_in(tmp_path, spec).run
    run.record.write_text(run.record.read_text().replace('"n_steps": 1', '"n_steps": 3'))
    assert record_of(run.path)["spec"]["hyperparams"]["n_steps"] == 3
    assert canter.resume(run.path, 50, gym_packages=["toys"], verbose=0).step == 50
    assert record_of(run.path)["spec"]["hyperparams"]["n_steps"] == 1


@pytest.mark.parametrize(
    ("algo", "words", "said"),
    [
        ("td3", ["overlap:true", "--engine", "sb3"], "this run is on sb3"),
        ("ppo", ["overlap:true"], "ppo has no replay buffer"),
        ("sac", ["noise_std:0.3"], "noise_std needs a noise_type"),
        ("sac", ["policy_kwargs:dict(use_sde=True)"], "outside policy_kwargs"),
        ("a2c", ["policy_kwargs:dict(optimizer_kwargs=dict(eps=0.1))"], "Give an optimizer_class"),
        ("td3", ["n_steps:3", "replay_buffer_kwargs:dict(gamma=0.5)"], "replay_buffer_kwargs.gamma is 0.5"),
    ],
)
def test_a_setting_that_would_be_dropped_is_refused(cli, algo, words, said):
    status, _, error = cli("train", "--algo", algo, "--env", "toys:Aim-v0", "-n", 20, "-params", *words)
    assert (status, said in error) == (2, True), error


def test_the_users_overlap_takes_the_engine_for_a_short_run(tmp_path):
    spec = small_spec(engine="auto", overlap=True, n_timesteps=20, user_settings={"overlap"})
    assert train_in(tmp_path, spec).record.spec.overlap
