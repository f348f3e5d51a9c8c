"""TRPO's adapter. One torch optimiser holds the whole policy, but only the critic's weights take its steps."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import jax
import numpy as np
import torch
from stable_baselines3.common.distributions import kl_divergence
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.utils import obs_as_tensor
from torch import Tensor

from canter.algos.jax.adapter import EngineState
from canter.algos.jax.on_policy import OnPolicyAdapter
from canter.algos.jax.on_policy_updates import OnPolicySchedule, RolloutSampler
from canter.algos.jax.torch_random import normal
from canter.algos.translate.translator import NotCoveredError
from canter.engine.algorithm import Metrics, RolloutBatch
from canter.engine.burst import Table, each_array, read_tables, run_burst
from canter.engine.trpo import ActorBatch

FIRST_GUESS_SCALE = 1e-4


class TRPOSampler(RolloutSampler):
    _model: Any

    @property
    def n_epochs(self) -> int:
        return int(self._model.n_critic_updates)

    def actor_batches(self, searched: list[str]) -> ActorBatch:
        """Return the one batch of the actor's step, which changes the parameters named in `searched`."""
        rollout: RolloutBatch = self.rollout()
        rows = np.random.permutation(self._by_env())  # also where the order is of no account, as SB3 draws it
        if (factor := self._model.sub_sampling_factor) > 1:
            rollout = jax.tree.map(lambda column: column[rows[::factor]], rollout)
        state = self._model.engine.weights.acting_state
        spans = dict(zip(state.layout.names, state.layout.spans(), strict=True))
        places = np.concatenate([np.arange(spans[name].start, spans[name].stop) for name in searched])
        is_searched, guess = np.zeros(state.flat.shape, bool), np.zeros(state.flat.shape, np.float32)
        is_searched[places], guess[places] = True, FIRST_GUESS_SCALE * normal(len(places))
        samples = rollout.observation, rollout.action, rollout.old_log_prob, rollout.advantage
        return jax.tree.map(lambda column: column[None], ActorBatch(*samples, is_searched, guess))


class TRPOSchedule(OnPolicySchedule):
    _model: Any
    reached: tuple[set[str], set[str]]  # the parameters that shape the distribution, and those that shape the value
    _pending: Sequence[tuple[Table, int]] = ()  # the critic's bursts that have not been awaited

    def train(self) -> None:
        self.finish()
        super().train()

    def finish(self) -> None:
        """Wait for the critic's updates under way, take their result, and log their loss."""
        if pending := self._pending:
            self._pending = ()
            self._model.engine.weights.act_on_latest()
            self._log(read_tables(list(pending)), None)

    def learned_parameters(self) -> tuple[list[str], set[str]]:
        """Name the parameters of the actor's step, in torch's order, and those of the critic's updates.

        As in sb3-contrib, the actor has those that shape the distribution, except any with "value" in its name.
        """
        of_actor, of_critic = self.reached
        trainable = [name for name, each in vars(self._model)["policy"].named_parameters() if each.requires_grad]
        searched = [name for name in trainable if name in of_actor and "value" not in name]
        return searched, of_critic.intersection(trainable).difference(searched)

    def _update(self, hyperparams: Any) -> tuple[Metrics, int]:
        engine, weights = self._model.engine, self._model.engine.weights
        searched, optimized = self.learned_parameters()
        state = weights.acting_state
        flags = np.array([name in optimized for name in state.layout.names])
        steps = state.steps if state.steps.ndim else np.full(len(flags), state.steps)
        states = {"policy": replace(state, **jax.device_put({"trainable": flags, "steps": steps}, weights.device))}
        batches = engine.sampler.actor_batches(searched)
        weights.states, table = run_burst(engine.algorithm.actor_step, states, hyperparams, batches, 1)
        weights.act_on_latest()
        metrics, self._pending = read_tables([(table, 1)]), self._run_bursts(hyperparams)
        return metrics if self._pending else metrics | {"value_loss": np.array([math.nan])}, 1

    def _act_on_result(self) -> None:
        """The lean rollout needs no values until its end, so the critic can learn on another core meanwhile."""
        engine, (of_actor, of_critic) = self._model.engine, self.reached
        shapes_actions = any("value" in name for name in of_actor & of_critic)
        if engine.has_callbacks or engine.weights.is_shared or shapes_actions:
            self.finish()


class TRPOAdapter(OnPolicyAdapter):
    engine: EngineState[Any, Any]
    sampler_class = TRPOSampler
    schedule_class = TRPOSchedule
    n_critic_updates: int

    def learn(self, *args: Any, **kwargs: Any) -> Self:
        try:
            return super().learn(*args, **kwargs)
        finally:
            self.engine.schedule.finish()

    def borrowing_torch(self) -> Any:
        self.engine.schedule.finish()  # a checkpoint also holds what has been logged
        return super().borrowing_torch()

    def _fall_back_for(self, reason: str | None) -> None:
        if reason:
            self.engine.schedule.finish()
        super()._fall_back_for(reason)

    def _complete(self, *args: Any) -> None:
        self.engine.schedule.finish()
        super()._complete(*args)

    def _start_engine(self) -> None:
        super()._start_engine()
        network = self.engine.algorithm.policy  # type: ignore[attr-defined]
        if network.beta_bounds or network.joint:
            raise NotCoveredError(f"{type(self.policy.action_dist).__name__} with TRPO")
        zeros = each_array(
            lambda column: np.zeros_like(self.engine.sampler.by_step(column)[:1]), self.rollout_buffer.observations
        )
        self.engine.schedule.reached = _reached_parameters(self.policy, obs_as_tensor(zeros, self.device))

    def _obstacle(self) -> str | None:
        if obstacle := super()._obstacle():
            return obstacle
        searched, optimized = self.engine.schedule.learned_parameters()
        return None if searched and (optimized or not self.n_critic_updates) else "a wholly frozen actor or critic"


def _reached_parameters(policy: ActorCriticPolicy, observation: Any) -> tuple[set[str], set[str]]:
    """Name the parameters, frozen or not, that get a gradient from the distribution, and those from the value."""
    parameters = dict(policy.named_parameters())
    frozen = [each.requires_grad_() for each in parameters.values() if not each.requires_grad]

    def reached_from(output: Tensor) -> set[str]:
        if not output.requires_grad:
            return set()
        gradients = torch.autograd.grad(output.sum(), list(parameters.values()), allow_unused=True)
        return {name for name, gradient in zip(parameters, gradients, strict=True) if gradient is not None}

    try:
        distribution = policy.get_distribution(observation)
        return reached_from(kl_divergence(distribution, distribution)), reached_from(policy.predict_values(observation))
    finally:
        for each in frozen:
            each.requires_grad_(False)
        with torch.no_grad():  # the policy keeps its last distribution, and could not be copied with a graph in that
            policy.get_distribution(observation)
