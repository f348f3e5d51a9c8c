"""MARWIL (Wang et al., 2018): imitate each action in proportion to how well it turned out. BC imitates all alike."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import A2C
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.utils import obs_as_tensor
from torch import Tensor

UPDATES_BETWEEN_LOGS = 500


def squared_scale(before: float | None, advantages: Tensor, rate: float) -> float:
    """c^2 <- c^2 + rate * (mean(A^2) - c^2). It starts at the first batch's, whatever the size of the rewards."""
    mean = float(advantages.detach().square().mean())
    return mean if before is None else before + rate * (mean - before)


def advantage_weights(advantages: Tensor, squared_scale: float, beta: float, max_weight: float) -> Tensor:
    """min(exp(beta * A / c), max_weight), without a gradient."""
    exponents = beta * advantages.detach() / (1e-8 + math.sqrt(squared_scale))
    return exponents.clamp(max=math.log(max_weight)).exp()


def marwil_loss(log_probs: Tensor, advantages: Tensor, weights: Tensor, vf_coef: float) -> Tensor:
    """-mean(w * log pi(a|s)) + vf_coef * mean(A^2) / 2, where A = R - V(s)."""
    return -(weights * log_probs).mean() + vf_coef * advantages.square().mean() / 2


class Samples(NamedTuple):
    """A batch of steps, as the policy sees them."""

    observations: Any
    actions: np.ndarray
    returns: np.ndarray  # up to the end of each episode's data
    # To bootstrap truncated episodes: their rows in this batch, their last observations, and the discount to those.
    truncated: np.ndarray
    last_observations: Any
    last_discounts: np.ndarray


class Experience(Protocol):
    def sample(self, count: int) -> Samples: ...

    def held_out(self) -> Iterable[Samples]: ...


