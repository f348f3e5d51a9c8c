"""A policy that computes in JAX gives the same actions with torch's operations, for a batch of any size."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from gymnasium import spaces

from canter import CanterError
from canter.agent.export.from_jax import JaxPolicy

WEIGHTS = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-6)


NETWORKS = {
    "relu": lambda x: jnp.tanh(jax.nn.relu(x @ WEIGHTS + WEIGHTS[0]) @ WEIGHTS.T),
    "layer norm": lambda x: layer_norm(jax.nn.gelu(x @ WEIGHTS)),
    "elu": lambda x: jnp.clip(jax.nn.elu(x.reshape(len(x), -1) @ WEIGHTS), -0.5, 0.5),
    "choice": lambda x: jnp.argmax(jax.nn.softmax(x @ WEIGHTS), axis=1).reshape(-1),
}


def translated(network):
    policy = SimpleNamespace(observation_space=spaces.Box(-1, 1, (3,)), _predict=lambda x, deterministic: network(x))
    return JaxPolicy(policy)


@pytest.mark.parametrize("name", NETWORKS)
def test_it_acts_as_jax_does(name):
    batch = np.random.default_rng(1).normal(size=(5, 3)).astype(np.float32)
    found = translated(jax.jit(NETWORKS[name]))(torch.from_numpy(batch))
    np.testing.assert_allclose(found, NETWORKS[name](batch), atol=1e-5)


def test_an_unknown_operation_is_named():
    with pytest.raises(CanterError, match="JAX's sort"):
        translated(jnp.sort)(torch.zeros(1, 3))
