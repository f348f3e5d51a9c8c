"""XQC on the engine against XQC in torch, and its loss against values worked out by hand."""

import math

import jax
import numpy as np
import pytest
import torch
import toys
from crossq_parity import learn_in_step
from parity import ENGINES, assert_same_training, build, policy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from canter.algos.numpy_policy import greedy_function
from canter.algos.xqc import model as in_torch
from canter.engine import atoms


class Embedding(BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 4)
        self.linear = nn.Linear(observation_space.shape[0], 4, bias=False)

    def forward(self, observations):
        return self.linear(observations).tanh()


CASES = {
    "defaults": {},
    "rates, in bursts": {
        "policy_delay": 2,
        "gamma": 0.7,
        "tau": 0.1,
        "target_entropy": 2.0,
        "ent_coef": "auto_0.2",
        "n_steps": 3,
        "train_freq": 5,
        "gradient_steps": 3,
    },
    "a fixed entropy coefficient, three critics and normalize": {
        **policy(n_critics=3, n_atoms=11),
        "ent_coef": 0.3,
        "n_envs": 2,
        "normalize": True,
    },
    "an extractor": policy(features_extractor_class=Embedding),
    "gsde": {"use_sde": True, "train_freq": 4, "gradient_steps": 4, **policy(use_expln=True)},
}


def learn(engine, callback=None, **kwargs):
    model = build(engine, "xqc", **{"gradient_steps": 1} | kwargs)
    if not model.use_sde:
        model.actor.log_std.bias.data -= 2  # where tanh saturates, log(1 - a^2) is mostly rounding error
    return learn_in_step(model, callback)


@pytest.mark.parametrize("case", CASES)
def test_losses_weights_statistics_moments_and_transitions_match(case):
    assert_same_training(*(learn(engine, **CASES[case]) for engine in ENGINES))


def test_a_callback_meets_the_same_statistics_and_gradients():
    def meddle(callback):
        if callback.num_timesteps == 40:
            callback.model.actor.latent_pi[0].running_mean += 0.5

    ours, stock = (learn(engine, toys.Call(meddle)) for engine in ENGINES)
    assert_same_training(ours, stock)
    gradients = [{name: each.grad for name, each in model.policy.named_parameters()} for model in (ours, stock)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("engine", ENGINES)
def test_all_weights_but_the_extractors_keep_a_length_of_one(engine):
    model = learn(engine, learning_rate=0.02, **CASES["an extractor"])
    weights = {name: each for name, each in model.policy.named_parameters() if each.dim() == 2 and "target" not in name}
    assert len(weights) == 2 + 4 + 2 * 3
    for name, weight in weights.items():
        assert torch.allclose(weight.norm(dim=1), torch.ones(1)) != ("extractor" in name), name


def test_a_saved_model_acts_on_its_running_statistics_and_keeps_its_reward_scale(tmp_path):
    model = learn("jax")
    model.save(tmp_path / "model.zip")
    loaded, observations = in_torch.XQC.load(tmp_path / "model.zip"), model.replay_buffer.observations[:20, 0]
    assert loaded.actor.latent_pi[0].num_batches_tracked == 20
    assert loaded.reward_scale == model.reward_scale != 1
    expected = loaded.predict(observations, deterministic=True)[0]
    np.testing.assert_allclose(greedy_function(model.policy)(observations), expected, atol=1e-5)


@pytest.mark.parametrize(("project", "array"), [(atoms.project, jax.numpy.array), (in_torch.project, torch.tensor)])
def test_a_chance_goes_to_the_two_nearest_atoms_and_none_is_lost_at_an_atom_or_an_end(project, array):
    values, chances = array([[-1.0, 0.0, 4.0], [-9.0, 5.0, 70.0]]), array([[0.5, 0.3, 0.2]] * 2)
    np.testing.assert_allclose(project(values, chances), [[0.1, 0.74, 0.16], [0.5, 0, 0.5]], atol=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("is_done", "target"), [(False, [0.2, 0.6, 0.2]), (True, [0, 0.8, 0.2])])
def test_the_losses_have_their_literal_values(is_done, target, engine):
    """The atoms are -5, 0 and 5, and each network gives the same chances for any input.

    The second target has the lower mean. A reward of 4, in units of 4, and gamma 0.8 move its atoms to -3, 1 and 5.
    So -5 gets 1/3 * 0.6, and 5 gets 7/12 * 0.2 + 1/12. After a termination, everything is at 1.
    """
    settings = {"gamma": 0.8, "ent_coef": 0.0, "learning_rate": 0.0, "policy_delay": 1, "gradient_steps": 1}
    model = build(engine, "xqc", **settings, **policy(n_atoms=3))
    online, targets = [[0.5, 0.25, 0.25], [0.1, 0.2, 0.7]], [[0.2, 0.3, 0.5], [1 / 3, 7 / 12, 1 / 12]]
    for network, chances in zip(
        model.critic.q_networks + model.critic_target.q_networks, online + targets, strict=True
    ):
        network[-3].weight.data.zero_()
        network[-1].bias.data = torch.tensor(chances).log()
    model.learn(0)
    model.policy.return_statistics[2] = 4**2
    model.replay_buffer.add(np.zeros((1, 2)), np.ones((1, 2)), np.zeros((1, 1)), [4.0], [is_done], [{}])
    model.train(1, 8)
    expected = -sum(share * math.log(chance) for each in online for share, chance in zip(target, each, strict=True))
    assert model.logger.name_to_value["train/critic_loss"] == pytest.approx(expected, rel=1e-5)
    assert model.logger.name_to_value["train/actor_loss"] == pytest.approx(1.25, rel=1e-5)  # the first critic's mean


@pytest.mark.parametrize(("is_balanced", "gain"), [(False, 1), (True, 2)])
def test_balanced_critics_start_with_an_action_that_is_as_long_as_the_features(is_balanced, gain):
    model = build("sb3", "xqc", **policy(features_extractor_class=Embedding, balance_inputs=is_balanced))
    for network in model.critic.q_networks + model.critic_target.q_networks:
        assert network[0].weight.tolist() == [1, 1, 1, 1, gain]
