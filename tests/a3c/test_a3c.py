"""A3C's parts, in one process. test_asynchronous.py runs them in several."""

import copy
import math

import extractors
import gymnasium as gym
import numpy as np
import pytest
import torch
import toys
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecTransposeImage
from torch.nn.utils import parameters_to_vector

from canter import CanterError
from canter.a3c.actor import Actor
from canter.a3c.model import A3C
from canter.a3c.policy import A3CPolicy
from canter.a3c.shared import FlatAdam, Shared, WeightSync
from canter.a3c.worker import Hyperparams, Orders, Worker, losses_of
from canter.engine.graph import Graph

SETTINGS = Hyperparams(
    n_steps=4, gamma=0.5, gae_lambda=1, ent_coef=0.1, vf_coef=0.25, max_grad_norm=40, shared_optimizer=True
)


def envs_of(env, **kwargs):
    envs = DummyVecEnv([lambda: Monitor(gym.make(env, **kwargs))])
    return VecTransposeImage(envs) if "Image" in env else envs


def policy_in(envs, **network):
    network = {"embedding_size": 8, "lstm_hidden_size": 6, "ortho_init": False} | network
    return A3C("MlpLstmPolicy", envs, seed=0, policy_kwargs=network).policy


def workers_in(*envs, budget=1000, network=None, **settings):
    policy = policy_in(envs[0], **network or {})
    shared = Shared.of(policy.optimizer, len(envs))
    shared.budget.fill_(budget)
    orders = (Orders(copy.deepcopy(policy), SETTINGS._replace(**settings), lambda _: 0.01, 0, budget) for _ in envs)
    return policy, shared, [Worker(each, shared, rank, envs[rank]) for rank, each in enumerate(orders)]


def test_the_loss_takes_whole_actions_and_the_gaussians_own_entropy():
    policy, _, (worker,) = workers_in(envs_of("ReachBullet-v0"), network={"log_std_init": -1})
    for head, bias in ((policy.action_net, 0), (policy.value_net, 2)):
        head.weight.data.zero_(), head.bias.data.fill_(bias)
    rollout = worker.roll_out(2)._replace(actions=torch.tensor([[0, 0, 1 / math.e], [0, 0, 0]]), rewards=[4, 0])
    losses = {name: loss.item() for name, loss in losses_of(policy, rollout, SETTINGS).items()}
    at_the_mean, advantages = 3 * (1 - 0.5 * math.log(2 * math.pi)), (2.5, -1)
    policy_loss = -advantages[0] * (at_the_mean - 0.5) - advantages[1] * at_the_mean
    entropy = 2 * 3 * 0.5 * (math.log(2 * math.pi * math.exp(-2)) + 1)
    expected = {"policy_loss": policy_loss, "entropy_loss": -entropy, "value_loss": 7.25}
    assert losses == pytest.approx(expected | {"loss": policy_loss - 0.1 * entropy + 7.25 / 4}, rel=1e-5)
    ended = losses_of(policy, rollout._replace(terminated=True), SETTINGS)  # its advantages are 2 and -2
    assert ended["value_loss"].item() == pytest.approx(8)


def test_a_time_limit_keeps_the_value_of_its_last_observation_and_clears_the_memory():
    stacked = VecFrameStack(envs_of("Pick-v0"), 2)
    _, _, (worker,) = workers_in(stacked)
    first, last, after = (worker.roll_out(7) for _ in range(3))
    assert [len(each.rewards) for each in (first, last)] == [7, 3]
    assert not last.terminated
    assert last.observations[-1].sum() == 2  # the next episode's first has one frame
    assert torch.equal(last.observations[1:, :3], last.observations[:-1, 3:])
    assert last.memory[1].any()
    assert not after.memory[1].any()
    assert [info["episode"]["l"] for info in worker.report().last_infos] == [10]

    _, _, (worker,) = workers_in(envs_of("CartPole-v1"))
    assert worker.roll_out(500).terminated


@pytest.mark.parametrize("env", ["Aim-v0", "AimInDict-v0", "AimInImage-v0", "Pick-v0", "FrozenLake-v1"])
def test_it_acts_as_sb3s_recurrent_policy_would(env):
    policy = policy_in(envs := envs_of(env), net_arch=[5], activation_fn=torch.nn.Mish)
    actor, ours, stock, observation = Actor(policy), None, None, envs.reset()
    for step in range(6):
        action, ours = actor.predict(observation, ours, np.array([step == 3]), True)
        expected, stock = policy.predict(observation, stock, np.array([step == 3]), True)
        np.testing.assert_allclose(action, expected, atol=1e-5)
        np.testing.assert_allclose(ours, stock, atol=1e-5)
        observation = envs.step(action)[0]


def test_it_acts_through_a_traced_extractor_until_that_changes():
    kwargs = {"features_extractor_class": extractors.Residual, "activation_fn": torch.nn.Softshrink}
    policy = policy_in(envs := envs_of("Aim-v0"), net_arch=[5], **kwargs)
    actor, inputs = Actor(policy), (envs.reset(), None, np.array([True]), True)
    for temperature, is_traced in ((2.0, True), (0.1, False)):
        policy.features_extractor.inner.temperature = temperature
        np.testing.assert_allclose(actor.predict(*inputs)[1], policy.predict(*inputs)[1], atol=1e-6)
        assert any(isinstance(layer, Graph) for layer in actor._network.layers) == is_traced


