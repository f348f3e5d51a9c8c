"""The engine's side of SB3's on-policy `learn` loop: a lean rollout, whose values are worked out at its end."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import explained_variance
from stable_baselines3.common.vec_env import VecEnv

from canter.algos.jax.bridge import TorchLearner, layers_of
from canter.algos.jax.model import EngineModel
from canter.algos.jax.stock_loop import StandIn, run_stock_loop
from canter.algos.numpy_policy import in_env_units
from canter.engine.actor_critic import Batch, Design, generalized_advantages, head, policy, value
from canter.engine.distributions import Beta, Categorical, Sde, Squashed, gumbel, normal, sde_noise
from canter.engine.features import features
from canter.engine.networks import hidden, linear


class OnPolicyEngine(EngineModel, OnPolicyAlgorithm):
    normalize_advantage: bool
    _acting_learner = "policy"

    def _find_torch_learners(self) -> dict[str, TorchLearner]:
        weights = {
            "hidden": layers_of(self.policy.mlp_extractor.policy_net),
            "action": layers_of(self.policy.action_net)[0],
            "log_std": getattr(self.policy, "log_std", None),
            "value": layers_of(self.policy.mlp_extractor.value_net, self.policy.value_net),
        }
        return {"policy": TorchLearner(weights, self.policy.optimizer)}

    def _find_design(self) -> Design:
        sde = Sde(self.policy.action_dist.use_expln) if self.use_sde else None
        own: Any = self.policy.action_dist
        beta = (tuple(own.low.tolist()), tuple(own.width.tolist())) if hasattr(own, "width") else None
        return Design(super()._find_design(), sde, self.policy.squash_output, self.normalize_advantage, beta)

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        if not self._can_act():
            return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)
        if self.has_callbacks:
            loop, policy = super().collect_rollouts.__func__, _NumpyPolicy(self, "policy")  # type: ignore[attr-defined]
            return bool(run_stock_loop(loop, self, policy, env, callback, rollout_buffer, n_rollout_steps))
        rollout_buffer.reset()
        callback.on_rollout_start()
        explore, to_env = self._explorer(n_rollout_steps, env.num_envs), self._action_converter()
        cut_short: list[tuple[int, int, Any]] = []
        for step in range(n_rollout_steps):
            actions = explore(step, features(self.observation_space, self._last_obs))
            new_obs, rewards, dones, infos = env.step(to_env(actions))
            self.num_timesteps += env.num_envs
            if not callback.on_step():
                return False
            self._update_info_buffer(infos, dones)
            for index in dones.nonzero()[0].tolist():
                if infos[index].get("TimeLimit.truncated") and infos[index].get("terminal_observation") is not None:
                    # A copy, since the env may go on to change its array.
                    cut_short.append((step, index, _each(np.array, infos[index]["terminal_observation"])))
            self._store(rollout_buffer, actions, rewards)
            self._last_obs, self._last_episode_starts = new_obs, dones  # type: ignore[assignment]
        self._assess(rollout_buffer, cut_short)
        callback.on_rollout_end()
        return True

    def _lack(self) -> str | None:
        if type(self.rollout_buffer) not in (RolloutBuffer, DictRolloutBuffer):
            return f"a {type(self.rollout_buffer).__name__}"
        return super()._lack() if self.rollout_buffer.full else "a rollout buffer that is not full"

    def _explorer(self, n_steps: int, n_envs: int) -> Callable[[int, np.ndarray], np.ndarray]:
        """Draws the actions of each step of one rollout."""
        weights, design = self._acting_weights, self._design
        if design.beta:
            shape = n_envs, *(self.action_space.shape or ())
            return lambda _, rows: policy(design, weights, rows).sample().reshape(shape)  # type: ignore[union-attr]
        log_std, n_outputs = weights["log_std"], len(weights["action"][1])
        if log_std is None:
            noise = gumbel(n_steps, n_envs, n_outputs)
        elif design.sde is None:
            noise = np.exp(log_std) * normal(n_steps, n_envs, n_outputs)

        def explore(step: int, rows: np.ndarray) -> Any:
            latent = hidden(weights["hidden"], design.activation, rows)
            output = linear(weights["action"], latent)
            if self._is_due_new_sde_matrices(step):
                self._sde_matrices = design.sde.draw_matrices(log_std, n_envs, n_outputs)
            output += sde_noise(latent, self._sde_matrices) if design.sde else noise[step]
            if log_std is None:
                return output.argmax(axis=1)
            return (np.tanh(output) if design.is_squashed else output).reshape(n_envs, *self.action_space.shape or ())

        return explore

    def _action_converter(self) -> Callable[[np.ndarray], np.ndarray]:
        space = self.action_space
        if not isinstance(space, spaces.Box):
            return lambda actions: actions
        if self._design.is_squashed:
            return lambda actions: in_env_units(space, actions)
        return lambda actions: actions.clip(space.low, space.high)

    def _store(self, buffer: Any, actions: np.ndarray, rewards: np.ndarray) -> None:
        step, observations = buffer.pos, self._last_obs
        pairs = observations.items() if isinstance(observations, dict) else [(None, observations)]
        for key, part in pairs:
            column = buffer.observations if key is None else buffer.observations[key]
            column[step] = part.reshape(column.shape[1:])  # type: ignore[union-attr]
        buffer.actions[step] = actions.reshape(len(actions), -1)
        buffer.rewards[step], buffer.episode_starts[step] = rewards, self._last_episode_starts
        buffer.pos += 1

    def _assess(self, buffer: RolloutBuffer, cut_short: list[tuple[int, int, Any]]) -> None:
        """Fill in the rest of the buffer."""
        design, weights, space = self._design, self._acting_weights, self.observation_space
        rows, shape = self._observation_rows(), buffer.rewards.shape
        actions = buffer.actions.reshape(len(rows), -1).astype(np.float32)
        buffer.log_probs = policy(design, weights, rows).log_prob(actions).reshape(shape)

        endings = (features(space, _each(lambda part: np.asarray(part)[None], last)) for *_, last in cut_short)
        values = value(design, weights, np.concatenate([rows, features(space, self._last_obs), *endings]))
        values, ending_values = (
            values[: len(rows) + self.n_envs].reshape(-1, self.n_envs),
            values[len(rows) + self.n_envs :],
        )
        # A time limit ends an episode, but not what it would have earned.
        for (step, index, _), ending_value in zip(cut_short, ending_values, strict=True):
            buffer.rewards[step, index] += self.gamma * ending_value

        dones = np.vstack([buffer.episode_starts[1:], self._last_episode_starts]).astype(bool)  # type: ignore[list-item]
        buffer.advantages = generalized_advantages(buffer.rewards, values, dones, buffer.gamma, buffer.gae_lambda)
        buffer.values, buffer.returns, buffer.full = values[:-1], buffer.advantages + values[:-1], True

    def _observation_rows(self) -> np.ndarray:
        return features(self.observation_space, _each(self._by_step, self.rollout_buffer.observations))

    def _by_step(self, column: np.ndarray) -> np.ndarray:
        """With the envs of each step in consecutive rows."""
        buffer = self.rollout_buffer
        if buffer.generator_ready:  # its `get` has put each env's steps together
            column = column.reshape(buffer.n_envs, buffer.buffer_size, -1).swapaxes(0, 1)
        return column.reshape(buffer.buffer_size * buffer.n_envs, -1)

    def _whole_rollout(self) -> Batch:
        buffer, rows = self.rollout_buffer, self._observation_rows()
        numbers = buffer.log_probs, buffer.values, buffer.advantages, buffer.returns
        columns = self._by_step(buffer.actions), *(self._by_step(np.asarray(column))[:, 0] for column in numbers)
        if self.has_callbacks:  # which find the buffer as SB3's update leaves it
            state = np.random.get_state()
            next(buffer.get(1))
            np.random.set_state(state)
        return Batch(rows, *(column.astype(np.float32, copy=False) for column in columns))

    def _log(self, metrics: dict[str, Any]) -> None:
        buffer, log_std = self.rollout_buffer, self._acting_weights["log_std"]
        metrics["explained_variance"] = explained_variance(np.ravel(buffer.values), np.ravel(buffer.returns))
        if log_std is not None:
            metrics["std"] = np.exp(log_std).mean()
        for name, number in metrics.items():
            self.logger.record(f"train/{name}", float(number))
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")


class _NumpyPolicy(StandIn):
    """What SB3's loop asks of a policy, one step at a time."""

    def __call__(self, observation: Any) -> Any:
        model = self._model
        if not model._can_act():
            return model.policy(observation)
        design, weights, rows = model._design, model._acting_weights, self._rows(observation)
        latent = hidden(weights["hidden"], design.activation, rows)
        distribution = head(design, weights, latent)
        actions = self._draw(distribution, latent)
        log_probs = distribution.log_prob(actions.reshape(len(rows), -1))
        results = actions.reshape(-1, *model.action_space.shape), value(design, weights, rows)[:, None], log_probs
        return tuple(map(torch.from_numpy, results))

    def predict_values(self, observation: Any) -> Any:
        model = self._model
        if not model._can_act():
            return model.policy.predict_values(observation)
        return torch.from_numpy(value(model._design, model._acting_weights, self._rows(observation))[:, None])

    def _rows(self, observation: Any) -> np.ndarray:
        return features(self._model.observation_space, _each(torch.Tensor.numpy, observation))

    def _draw(self, distribution: Any, latent: np.ndarray) -> Any:
        if isinstance(distribution, Beta):
            return distribution.sample()
        if isinstance(distribution, Categorical):
            return (distribution.logits + gumbel(*distribution.logits.shape)).argmax(axis=1)
        if isinstance(distribution, Squashed):
            return np.tanh(self._draw(distribution.inner, latent))
        if self._model.use_sde:
            return distribution.mean + self._model._noise_from_torch("policy", latent)
        return distribution.mean + np.exp(distribution.log_std) * normal(*distribution.mean.shape)


def _each(function: Callable[[Any], Any], observation: Any) -> Any:
    if isinstance(observation, dict):
        return {key: function(part) for key, part in observation.items()}
    return function(observation)
