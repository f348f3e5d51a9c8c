"""The on-policy adapter: a lean rollout, whose values are computed at its end, and then bursts of updates."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.buffers import MaskableDictRolloutBuffer, MaskableRolloutBuffer
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from canter.algos.jax.adapter import Adapter, EngineState
from canter.algos.jax.masks import as_flags, mask_reader
from canter.algos.jax.on_policy_updates import OnPolicyModel, OnPolicySchedule, RolloutSampler
from canter.algos.jax.stock_loop import StandIn, run_stock_loop
from canter.algos.jax.torch_random import TorchRandom
from canter.algos.jax.weight_sync import WeightSync
from canter.algos.numpy_policy import in_env_units
from canter.engine.advantages import generalized_advantages
from canter.engine.burst import each_array
from canter.engine.distributions import Distribution
from canter.engine.networks import ActorCritic


class NumpyPolicy(StandIn):
    """Answers what SB3's loop asks of a policy, one step at a time."""

    def __call__(self, observation: Any, **masks: np.ndarray | None) -> Any:
        model, engine = self._model, self._model.engine
        if not model._can_act():
            return model.policy(observation, **masks)
        network, inputs = _network(model), self._inputs(observation)
        distribution = network.distribution(*inputs, as_flags(masks.get("action_masks"), model.n_envs))
        actions = distribution.sample(engine.random)
        log_probs = distribution.log_prob(actions.reshape(len(actions), -1))
        results = actions.reshape(-1, *self.action_space.shape), network.value(*inputs)[:, None], log_probs
        return tuple(map(torch.from_numpy, results))

    def predict_values(self, observation: Any) -> Any:
        if not self._model._can_act():
            return self._model.policy.predict_values(observation)
        return torch.from_numpy(_network(self._model).value(*self._inputs(observation))[:, None])

    def _inputs(self, observation: Any) -> tuple[Any, Any, Any]:
        weights = self._model.engine.weights
        return weights.acting_params, weights.acting_stats, each_array(torch.Tensor.numpy, observation)