@pytest.mark.parametrize("env", ["Aim-v0", "Pick-v0"])
def test_its_draws_follow_the_distribution_that_it_learns(env):
    policy = policy_in(envs := envs_of(env), log_std_init=-0.5)
    policy.action_net.bias.data += torch.arange(policy.action_net.out_features)
    actor, observation = Actor(policy), envs.reset()
    draws = np.concatenate([actor.step(observation, actor.blank_memory)[0] for _ in range(4000)])
    learned = policy.unroll(torch.tensor(observation).repeat(2, 1), actor.blank_memory)[0].distribution
    if env == "Pick-v0":
        assert np.bincount(draws) / 4000 == pytest.approx(learned.probs[0].tolist(), abs=0.025)
    else:
        assert (draws.mean(), draws.std()) == pytest.approx((learned.mean.item(), math.exp(-0.5)), abs=0.03)


def test_the_shared_adam_is_torchs_and_goes_on_from_its_state():
    torch.manual_seed(0)
    stock, ours = (
        torch.optim.Adam([torch.ones(2, 3).requires_grad_(), torch.ones(4).requires_grad_()], 0.1, eps=0.01)
        for _ in range(2)
    )
    for step, gradient in enumerate(torch.randn(5, 10)):
        ours.param_groups[0]["params"][0].requires_grad = step not in (1, 2)
        for parameter, part in zip(stock.param_groups[0]["params"], gradient.split([6, 4]), strict=True):
            parameter.grad = part.view_as(parameter)
        if step in (1, 2):
            stock.param_groups[0]["params"][0].grad = None
        stock.step()
        shared = Shared.of(ours, 1)
        shared.adam.step(shared.weights, gradient, 0.1, shared.trainable)
        WeightSync(ours, shared).pull()
    torch.testing.assert_close(ours.param_groups[0]["params"], stock.param_groups[0]["params"])
    torch.testing.assert_close(ours.state_dict()["state"], stock.state_dict()["state"])
    assert FlatAdam.of(ours).updates.tolist() == [3, 5]


@pytest.mark.parametrize(("shared_optimizer", "updates"), [(True, [4, 4]), (False, [2, 2])])
def test_workers_share_the_weights_and_one_budget_of_steps(shared_optimizer, updates):
    policy, shared, workers = workers_in(
        envs_of("Pick-v0"), envs_of("Pick-v0"), budget=13, shared_optimizer=shared_optimizer
    )
    seen = [parameters_to_vector(policy.parameters())]
    for worker in workers * 2:
        assert worker.work()
        assert torch.equal(parameters_to_vector(worker._policy.parameters()), seen[-1])
        seen.append(shared.weights.clone())
        assert not torch.equal(seen[-1], seen[-2])
    assert not any(worker.work() for worker in workers)
    assert shared.steps.tolist() == [8, 5]
    assert [worker.adam.updates[0] for worker in workers] == updates


class InThisProcess:
    """One worker, which does its work when it is asked for a report."""

    def start(self, orders, shared):
        self.worker = Worker(copy.deepcopy(orders), shared, 0, envs_of("Aim-v0", offset=-1))

    def reports(self):
        while self.worker.work():
            pass
        return [self.worker.report()]


def learn_with(deed, monkeypatch):
    monkeypatch.setattr("canter.a3c.model.SECONDS_BETWEEN_SYNCS", 0)
    network = {"embedding_size": 8, "lstm_hidden_size": 6}
    model = A3C("MlpLstmPolicy", envs_of("Aim-v0"), learning_rate=0.01, seed=0, policy_kwargs=network)
    return model.learn(100, toys.Call(lambda call: call.num_timesteps != 50 or deed(model)), workers=InThisProcess())


def test_a_callback_writes_freezes_and_reads_gradients(monkeypatch):
    seen = {}

    def meddle(model):
        model.policy.value_net.bias.data.fill_(100)
        seen["frozen"] = model.policy.log_std.requires_grad_(False).clone()
        seen["gradient"] = model.policy.action_net.weight.grad

    policy = learn_with(meddle, monkeypatch).policy
    assert 99 < policy.value_net.bias < 100
    assert torch.equal(policy.log_std, seen["frozen"])
    assert seen["frozen"].any()
    assert seen["gradient"].any()
    assert policy.optimizer.state[policy.log_std]["step"] < policy.optimizer.state[policy.value_net.bias]["step"]


def test_a_callbacks_numbers_reach_the_workers(monkeypatch):
    def rest(model):
        model.lr_schedule, model.n_steps = lambda _: 0.0, 1
        model.policy.value_net.bias.data.fill_(100)

    model = learn_with(rest, monkeypatch)
    assert model.policy.value_net.bias == 100
    assert model._n_updates > 45


def test_what_cannot_reach_the_workers_is_refused(monkeypatch):
    with pytest.raises(CanterError, match=r"a hook on policy\.value_net cannot reach"):
        learn_with(lambda model: model.policy.value_net.register_forward_hook(print), monkeypatch)


def test_a_subclass_acts_by_its_own_methods():
    class Shifted(A3CPolicy):
        def _get_action_dist_from_latent(self, latent):
            return self.action_dist.proba_distribution(self.action_net(latent) + 2, self.log_std)

    envs = envs_of("Aim-v0")
    actor, observation = Actor(A3C(Shifted, envs).policy), envs.reset()
    assert actor.step(observation, actor.blank_memory, True)[0] == pytest.approx(2, abs=0.1)
    assert actor.predict(observation, None, np.ones(1), True)[0] == pytest.approx(2, abs=0.1)
