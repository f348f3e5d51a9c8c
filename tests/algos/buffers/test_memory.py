"""Sizes beyond the machine's memory are refused before they are allocated."""

import pytest
import torch
from harness import small_spec, train_in

from canter.algos.buffers import memory
from canter.algos.build.model import build_policy
from canter.common.errors import SettingError
from canter.vec_env.training_envs import make_training_envs

LSTM = {"policy": "MlpLstmPolicy"}


def network(**kwargs):
    return {"policy_kwargs": kwargs}


@pytest.fixture(autouse=True)
def one_gigabyte(monkeypatch):
    monkeypatch.setattr(memory, "usable_memory", lambda: 10**9)
    fill = torch.nn.init.kaiming_uniform_

    def fill_if_small(tensor, *args, **kwargs):
        assert tensor.numel() < 10**7
        return fill(tensor, *args, **kwargs)

    monkeypatch.setattr(torch.nn.init, "kaiming_uniform_", fill_if_small)


@pytest.mark.parametrize(
    ("algo", "hyperparams", "fields", "named"),
    [
        *((algo, {"n_steps": 10**8}, {}, "n_steps") for algo in ("a2c", "ppo", "trpo", "td3")),
        ("ppo", {"n_steps": 10**6}, {"n_envs": 20}, "n_steps"),
        ("ppo", {"n_steps": 10**400}, {}, "n_steps"),
        ("ppo_lstm", {"n_steps": 10**6}, LSTM, "n_steps"),
        ("a2c", {"n_steps": 10**6, **network(net_arch=[500])}, {}, "n_steps"),
        *((algo, {"batch_size": 10**8}, {}, "batch_size") for algo in ("sac", "td3", "bc")),
        ("tqc", network(net_arch=[4], n_quantiles=10**4), {}, "batch_size"),
        *((algo, network(net_arch=[10**4, 10**4]), {}, "net_arch") for algo in ("ppo", "sac", "ars")),
        ("ppo", network(net_arch={"pi": [8], "vf": [10**30]}), {}, "net_arch"),
        ("td3", network(net_arch=[], n_critics=10**9), {}, "n_critics"),
        ("tqc", network(net_arch=[16], n_quantiles=10**7), {}, "n_quantiles"),
        ("ppo_lstm", network(lstm_hidden_size=10**4), LSTM, "lstm_hidden_size"),
        ("ppo_lstm", network(lstm_hidden_size=10**12), LSTM, "lstm_hidden_size"),
        ("ars", {"n_delta": 10**8}, {}, "n_delta"),
    ],
)
def test_a_size_beyond_memory_is_refused_by_name(algo, hyperparams, fields, named, tmp_path):
    with pytest.raises(SettingError, match=named):
        train_in(tmp_path, small_spec(hyperparams, algo=algo, **fields))
    assert not list(tmp_path.rglob("run.json"))


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
def test_a_batch_beyond_the_rollout_is_only_the_rollout(tmp_path):
    assert train_in(tmp_path, small_spec({"batch_size": 10**12}, algo="ppo", n_timesteps=32)).record.step == 32


def test_a_policy_to_load_is_no_larger_than_its_stored_weights():
    spec = small_spec(network(net_arch=[5000, 5000]), algo="ppo")
    with pytest.raises(SettingError, match="but the checkpoint holds 12"):
        build_policy(spec, make_training_envs(spec, 1), "cpu", {"weight": torch.zeros(3, 4)})
