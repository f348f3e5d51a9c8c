"""SB3-Contrib's TQC, with `policy_delay` and `entropy_per_action`. Its zips open as SB3-Contrib's."""

import math
from typing import Any

import sb3_contrib
import torch
from sb3_contrib.common.utils import quantile_huber_loss
from sb3_contrib.tqc.policies import TQCPolicy
from stable_baselines3.common.type_aliases import GymEnv, ReplayBufferSamples
from stable_baselines3.common.utils import polyak_update
from torch import Tensor

from canter.algos.soft_updates import Losses, descend, run_updates, update_ent_coef
from canter.common.errors import SettingError


class TQC(sb3_contrib.TQC):
    """It takes the arguments of SB3-Contrib's class.

    :param policy_delay: The actor and the entropy coefficient learn at one update in this many.
    :param entropy_per_action: A `target_entropy` of "auto" is this, times the number of actions.
    """

    def __init__(
        self,
        policy: str | type[TQCPolicy],
        env: GymEnv | str,
        policy_delay: int = 1,
        entropy_per_action: float = -1.0,
        **kwargs: Any,
    ) -> None:
        self.policy_delay, self.entropy_per_action = policy_delay, entropy_per_action
        super().__init__(policy, env, **kwargs)

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        if self.policy_delay == 1:
            return super().train(gradient_steps, batch_size)
        self.policy.set_training_mode(True)
        return run_updates(self, self._update, gradient_steps, batch_size)

    def _update(self, batch: ReplayBufferSamples, ent_coef: Tensor) -> Losses:
        actions, log_prob = self.actor.action_log_prob(batch.observations)
        losses = {"critic_loss": self._update_critic(batch, ent_coef)}
        if self._n_updates % self.policy_delay == 0:
            losses["actor_loss"] = (ent_coef * log_prob - self.critic(batch.observations, actions).mean((1, 2))).mean()
            descend(self.actor.optimizer, losses["actor_loss"])
            losses |= update_ent_coef(self, log_prob)
        polyak_update(self.critic.parameters(), self.critic_target.parameters(), self.tau)
        polyak_update(self.batch_norm_stats, self.batch_norm_stats_target, 1.0)
        return losses

    def _update_critic(self, batch: ReplayBufferSamples, ent_coef: Tensor) -> Tensor:
        kept = self.critic.quantiles_total - self.top_quantiles_to_drop_per_net * self.critic.n_critics
        with torch.no_grad():
            actions, log_prob = self.actor.action_log_prob(batch.next_observations)
            lowest = self.critic_target(batch.next_observations, actions).flatten(1).sort().values[:, :kept]
            discounts = (1 - batch.dones) * (self.gamma if batch.discounts is None else batch.discounts)
            target = batch.rewards + discounts * (lowest - ent_coef * log_prob[:, None])
        loss = quantile_huber_loss(self.critic(batch.observations, batch.actions), target[:, None], None, False)
        descend(self.critic.optimizer, loss)
        return loss

    def _setup_model(self) -> None:
        if self.policy_delay > 1 and self.target_update_interval != 1:
            problem = "with a policy_delay above 1, tqc moves its targets at every update. Set tau, or policy_delay: 1."
            raise SettingError("target_update_interval", problem)
        if self.target_entropy == "auto":
            self.target_entropy = self.entropy_per_action * math.prod(self.action_space.shape or ())
        super()._setup_model()
