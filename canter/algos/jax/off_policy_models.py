"""SB3's off-policy classes, each tied to its compiled update and to its way of exploring."""

import math
from typing import Any

import jax
import numpy as np
import sb3_contrib
import stable_baselines3 as sb3
from stable_baselines3.common.preprocessing import get_action_dim

from canter.algos.jax.bridge import TorchLearner, layers_of
from canter.algos.jax.model import TorchPart
from canter.algos.jax.off_policy import OffPolicyEngine
from canter.engine import dqn, sac, td3, tqc
from canter.engine.distributions import Sde, normal, sde_noise
from canter.engine.learner import Learner
from canter.engine.networks import mlp

_follow = jax.jit(Learner.follow, donate_argnums=0)


class _ActorAndCritics(OffPolicyEngine):
    actor: Any = TorchPart()
    critic: Any = TorchPart()
    critic_target: Any = TorchPart()

    _acting_learner = "actor"

    def _torch_critics(self) -> TorchLearner:
        critics, targets = (list(map(layers_of, each.q_networks)) for each in (self.critic, self.critic_target))
        return TorchLearner(critics, self.critic.optimizer, targets)


class TD3(_ActorAndCritics, sb3.TD3):
    actor_target: Any = TorchPart()

    _update = td3.update

    def _find_torch_learners(self) -> dict[str, TorchLearner]:
        actor = TorchLearner(layers_of(self.actor.mu), self.actor.optimizer, layers_of(self.actor_target.mu))
        return {"actor": actor, "critic": self._torch_critics()}

    def _rates(self, learning_rate: float) -> td3.Rates:
        return td3.Rates(learning_rate, self.tau, self.target_policy_noise, self.target_noise_clip, self.policy_delay)

    def _noise_shape(self, batch_size: int) -> tuple[int, ...]:
        return batch_size, get_action_dim(self.action_space)

    def _update_number(self, index: int) -> int:
        return (self._n_updates + 1) % self.policy_delay

    def _explore(self, rows: np.ndarray) -> Any:
        return td3.policy(self._acting_weights, self._design, rows)

    def _log(self, metrics: dict[str, np.ndarray]) -> None:
        metrics["actor_loss"] = metrics["actor_loss"][metrics.pop("actor_is_due") > 0]
        super()._log(metrics)


class DDPG(TD3, sb3.DDPG):
    pass


class _Soft(_ActorAndCritics):
    log_ent_coef: Any = TorchPart()
    ent_coef_optimizer: Any = TorchPart()
    ent_coef: Any
    target_entropy: Any
    target_update_interval: int

    _update = sac.update

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        super().train(gradient_steps, batch_size)  # with SAC's default

    def _critics(self) -> sac.Critics:
        return sac.TWIN_CRITICS

    def _find_torch_learners(self) -> dict[str, TorchLearner]:
        actor = self.actor
        log_std = actor.log_std if self.use_sde else layers_of(actor.log_std)[0]
        weights = {"hidden": layers_of(actor.latent_pi), "mean": layers_of(actor.mu)[0], "log_std": log_std}
        learners = {"actor": TorchLearner(weights, actor.optimizer), "critic": self._torch_critics()}
        if self.ent_coef_optimizer is not None:
            learners["ent_coef"] = TorchLearner(self.log_ent_coef, self.ent_coef_optimizer)
        return learners

    def _find_design(self) -> sac.Design:
        sde = Sde(self.actor.use_expln) if self.use_sde else None
        return sac.Design(super()._find_design(), sde, self.actor.clip_mean, self._critics())

    def _rates(self, learning_rate: float) -> sac.Rates:
        fixed = float(getattr(self, "ent_coef_tensor", math.nan))
        return sac.Rates(learning_rate, self.tau, self.target_update_interval, self.target_entropy, fixed)

    def _noise_shape(self, batch_size: int) -> tuple[int, ...]:
        n_actions = get_action_dim(self.action_space)
        return (1, len(self._acting_weights["log_std"]), n_actions) if self.use_sde else (2, batch_size, n_actions)

    def _update_number(self, index: int) -> int:
        return index

    def _draw_sde_matrices(self, n_envs: int) -> None:
        log_std = self._acting_weights["log_std"]
        self._sde_matrices = self._design.sde.draw_matrices(log_std, n_envs, get_action_dim(self.action_space))

    def _explore(self, rows: np.ndarray) -> Any:
        mean, log_std, latent = sac.policy(self._design, self._acting_weights, rows)
        if not self.use_sde:
            noise = np.exp(log_std) * normal(*mean.shape)
        else:
            noise = (
                self._noise_from_torch("actor", latent) if self.has_callbacks else sde_noise(latent, self._sde_matrices)
            )
        return np.tanh(mean + noise)


class SAC(_Soft, sb3.SAC):
    pass


class TQC(_Soft, sb3_contrib.TQC):
    def _critics(self) -> sac.Critics:
        return tqc.quantile_critics(self.top_quantiles_to_drop_per_net)


class DQN(OffPolicyEngine, sb3.DQN):
    q_net: Any = TorchPart()
    q_net_target: Any = TorchPart()

    _update = dqn.update
    _acting_learner = "q_net"
    _copied_at: int | None = None  # the count of updates when the target last became a copy
    _unsaved = (*OffPolicyEngine._unsaved, "_copied_at")

    def _find_torch_learners(self) -> dict[str, TorchLearner]:
        self._copied_at = None
        return {"q_net": TorchLearner(layers_of(self.q_net), self.policy.optimizer, layers_of(self.q_net_target))}

    def _rates(self, learning_rate: float) -> dqn.Rates:
        return dqn.Rates(learning_rate, self.max_grad_norm)

    def _explore(self, rows: np.ndarray) -> Any:
        if np.random.rand() < self.exploration_rate:
            return np.array([self.action_space.sample() for _ in rows])
        return mlp(self._acting_weights, self._design, rows).argmax(axis=1)

    def _can_draw_early(self) -> bool:
        return False  # the target network may change with the step

    def _on_step(self) -> None:
        is_due = (self._n_calls + 1) % max(self.target_update_interval // self.n_envs, 1) == 0
        if self.fallback_reason or (is_due and not self._can_learn()):
            super()._on_step()
            return
        self._n_calls += 1
        if is_due and (self._torch_is_shared or self._copied_at != self._n_updates):
            with self._updating():
                self._learners = {"q_net": _follow(self._learners["q_net"], self.tau)}
            self._copied_at = self._n_updates if self.tau == 1 else None
        self.exploration_rate = self.exploration_schedule(self._current_progress_remaining)
        self.logger.record("rollout/exploration_rate", self.exploration_rate)
