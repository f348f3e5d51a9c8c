"""The GPU's side, with stand-ins for it: none of this has met a real one."""

import os
from types import SimpleNamespace

import jax
import pytest
from harness import python, small_spec
from parity import learn

from canter import CanterError
from canter.algos.auto import coverage
from canter.algos.auto.choice import for_this_machine, resolve
from canter.algos.jax import replay_sampler
from canter.algos.jax.replay_sampler import fits_on
from canter.engine import runtime

WITH_A_PLUGIN = """
import pathlib, sys
from jax._src import hardware_utils, xla_bridge
from harness import small_spec, train_in
from canter.engine import runtime

opened = []
xla_bridge.register_backend_factory("cuda", lambda: opened.append("cuda"), priority=500)
hardware_utils.has_visible_nvidia_gpu = runtime.has_gpu_support = lambda: True
train_in(pathlib.Path(sys.argv[1]), small_spec(engine="jax", device="cpu", n_timesteps=10))
print(opened)
runtime.start(1, "cuda")
xla_bridge.backends()
print(opened)
"""


def test_a_cpu_run_opens_no_gpu_and_a_later_gpu_run_does(tmp_path):
    assert python("-c", WITH_A_PLUGIN, tmp_path).stdout.splitlines()[-2:] == ["[]", "['cuda']"]


def test_a_light_run_does_not_ask_for_a_gpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", pytest.fail)
    monkeypatch.delenv("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", raising=False)
    model = learn("sb3", "td3", steps=0)
    runtime.start(1, resolve(small_spec(engine="jax"), model.observation_space, model.action_space).spec.device)
    assert (jax.config.jax_platforms, os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"]) == ("cpu", "1")


@pytest.mark.parametrize("engine", ["jax", "sb3"])
def test_a_gpu_run_goes_on_where_there_is_none(engine, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr(coverage, "has_gpu_support", lambda: False)
    model, stored = learn("sb3", "td3", steps=0), small_spec(engine=engine, device="cuda:99")
    spaces = model.observation_space, model.action_space
    with pytest.raises(CanterError, match=r"Use --device cpu\.$"):
        resolve(stored, *spaces)
    resumed = resolve(for_this_machine(stored), *spaces).spec
    assert (resumed.engine, resumed.device) == (engine, "cpu")


@pytest.mark.parametrize(("limit", "is_copied"), [(40_000, True), (30_000, False)])
def test_a_buffer_that_would_fill_the_device_stays_on_the_host(limit, is_copied, monkeypatch):
    device = SimpleNamespace(memory_stats=lambda: {"bytes_limit": limit, "bytes_in_use": 1000})
    monkeypatch.setattr(replay_sampler, "fits_on", lambda _, buffer: fits_on(device, buffer))
    model = learn("jax", "td3", steps=10, on_device=True)  # 500 rows of 32 bytes
    assert bool(model.engine.sampler.on_device) == is_copied