class OnPolicyAdapter(OnPolicyModel):
    """Its algorithm has an `ActorCritic` as its `policy`."""

    sampler_class: ClassVar[type[RolloutSampler]] = RolloutSampler
    schedule_class: ClassVar[type[OnPolicySchedule]] = OnPolicySchedule
    stand_in_class: ClassVar[type[StandIn]] = NumpyPolicy
    buffer_classes: ClassVar[tuple[type, ...]] = (
        *(RolloutBuffer, DictRolloutBuffer),
        *(MaskableRolloutBuffer, MaskableDictRolloutBuffer),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.engine = EngineState(WeightSync(), self.sampler_class(self), self.schedule_class(self))
        super().__init__(*args, **kwargs)

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        rollout_buffer: RolloutBuffer,
        n_rollout_steps: int,
        *use_masking: bool,
    ) -> bool:
        """`use_masking` is the further argument of MaskablePPO, and is true unless given."""
        stock_loop, buffer = super().collect_rollouts, rollout_buffer
        arguments: tuple[Any, ...] = env, callback, buffer, n_rollout_steps, *use_masking
        if not self._can_act():
            return stock_loop(*arguments)
        if self.engine.has_callbacks:
            return run_stock_loop(stock_loop, self.stand_in_class(self, "policy"), *arguments)
        buffer.reset()
        all_masks, masks = getattr(buffer, "action_masks", None), None
        read_masks = mask_reader(env) if all_masks is not None and all(use_masking) else None
        callback.on_rollout_start()
        random = TorchRandom(n_rollout_steps)
        act, space, is_squashed = self._actor(random), self.action_space, self._unscales_actions()
        box, truncations = space if isinstance(space, spaces.Box) else None, []
        for step in range(n_rollout_steps):
            if self.use_sde:
                self._renew_sde_matrices(random, step)
            if read_masks:
                masks = all_masks[step] = read_masks()  # type: ignore[index]
            actions = for_env = act(self._last_obs, masks)
            if box is not None:
                for_env = actions if len(box.shape) == 1 else actions.reshape(-1, *box.shape)
                for_env = in_env_units(box, for_env) if is_squashed else for_env.clip(box.low, box.high)
            new_obs, rewards, dones, infos = env.step(for_env)
            self.num_timesteps += env.num_envs
            if not callback.on_step():
                return False
            self._update_info_buffer(infos, dones)
            for index in dones.nonzero()[0].tolist():
                if infos[index].get("TimeLimit.truncated") and infos[index].get("terminal_observation") is not None:
                    # A copy, since the env may go on to change its array.
                    truncations.append((step, index, each_array(np.array, infos[index]["terminal_observation"])))
            _store(buffer.observations, step, self._last_obs)
            _store(buffer.actions, step, actions)
            buffer.rewards[step], buffer.episode_starts[step] = rewards, self._last_episode_starts
            buffer.pos += 1
            self._last_obs, self._last_episode_starts = new_obs, dones  # type: ignore[assignment]
        self._complete(buffer, truncations)
        callback.on_rollout_end()
        return True

    def train(self) -> None:
        if self._can_learn():
            self.engine.schedule.train()
        else:
            super().train()

    def _obstacle(self) -> str | None:
        if type(self.rollout_buffer) not in self.buffer_classes:
            return f"a {type(self.rollout_buffer).__name__}"
        return super()._obstacle() if self.rollout_buffer.full else "a rollout buffer that is not full"

    def _actor(self, random: TorchRandom) -> Callable[[Any, np.ndarray | None], np.ndarray]:
        """Return the function that draws one rollout's actions, from each step's observations and masks."""
        distribution, weights = _network(self).distribution, self.engine.weights
        params, stats = weights.acting_params, weights.acting_stats
        return lambda observations, masks: distribution(params, stats, observations, masks).sample(random)

    def _unscales_actions(self) -> bool:
        """Tell whether actions are scaled from [-1, 1] to the env's bounds, and not clipped to them."""
        return _network(self).is_squashed

    def _evaluate_rollout(
        self, buffer: RolloutBuffer, truncations: list[tuple[int, int, Any]]
    ) -> tuple[Distribution, np.ndarray]:
        """Return the distribution at the buffer's rows. The values go on with `_last_obs`, and then the truncations."""
        network, arrays = _network(self), (self.engine.weights.acting_params, self.engine.weights.acting_stats)
        observations = each_array(self.engine.sampler.by_step, buffer.observations)

        def join(rows: np.ndarray, *more: np.ndarray) -> np.ndarray:
            return np.concatenate([rows, *(each.reshape(-1, *rows.shape[1:]) for each in more)])

        everything = each_array(join, observations, self._last_obs, *(last for *_, last in truncations))
        distribution = network.distribution(*arrays, observations, self.engine.sampler.masks())
        return distribution, network.value(*arrays, everything)

    def _complete(self, buffer: RolloutBuffer, truncations: list[tuple[int, int, Any]]) -> None:
        """Fill in the buffer's log probabilities, values, advantages and returns."""
        (distribution, values), size = self._evaluate_rollout(buffer, truncations), buffer.rewards.size
        actions = self.engine.sampler.by_step(buffer.actions).astype(np.float32)
        buffer.log_probs = distribution.log_prob(actions).reshape(-1, self.n_envs)
        values, last_values = values[: size + self.n_envs].reshape(-1, self.n_envs), values[size + self.n_envs :]
        # A time limit ends an episode, but not what it would have earned.
        for (step, index, _), value in zip(truncations, last_values, strict=True):
            buffer.rewards[step, index] += self.gamma * value

        dones = np.vstack([buffer.episode_starts[1:], self._last_episode_starts]).astype(bool)  # type: ignore[list-item]
        buffer.advantages = generalized_advantages(buffer.rewards, values, dones, buffer.gamma, buffer.gae_lambda)
        buffer.values, buffer.returns, buffer.full = values[:-1], buffer.advantages + values[:-1], True


def _network(model: Adapter) -> ActorCritic:
    return model.engine.algorithm.policy  # type: ignore[attr-defined]


def _store(column: Any, step: int, value: Any) -> None:
    if isinstance(column, dict):
        for key, part in column.items():
            _store(part, step, value[key])
    else:
        column[step] = value if value.ndim > 1 else value[:, None]
