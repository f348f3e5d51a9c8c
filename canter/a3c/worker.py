"""One worker: it copies the shared weights, takes some steps, and applies their gradient to the shared weights."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from canter.a3c.actor import Actor
from canter.a3c.policy import A3CPolicy, Memory
from canter.a3c.shared import ADJUSTABLE, Shared, parameters_of
from canter.engine.advantages import generalized_advantages


class Hyperparams(NamedTuple):
    n_steps: int
    gamma: float
    gae_lambda: float
    ent_coef: float
    vf_coef: float
    max_grad_norm: float
    shared_optimizer: bool


class Orders(NamedTuple):
    """What each worker is given at its start."""

    policy: A3CPolicy
    hyperparams: Hyperparams
    schedule: Schedule
    first_step: int
    total_steps: int


class Rollout(NamedTuple):
    """Consecutive steps of one episode."""

    memory: Memory  # at its start
    observations: Any  # with the one after the last action
    actions: Tensor
    rewards: list[float]
    terminated: bool  # which a time limit does not count as


class Report(NamedTuple):
    """What a worker has done since its last report."""

    last_infos: list[dict[str, Any]]  # of the episodes that ended
    updates: int
    losses: dict[str, float]  # of the last update, per step


def losses_of(policy: A3CPolicy, rollout: Rollout, hyperparams: Hyperparams) -> dict[str, Tensor]:
    """Sum each loss over the steps, so that the short rollout at an episode's end weighs no more than its share."""
    distribution, values = policy.unroll(rollout.observations, rollout.memory)
    dones = np.zeros(len(rollout.rewards), bool)
    dones[-1] = rollout.terminated
    numbers = np.array(rollout.rewards, float), values.detach().double().numpy(), dones
    advantages = torch.from_numpy(generalized_advantages(*numbers, hyperparams.gamma, hyperparams.gae_lambda)).float()
    entropy = distribution.entropy()
    assert entropy is not None
    policy_loss, entropy_loss = -(distribution.log_prob(rollout.actions) * advantages).sum(), -entropy.sum()
    value_loss = (advantages + values[:-1].detach() - values[:-1]).square().sum()
    loss = policy_loss + hyperparams.ent_coef * entropy_loss + hyperparams.vf_coef * value_loss
    return {"loss": loss, "policy_loss": policy_loss, "entropy_loss": entropy_loss, "value_loss": value_loss}


class Worker:
    def __init__(self, orders: Orders, shared: Shared, rank: int, env: VecEnv) -> None:
        self._orders, self._shared, self._rank, self._env = orders, shared, rank, env
        self._policy, self._parameters = orders.policy, parameters_of(orders.policy.optimizer)
        self._policy.set_training_mode(False)  # as in evaluation: BatchNorm's statistics would not be shared
        self._weights = shared.weights.clone()
        vector_to_parameters(self._weights, self._parameters)
        # Where each has its own, the first worker's is the one that is saved.
        self.adam = shared.adam if orders.hyperparams.shared_optimizer or rank == 0 else copy.deepcopy(shared.adam)
        self._actor = Actor(self._policy)
        if not self._actor.is_stock:  # torch then draws the actions, and each worker needs its own
            torch.manual_seed(np.random.randint(2**31))
        self._observation, self._memory = _copied(env.reset()), self._actor.blank_memory
        self._report = Report([], 0, {})

    def work(self) -> bool:
        """Collect one rollout and apply its gradient. Return False if the budget has no steps left."""
        orders, shared = self._orders, self._shared
        taken = int(shared.steps.sum())
        if (left := int(shared.budget) - taken) <= 0:
            return False
        self._weights.copy_(shared.weights)
        pairs = zip(ADJUSTABLE, shared.adjusted.tolist(), strict=True)
        adjusted = {name: value for name, value in pairs if not math.isnan(value)}
        rate = adjusted.pop("learning_rate", orders.schedule(1 - (orders.first_step + taken) / orders.total_steps))
        hyperparams, trainable = orders.hyperparams._replace(**adjusted), shared.trainable.clone()
        for parameter, learns in zip(self._parameters, trainable.tolist(), strict=True):
            parameter.requires_grad = learns
        rollout = self.roll_out(min(int(hyperparams.n_steps), left))
        losses = losses_of(self._policy, rollout, hyperparams)
        gradient = self._gradient_of(losses["loss"])
        gradient *= min(hyperparams.max_grad_norm / (float(gradient.norm()) + 1e-6), 1)
        self.adam.step(shared.weights, gradient, rate, trainable)
        shared.gradient.copy_(gradient)
        shared.steps[self._rank] += (steps := len(rollout.rewards))
        per_step = {name: loss.item() / steps for name, loss in losses.items()}
        self._report = self._report._replace(updates=self._report.updates + 1, losses=per_step)
        return True

    def _gradient_of(self, loss: Tensor) -> Tensor:
        """Return the flat gradient, which is 0 for frozen parameters."""
        learning = [each for each in self._parameters if each.requires_grad]
        parts = iter(torch.autograd.grad(loss, learning, materialize_grads=True) if learning else ())
        return parameters_to_vector(
            next(parts) if each.requires_grad else torch.zeros_like(each) for each in self._parameters
        )

    def report(self) -> Report:
        report, self._report = self._report, Report([], 0, {})
        return report

    def roll_out(self, most_steps: int) -> Rollout:
        first_memory, observations, actions, rewards = self._memory, [self._observation], [], list[float]()
        has_ended = terminated = False
        while len(rewards) < most_steps and not has_ended:
            action, self._memory = self._actor.step(self._observation, self._memory)
            observation, (reward,), (has_ended,), (info,) = self._env.step(self._actor.for_the_env(action))
            self._observation = _copied(observation)
            observations.append(self._observation)
            actions.append(action)
            rewards.append(float(reward))
        if has_ended:
            observations[-1] = _copied(info["terminal_observation"], is_batch=False)
            terminated, self._memory = not info["TimeLimit.truncated"], self._actor.blank_memory
            self._report.last_infos.append({key: info[key] for key in ("episode", "is_success") if key in info})
        return Rollout(first_memory, _joined(observations), _joined(actions), rewards, terminated)


def _copied(observation: Any, is_batch: bool = True) -> Any:
    """Copy an observation, since a frame stack goes on to change what it returned."""
    if isinstance(observation, dict):
        return {key: _copied(part, is_batch) for key, part in observation.items()}
    return np.array(observation if is_batch else [observation])


def _joined(batches: list[Any]) -> Any:
    if isinstance(batches[0], dict):
        return {key: _joined([batch[key] for batch in batches]) for key in batches[0]}
    return torch.from_numpy(np.concatenate(batches))
