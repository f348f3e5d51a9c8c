"""CrossQ against sb3-contrib's."""

import numpy as np
import pytest
import torch
import toys
from crossq_parity import learn_in_step, unsaturate
from parity import ENGINES, assert_same_training, build, policy
from sb3_contrib import CrossQ
from sb3_contrib.common.torch_layers import BatchRenorm1d
from stable_baselines3 import SAC

from canter.algos.numpy_policy import greedy_function
from canter.algos.translate.table import translate
from canter.algos.translate.translator import NotCoveredError

# A run has 60 updates, so the actor and the critics both pass from batch norm to renormalisation.
RENORM = policy(renorm_warmup_steps=8, batch_norm_momentum=0.05)
CASES = {
    "renormalisation": RENORM,
    "rates, in bursts": {
        **RENORM,
        "policy_delay": 2,
        "gamma": 0.7,
        "target_entropy": 2.0,
        "ent_coef": "auto_0.2",
        "n_steps": 3,
        "train_freq": 5,
        "gradient_steps": 3,
    },
    "no batch norm, a fixed entropy coefficient and three critics": {
        **policy(batch_norm=False, n_critics=3, share_features_extractor=True),
        "ent_coef": 0.3,
        "n_envs": 2,
        "normalize": True,
    },
    "gsde": {"use_sde": True, "train_freq": 4, "gradient_steps": 4, **policy(renorm_warmup_steps=8, use_expln=True)},
}


def learn(engine, callback=None, frozen=None, **kwargs):
    model = build(engine, "crossq", **kwargs)
    unsaturate(model)
    if frozen:
        model.policy.get_submodule(frozen).requires_grad_(False)
    return learn_in_step(model, callback)


@pytest.mark.parametrize("case", CASES)
def test_losses_weights_statistics_moments_and_transitions_match(case):
    assert_same_training(*(learn(engine, **CASES[case]) for engine in ENGINES))


def test_the_comparison_notices_one_more_update_of_warm_up():
    with pytest.raises(AssertionError):
        assert_same_training(
            learn("jax", **RENORM), learn("sb3", **policy(renorm_warmup_steps=9, batch_norm_momentum=0.05))
        )


def test_a_callback_meets_the_same_statistics_modes_and_gradients_and_frozen_layers_stay():
    def meddle(callback):
        model, step = callback.model, callback.num_timesteps
        if step == 40:
            model.actor.latent_pi[0].ra_mean += 0.5
        if step == 50:
            model.critic.train()  # which SB3 undoes before the next step
        if step in (50, 51):
            model.critic(torch.from_numpy(model.replay_buffer.observations[:9, 0]), torch.linspace(-1, 1, 9)[:, None])

    ours, stock = (learn(engine, toys.Call(meddle), frozen="actor.latent_pi.0", **RENORM) for engine in ENGINES)
    assert_same_training(ours, stock)
    assert (ours.actor.latent_pi[0].scale == 1).all()
    assert ours.critic.qf0[0].steps == ours._n_updates + 1
    gradients = [{name: each.grad for name, each in model.policy.named_parameters()} for model in (ours, stock)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_sb3_contrib_and_numpy_act_on_the_running_statistics_of_a_saved_model(tmp_path):
    model = learn("jax", **RENORM)
    model.save(tmp_path / "model.zip")
    loaded, observations = CrossQ.load(tmp_path / "model.zip"), model.replay_buffer.observations[:20, 0]
    assert loaded.actor.latent_pi[0].steps == 20
    assert loaded.critic.qf1[0].steps == 60
    expected = loaded.predict(observations, deterministic=True)[0]
    np.testing.assert_allclose(greedy_function(model.policy)(observations), expected, atol=1e-5)


def test_another_algorithm_keeps_batch_renormalisation_off_the_engine():
    actor = SAC("MlpPolicy", "Pendulum-v1", buffer_size=1, **policy()).actor
    actor.latent_pi.append(BatchRenorm1d(8))
    with pytest.raises(NotCoveredError, match="BatchRenorm1d"):
        translate(actor)
