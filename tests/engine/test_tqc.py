import jax
import numpy as np
import pytest

from canter.engine.tqc import loss_by_targets, quantile_huber_loss


@pytest.mark.parametrize("loss", [quantile_huber_loss, loss_by_targets])
def test_the_loss_of_two_quantiles_and_one_target(loss):
    # Errors of 0.5 and -3, at the levels 1/4 and 3/4.
    value, gradient = jax.value_and_grad(loss)(np.array([[[0.5, 4.0]]]), np.array([[1.0]]))
    assert value == pytest.approx((0.25 * 0.125 + 0.25 * 2.5) / 2)
    np.testing.assert_allclose(gradient, [[[-0.25 * 0.5 / 2, 0.25 / 2]]])


def test_the_cpus_loss_is_the_plain_one():
    rng = np.random.default_rng(0)
    arguments = rng.normal(0, 2, (3, 7, 5)), rng.normal(0, 2, (7, 11))
    fast, plain = (jax.value_and_grad(loss)(*arguments) for loss in (loss_by_targets, quantile_huber_loss))
    for one, other in zip(fast, plain, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-8)
