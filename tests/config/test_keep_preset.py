"""A config's entry with `keep_preset` changes Canter's preset instead of replacing it."""

import pytest

from canter import CanterError
from canter.config.request import Request


def request(tmp_path, text, env="Pendulum-v1"):
    (path := tmp_path / "my.yml").write_text(text)
    return Request("td3", env, path)


def test_its_keys_act_as_params_would(tmp_path):
    ours = request(tmp_path, "Pendulum-v1: {keep_preset: true, gamma: 0.5, policy_kwargs.activation_fn: nn.ELU}")
    flagged = Request("td3", "Pendulum-v1")
    flagged.override("-params", {"gamma": 0.5, "policy_kwargs.activation_fn": "nn.ELU"})
    assert ours.spec(0) == flagged.spec(0)
    assert (ours.preset, ours.user_settings) == (flagged.preset, {"gamma", "policy_kwargs"})
    assert ours.entry_origin.startswith("hyperparams/td3.yml, Pendulum-v1, changed by ")


def test_another_entry_of_the_file_still_replaces_the_preset(tmp_path):
    text = "Pendulum-v1: {keep_preset: true}\nAidaBullet-v0: {n_timesteps: 5}"
    assert request(tmp_path, text, "AidaBullet-v0").spec(0).hyperparams == {}


def test_it_can_only_be_true(tmp_path):
    with pytest.raises(CanterError, match="keep_preset can only be true"):
        request(tmp_path, "Pendulum-v1: {keep_preset: 0}")