class MARWIL(OnPolicyAlgorithm):
    """With `experience`, a timestep is one update on the dataset. Without, it learns from its own rollouts."""

    policy_aliases = A2C.policy_aliases
    experience: Experience | None = None

    def __init__(
        self,
        policy: str | type[ActorCriticPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 1e-3,
        batch_size: int = 256,
        gamma: float = 0.99,
        beta: float = 1.0,
        max_weight: float = 20.0,
        scale_update_rate: float = 0.01,
        vf_coef: float = 1.0,
        logstd_coef: float = 0.0,
        max_grad_norm: float = math.inf,
        validation_split: float = 0.1,
        n_steps: int = 2048,
        n_epochs: int = 4,
        policy_kwargs: dict[str, Any] | None = None,
        tensorboard_log: str | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        self.batch_size, self.n_epochs, self.validation_split = batch_size, n_epochs, validation_split
        self.beta, self.max_weight, self.scale_update_rate = beta, max_weight, scale_update_rate
        self.logstd_coef = logstd_coef
        self._squared_scale: float | None = None
        super().__init__(
            policy,
            env,
            learning_rate,
            n_steps,
            gamma,
            gae_lambda=1.0,  # which makes a rollout's returns the plain discounted sums
            ent_coef=0.0,
            vf_coef=vf_coef,
            max_grad_norm=max_grad_norm,
            use_sde=False,
            sde_sample_freq=-1,
            tensorboard_log=tensorboard_log,
            policy_kwargs=policy_kwargs,
            verbose=verbose,
            seed=seed,
            device=device,
            _init_setup_model=_init_setup_model,
        )

    @property
    def has_critic(self) -> bool:
        return bool(self.beta or self.vf_coef)

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str = "MARWIL",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        if self.experience is None:
            return super().learn(
                total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
            )
        self._last_obs = np.empty(0)  # or SB3 would reset the env, and count its observation into the statistics
        total, callback = self._setup_learn(total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar)
        callback.on_training_start(locals(), globals())
        while self.num_timesteps < total:
            self._update_current_progress_remaining(self.num_timesteps, total)
            callback.on_rollout_start()
            self.num_timesteps += 1
            if not callback.on_step():
                break
            callback.on_rollout_end()
            self._update_learning_rate(self.policy.optimizer)
            self._update(*self._tensors(self.experience.sample(self.batch_size)))
            if log_interval and self.num_timesteps % (log_interval * UPDATES_BETWEEN_LOGS) == 0:
                self.log_held_out_loss()
                self.dump_logs()
        callback.on_training_end()
        return self

    def train(self) -> None:
        self._update_learning_rate(self.policy.optimizer)
        for _ in range(self.n_epochs):
            for batch in self.rollout_buffer.get(self.batch_size):
                self._update(batch.observations, batch.actions, batch.returns)

    @torch.no_grad()
    def log_held_out_loss(self) -> float | None:
        """Log and return the loss on the held-out episodes, or None if there are none."""
        self.policy.set_training_mode(False)
        batches = self.experience.held_out() if self.experience else ()
        terms = [self._log_probs_and_advantages(*self._tensors(samples)) for samples in batches]
        if not terms:
            return None
        log_probs, advantages = map(torch.cat, zip(*terms, strict=True))
        scale = squared_scale(self._squared_scale, advantages, rate=0)
        return float(self._logged_loss("held_out", log_probs, advantages, scale))

    def _update(self, observations: Any, actions: Tensor, returns: Tensor) -> None:
        self.policy.set_training_mode(True)
        log_probs, advantages = self._log_probs_and_advantages(observations, actions, returns)
        self._squared_scale = squared_scale(self._squared_scale, advantages, self.scale_update_rate)
        loss = self._logged_loss("train", log_probs, advantages, self._squared_scale)
        self.policy.optimizer.zero_grad()
        loss.backward()
        if self.max_grad_norm < math.inf:
            torch.nn.utils.clip_grad_norm_(self.policy.parameters(), self.max_grad_norm)
        self.policy.optimizer.step()
        self._n_updates += 1

    def _log_probs_and_advantages(self, observations: Any, actions: Tensor, returns: Tensor) -> tuple[Tensor, Tensor]:
        actions = actions.long().flatten() if isinstance(self.action_space, spaces.Discrete) else actions
        if not self.has_critic:
            return self.policy.get_distribution(observations).log_prob(actions), torch.zeros_like(returns)
        values, log_probs, _ = self.policy.evaluate_actions(observations, actions)
        return log_probs, returns - values.flatten()

    def _logged_loss(self, group: str, log_probs: Tensor, advantages: Tensor, scale: float) -> Tensor:
        weights = advantage_weights(advantages, scale, self.beta, self.max_weight)
        loss = marwil_loss(log_probs + self._log_std_bonus(), advantages, weights, self.vf_coef)
        figures = {"loss": loss, "neg_log_likelihood": -log_probs}
        if self.has_critic:
            figures["value_loss"] = advantages.square()
            figures |= {"weight_mean": weights, "weight_std": weights.std(correction=0)}
        for name, values in figures.items():
            self.logger.record(f"{group}/{name}", float(values.detach().mean()))
        return loss

    def _log_std_bonus(self) -> Tensor | float:
        log_std = getattr(self.policy, "log_std", getattr(self.policy.action_dist, "log_std", ()))
        return self.logstd_coef * log_std.mean() if self.logstd_coef and len(log_std) else 0.0  # type: ignore[union-attr]

    def _tensors(self, samples: Samples) -> tuple[Any, Tensor, Tensor]:
        """Return observations, actions and returns. The return of a truncated episode is bootstrapped."""
        actions, returns, discounts = (
            torch.as_tensor(each, dtype=torch.float32, device=self.device)
            for each in (samples.actions, samples.returns, samples.last_discounts)
        )
        if self.has_critic and len(samples.truncated):
            with torch.no_grad():
                values = self.policy.predict_values(obs_as_tensor(samples.last_observations, self.device))
            returns[samples.truncated] += discounts * values.flatten()
        return obs_as_tensor(samples.observations, self.device), actions, returns

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "experience"]


class BC(MARWIL):
    """Behaviour cloning: MARWIL with beta 0, and no critic."""

    def __init__(
        self,
        policy: str | type[ActorCriticPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 1e-3,
        batch_size: int = 256,
        logstd_coef: float = 0.0,
        max_grad_norm: float = math.inf,
        validation_split: float = 0.1,
        policy_kwargs: dict[str, Any] | None = None,
        tensorboard_log: str | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        super().__init__(
            policy,
            env,
            learning_rate,
            batch_size,
            beta=0.0,
            vf_coef=0.0,
            logstd_coef=logstd_coef,
            max_grad_norm=max_grad_norm,
            validation_split=validation_split,
            n_steps=2,  # it collects no rollouts
            policy_kwargs=policy_kwargs,
            tensorboard_log=tensorboard_log,
            verbose=verbose,
            seed=seed,
            device=device,
            _init_setup_model=_init_setup_model,
        )
