import numpy as np
import pytest
import torch
from gymnasium import spaces
from harness import small_spec

from canter import CanterError
from canter.algos.auto import choice, coverage
from canter.algos.auto.choice import resolve
from canter.engine import runtime

VECTOR, IMAGE = spaces.Box(-1, 1, (3,)), spaces.Box(0, 255, (3, 8, 8), np.uint8)
DEPTHS, NORMALIZED = spaces.Box(0, 1, (1, 36, 36)), {"features_extractor_kwargs": {"normalized_image": True}}
NATURE_CNN = "stable_baselines3.common.torch_layers.NatureCNN"
WIDE = {"policy_kwargs": {"net_arch": [400, 300]}, "batch_size": 256}


def long_spec(hyperparams=None, **fields):
    return small_spec(hyperparams, **{"engine": "auto", "n_timesteps": 100_000} | fields)


@pytest.mark.parametrize("algo", ["a2c", "ddpg", "dqn", "ppo", "sac", "td3", "tqc"])
def test_auto_takes_the_engine_unless_the_job_is_tiny(algo):
    actions = spaces.Discrete(2) if algo == "dqn" else VECTOR
    spec, line = resolve(long_spec(algo=algo), VECTOR, actions)
    assert (spec.engine, spec.device, spec.num_threads) == ("jax", "cpu", 1)
    assert line.startswith(f"Engine: jax on cpu, 1 thread (it covers {algo}")
    spec, line = resolve(long_spec(algo=algo, n_timesteps=500), VECTOR, actions)
    assert spec.engine == "sb3"
    assert "would not repay compiling" in line


@pytest.mark.parametrize(("fields", "is_on"), [({}, True), ({"engine": "sb3"}, False), ({"algo": "ppo"}, False)])
def test_overlap_needs_the_engine_and_a_replay_buffer(fields, is_on):
    spec, line = resolve(long_spec(overlap=True, **fields), VECTOR, VECTOR)
    assert (spec.overlap, "overlap needs" in line) == (is_on, not is_on)


@pytest.mark.parametrize(
    ("policy_kwargs", "fields", "seen", "named"),
    [
        ({"activation_fn": "nn.RReLU"}, {}, (), "policy_kwargs.activation_fn: RReLU"),
        ({"optimizer_class": "th.optim.SGD"}, {}, (), "policy_kwargs.optimizer_class: SGD"),
        ({"optimizer_kwargs": {"weight_decay": 0.1}}, {}, (), "an optimiser with weight_decay"),
        ({"optimizer_class": "th.optim.RMSprop", "optimizer_kwargs": {"momentum": 0.5}}, {}, (), "momentum"),
        ({"features_extractor_class": NATURE_CNN, **NORMALIZED}, {}, (DEPTHS, VECTOR), "extractor_class: NatureCNN"),
        (NORMALIZED, {"policy": None}, (spaces.Dict(a=DEPTHS), VECTOR), "uses a convolution"),
        ({"normalize_images": False}, {"policy": None}, (spaces.Dict(a=DEPTHS), VECTOR), "uses a convolution"),
        ({}, {"policy": "CnnPolicy"}, (IMAGE, VECTOR), "image observations"),
        ({}, {"policy": "FusedPolicy"}, (spaces.Dict(a=VECTOR, b=DEPTHS), VECTOR), "policy: FusedPolicy"),
        ({}, {"algo": "ppo", "policy": "networks.Doubling"}, (), "policy: Doubling, which overrides forward"),
        ({"features_extractor_class": "networks.Dense", "share_features_extractor": True}, {}, (), "two networks"),
        ({}, {"algo": "ars"}, (), "ars"),
        ({}, {"policy": None}, (spaces.Dict(a=VECTOR, b=IMAGE), VECTOR), "image observations"),
    ],
)
def test_what_the_engine_lacks_is_named(policy_kwargs, fields, seen, named):
    spec, seen = long_spec({"policy_kwargs": policy_kwargs}, **fields), seen or (VECTOR, VECTOR)
    choice = resolve(spec, *seen)
    assert choice.spec.engine == "sb3"
    assert named in choice.explanation
    with pytest.raises(CanterError, match=named):
        resolve(spec.model_copy(update={"engine": "jax"}), *seen)


def test_a_network_of_the_users_that_the_table_covers_gets_the_engine():
    spec = long_spec(
        {"policy_kwargs": {"features_extractor_class": "networks.Dense"}}, algo="ppo", policy="networks.Mixed"
    )
    state = torch.get_rng_state()
    assert resolve(spec, VECTOR, VECTOR).spec.engine == "jax"
    assert torch.equal(state, torch.get_rng_state())


def test_wide_networks_get_the_cores(monkeypatch):
    monkeypatch.setattr(choice, "usable_cores", lambda: 4)
    assert resolve(long_spec(WIDE), VECTOR, VECTOR).spec.num_threads == 4
    assert resolve(long_spec(WIDE, overlap=True), VECTOR, VECTOR).spec.num_threads == 3
    assert resolve(long_spec(WIDE, num_threads=2), VECTOR, VECTOR).spec.num_threads == 2


@pytest.mark.parametrize(
    ("fields", "observations", "device"),
    [({}, VECTOR, "cpu"), ({"engine": "sb3"}, VECTOR, "cpu"), ({}, spaces.Box(0, 255, (3, 36, 36), np.uint8), "cuda")],
)
def test_auto_takes_a_gpu_only_for_images(monkeypatch, fields, observations, device):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr(runtime, "has_gpu_support", lambda: True)
    assert resolve(long_spec(WIDE, **fields), observations, VECTOR).spec.device == device


def test_an_unusable_device_is_named(monkeypatch):
    with pytest.raises(CanterError, match="cannot use the device 'abacus'"):
        resolve(small_spec(device="abacus"), VECTOR, VECTOR)
    with pytest.raises(CanterError, match="JAX cannot use the device 'cpu:9'"):
        runtime.find_device("cpu:9")
    monkeypatch.setattr(coverage, "has_gpu_support", lambda: False)
    with pytest.raises(CanterError, match="cuda without pip install"):
        resolve(small_spec(device="cuda", engine="jax"), VECTOR, VECTOR)
