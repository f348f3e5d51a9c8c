import jax
import numpy as np
import pytest
from parity import learn

from canter.algos.jax import off_policy_schedule, on_policy_updates
from canter.engine.burst import run_burst


@pytest.mark.parametrize("algo", ["sac", "ppo"])
def test_under_vmap_each_set_of_weights_learns_as_it_would_alone(algo, monkeypatch):
    calls = []

    def record(algorithm, states, hyperparams, batches, *numbers):
        calls.append((algorithm, hyperparams, jax.tree.map(np.array, states), batches))
        return run_burst(algorithm, states, hyperparams, batches, *numbers)

    for module in (off_policy_schedule, on_policy_updates):
        monkeypatch.setattr(module, "run_burst", record)
    learn("jax", algo, steps=48, learning_rate=0.01)
    algorithm, hyperparams = calls[0][:2]
    inputs = [call[2:] for call in (calls[0], calls[-1])]

    def first_update(states, batches):
        return algorithm.update(states, hyperparams, jax.tree.map(lambda column: column[0], batches), 0)[0]

    together = jax.jit(jax.vmap(first_update))(*jax.tree.map(lambda *leaves: np.stack(leaves), *inputs))
    for index, (states, batches) in enumerate(inputs):
        for name, alone in run_burst(algorithm, jax.device_put(states), hyperparams, batches, 1)[0].items():
            np.testing.assert_allclose(together[name].flat[index], alone.flat, atol=1e-5)
