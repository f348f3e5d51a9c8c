"""A recurrent agent's NumPy steps against its policy's `predict`."""

import doors  # noqa: F401 (it registers the envs)
import numpy as np
import pytest
from parity import build, policy

from canter.algos.numpy_recurrent import greedy_step_function

CASES = {
    "two layers": ("ppo_lstm", policy(n_lstm_layers=2, ortho_init=False)),
    "squashed": ("ppo_lstm", {"use_sde": True, **policy(squash_output=True, ortho_init=False)}),
    "masks": ("ppo_lstm_mask", {"env": "DoorPairs-v0"}),
}


@pytest.mark.parametrize("case", CASES)
def test_actions_and_states_are_those_of_predict(case):
    algo, settings = CASES[case]
    model = build("sb3", algo, n_envs=2, **settings)
    step, observations, starts = greedy_step_function(model.policy), model.env.reset(), np.ones(2, bool)
    ours = stock = None
    for _ in range(25):
        masks = {"action_masks": np.array(model.env.env_method("action_masks"))} if case == "masks" else {}
        actions, ours = step(observations, ours, starts, **masks)
        expected, stock = model.policy.predict(observations, stock, starts, True, **masks)
        np.testing.assert_allclose(actions, expected, atol=1e-5)
        np.testing.assert_allclose(ours, stock, atol=1e-5)
        observations, _, starts, _ = model.env.step(expected)


def test_a_policy_with_a_hook_is_left_to_torch():
    hooked = build("sb3", "ppo_lstm").policy
    hooked.lstm_actor.register_forward_hook(lambda *_: None)
    assert greedy_step_function(hooked) is None
