import numpy as np
import pytest
from gymnasium import spaces
from harness import small_spec

from canter import CanterError
from canter.algos.engine_choice import resolve

VECTOR = spaces.Box(-1, 1, (3,))


def test_auto_takes_the_engine_unless_the_job_is_tiny():
    spec, line = resolve(small_spec(engine="auto", n_timesteps=10_000, overlap=True), VECTOR)
    assert (spec.engine, spec.device, spec.num_threads, spec.overlap) == ("jax", "cpu", 1, True)
    assert line.startswith("Engine: jax on cpu, 1 thread (it covers td3")
    spec, line = resolve(small_spec(engine="auto", n_timesteps=100, overlap=True), VECTOR)
    assert (spec.engine, spec.overlap) == ("sb3", False)
    assert "would not repay compiling; overlap needs jax" in line


@pytest.mark.parametrize(
    ("policy_kwargs", "fields", "space", "named"),
    [
        ({"activation_fn": "nn.Softplus"}, {}, VECTOR, "policy_kwargs.activation_fn: Softplus"),
        ({"optimizer_class": "th.optim.AdamW"}, {}, VECTOR, "policy_kwargs.optimizer_class: AdamW"),
        ({"optimizer_kwargs": {"weight_decay": 0.1}}, {}, VECTOR, "policy_kwargs.optimizer_kwargs.weight_decay"),
        (
            {"features_extractor_class": "stable_baselines3.common.torch_layers.NatureCNN"},
            {},
            VECTOR,
            "features_extractor_class",
        ),
        ({}, {"policy": "MultiInputPolicy"}, spaces.Dict(a=VECTOR), "policy: MultiInputPolicy"),
        ({}, {}, spaces.Discrete(3), "Discrete observations"),
        ({}, {}, spaces.Box(0, 255, (3, 8, 8), np.uint8), "image observations"),
    ],
)
def test_what_the_engine_lacks_is_named(policy_kwargs, fields, space, named):
    spec = small_spec({"policy_kwargs": policy_kwargs}, engine="auto", n_timesteps=10_000, **fields)
    choice = resolve(spec, space)
    assert choice.spec.engine == "sb3"
    assert named in choice.explanation
    with pytest.raises(CanterError, match=named):
        resolve(spec.model_copy(update={"engine": "jax"}), space)


def test_an_unusable_device_is_named():
    with pytest.raises(CanterError, match="cannot use the device 'abacus'"):
        resolve(small_spec(device="abacus"), VECTOR)
