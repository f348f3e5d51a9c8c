"""Whole runs with the replay buffers that SB3 lacks, and with crossq's statistics, from one engine to the other."""

import copy

import numpy as np
import pytest
import torch
from harness import plain_python, record_of, small_spec, train_in
from stable_baselines3.common.buffers import DictReplayBuffer
from toys import Call

import canter
from canter.algos.buffers.n_step import NStepDictReplayBuffer
from canter.algos.buffers.prioritized import PrioritizedDictReplayBuffer, PrioritizedReplayBuffer
from canter.training.outputs import Outputs
from canter.training.train import train

BITS = {"env": "toys:Bits-v0", "policy": None}
N_STEPS = {"n_steps": 3, "gamma": 0.5}
CASES = {
    "n-step": (NStepDictReplayBuffer, "stable_baselines3.DQN", N_STEPS, {"algo": "dqn", **BITS}),
    "priorities": (
        PrioritizedDictReplayBuffer,
        "stable_baselines3.DQN",
        {},
        {"algo": "dqn", "prioritized_replay": True, **BITS},
    ),
    "qrdqn": (
        PrioritizedReplayBuffer,
        "sb3_contrib.QRDQN",
        {"policy_kwargs": {"net_arch": [8], "n_quantiles": 3}},
        {"algo": "qrdqn", "env": "toys:Pick-v0", "prioritized_replay": True},
    ),
}


class Look(Call):
    """Keeps copies of the model's buffer and weights as learning starts and ends."""

    def __init__(self):
        super().__init__(lambda _: None)

    def _on_training_start(self):
        self.first = copy.deepcopy((self.model.replay_buffer, self.model.policy.state_dict()))

    def _on_training_end(self):
        self.last = copy.deepcopy((self.model.replay_buffer, self.model.policy.state_dict()))


def stop_and_resume(folder, spec, engine):
    before, after = Look(), Look()
    run = train(spec, Outputs(log_folder=folder), [before]).run
    assert canter.resume(run.path, 80, callback=after, engine=engine, gym_packages=["toys"], verbose=0).step == 80
    assert record_of(run.path)["engine"] == engine
    torch.testing.assert_close(after.first[1], before.last[1], rtol=0, atol=0)
    return run, before, after


@pytest.mark.parametrize(("first", "second"), [("jax", "sb3"), ("sb3", "jax")])
@pytest.mark.parametrize("case", CASES)
def test_a_run_resumes_on_the_other_engine_and_goes_on_with_i(case, first, second, tmp_path):
    kind, _, hyperparams, fields = CASES[case]
    spec = small_spec(hyperparams, n_timesteps=60, engine=first, save_replay_buffer=True, **fields)
    run, before, after = stop_and_resume(tmp_path, spec.model_copy(update={"user_settings": {*hyperparams}}), second)
    assert type(before.last[0]) is type(after.first[0]) is kind
    for name in ("observations", "rewards", "priorities", "highest", "n_steps", "gamma"):
        np.testing.assert_equal(getattr(after.first[0], name, None), getattr(before.last[0], name, None))
    if kind is NStepDictReplayBuffer:
        assert set(after.last[0].sample(500).discounts.ravel().tolist()) == {0.5, 0.25, 0.125}
    else:
        assert len(np.unique(after.last[0].priorities)) > len(np.unique(before.last[0].priorities)) > 10

    later = Look()
    continued = spec.model_copy(update={"trained_agent": str(run.final_model), "n_timesteps": 1, "engine": "sb3"})
    train(continued, Outputs(log_folder=tmp_path), [later])
    assert (type(later.first[0]), later.first[0].size()) == (kind, 80)
    np.testing.assert_equal(later.first[0].observations, after.last[0].observations)


@pytest.mark.parametrize("case", CASES)
def test_the_zip_and_the_buffer_open_without_canter(case, tmp_path):
    _, model_class, hyperparams, fields = CASES[case]
    run = train_in(
        tmp_path, small_spec(hyperparams, n_timesteps=40, engine="jax", save_replay_buffer=True, **fields)
    ).run
    code = (
        f"import sys, sb3_contrib, stable_baselines3; model = {model_class}.load('{run.final_model}');"
        f"model.load_replay_buffer('{run.replay_buffer}');"
        "print(model.replay_buffer.size(), len(model.replay_buffer.sample(2).rewards), 'canter' in sys.modules)"
    )
    result = plain_python("-c", code)
    assert result.stdout == "40 2 False\n"
    assert ("`n_steps=3` is ignored" in result.stderr) == (case == "n-step")


def test_a_run_whose_preset_was_lowered_to_one_step_resumes_with_one(tmp_path):
    spec = small_spec({"n_steps": 1}, algo="dqn", n_timesteps=60, **BITS)
    run, _, after = stop_and_resume(tmp_path, spec, "sb3")
    assert type(after.first[0]) is DictReplayBuffer
    assert record_of(run.path)["spec"]["hyperparams"]["n_steps"] == 1


@pytest.mark.parametrize(("first", "second"), [("jax", "sb3"), ("sb3", "jax")])
def test_crossq_resumes_on_the_other_engine_with_its_statistics(first, second, tmp_path):
    _, before, after = stop_and_resume(tmp_path, small_spec(algo="crossq", n_timesteps=60, engine=first), second)
    assert after.last[1]["critic.qf0.0.steps"] == before.last[1]["critic.qf0.0.steps"] + 20 > 20
