import jax
import numpy as np
import pytest
from parity import learn

from canter.algos.jax import off_policy, on_policy_models
from canter.engine.burst import run_burst


@pytest.mark.parametrize("algo", ["sac", "ppo"])
def test_under_vmap_each_set_of_weights_learns_as_it_would_alone(algo, monkeypatch):
    calls = []

    def record(update, design, rates, learners, batches, *numbers):
        calls.append((update, design, rates, jax.tree.map(np.array, learners), batches))
        return run_burst(update, design, rates, learners, batches, *numbers)

    for module in (off_policy, on_policy_models):
        monkeypatch.setattr(module, "run_burst", record)
    learn("jax", algo, steps=48, learning_rate=0.01)
    update, design, rates = calls[0][:3]
    inputs = [call[3:] for call in (calls[0], calls[-1])]

    def first_update(learners, batches):
        return update(design, rates, learners, jax.tree.map(lambda column: column[0], batches), 0)[0]

    together = jax.jit(jax.vmap(first_update))(*jax.tree.map(lambda *leaves: np.stack(leaves), *inputs))
    for index, (learners, batches) in enumerate(inputs):
        for name, alone in run_burst(update, design, rates, learners, batches, 1, 0)[0].items():
            np.testing.assert_allclose(together[name].flat[index], alone.flat, atol=1e-5)
