"""XQC's update in torch."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, ReplayBufferSamples, Schedule
from stable_baselines3.common.utils import polyak_update
from torch import Tensor

from canter.algos.soft_updates import Losses, descend, run_updates, update_ent_coef
from canter.algos.xqc.policies import MultiInputPolicy, XQCPolicy, normalize_weights
from canter.algos.xqc.returns import ReturnStatistics, largest_return
from canter.common.errors import SettingError
from canter.engine.atoms import MAX_VALUE


class XQC(SAC):
    """SAC with batch norm, weights of unit length, and critics that give a distribution over fixed values.

    It takes SAC's arguments. The defaults are the published ones.

    :param policy_delay: The actor and the entropy coefficient learn at one update in this many.
    :param target_entropy: "auto" is minus half the number of actions.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": XQCPolicy,
        "MultiInputPolicy": MultiInputPolicy,
    }
    policy: XQCPolicy

    def __init__(
        self,
        policy: str | type[XQCPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 3e-4,
        learning_starts: int = 5000,
        gradient_steps: int = 2,
        policy_delay: int = 3,
        ent_coef: str | float = "auto_0.01",
        **kwargs: Any,
    ) -> None:
        self.policy_delay = policy_delay
        schedule: dict[str, Any] = {"learning_starts": learning_starts, "gradient_steps": gradient_steps}
        super().__init__(policy, env, learning_rate, ent_coef=ent_coef, **schedule, **kwargs)

    @property
    def reward_scale(self) -> float:
        """The factor that brings a sampled reward to the critics' unit, whether or not VecNormalize has scaled it."""
        scale, normalizer = 1 / self._statistics().unit(MAX_VALUE), self._vec_normalize_env
        if normalizer is not None and normalizer.norm_reward:
            return scale * math.sqrt(normalizer.ret_rms.var + normalizer.epsilon)
        return scale

    def train(self, gradient_steps: int, batch_size: int = 256) -> None:
        run_updates(self, self._update, gradient_steps, batch_size)
        self.policy.set_training_mode(False)

    def _update(self, batch: ReplayBufferSamples, ent_coef: Tensor) -> Losses:
        losses = {"critic_loss": self._update_critic(batch, ent_coef)}
        return losses | self._update_actor(batch, ent_coef) if self._n_updates % self.policy_delay == 0 else losses

    def _update_critic(self, batch: ReplayBufferSamples, ent_coef: Tensor) -> Tensor:
        """(s, a) and (s', a') cross the critics and their targets as one batch, so that they share its statistics."""
        size = len(batch.actions)
        self.actor.set_training_mode(False)
        with torch.no_grad():
            next_actions, next_log_prob = self.actor.action_log_prob(batch.next_observations)
            joint = _joined(batch.observations, batch.next_observations), torch.cat([batch.actions, next_actions])
            chances = self._target_logits(joint)[:, size:].softmax(dim=2)
            lowest = chances[(chances @ self._atoms()).argmin(dim=0), torch.arange(size)]
            discounts = (1 - batch.dones) * (self.gamma if batch.discounts is None else batch.discounts)
            soft_atoms = self._atoms() - ent_coef * next_log_prob[:, None]
            target = project(self.reward_scale * batch.rewards + discounts * soft_atoms, lowest)
        self.critic.set_training_mode(True)
        logs = torch.stack(self.critic(*joint))[:, :size].log_softmax(dim=2)
        loss = -(target * logs).sum() / size
        descend(self.critic.optimizer, loss)
        normalize_weights(self.critic)
        polyak_update(self.critic.parameters(), self.critic_target.parameters(), self.tau)
        return loss

    def _update_actor(self, batch: ReplayBufferSamples, ent_coef: Tensor) -> Losses:
        self.actor.set_training_mode(True)
        self.critic.set_training_mode(False)
        actions, log_prob = self.actor.action_log_prob(batch.observations)
        q = torch.stack(self.critic(batch.observations, actions)).softmax(dim=2) @ self._atoms()
        losses = {"actor_loss": (ent_coef * log_prob - q.min(dim=0).values).mean()}
        descend(self.actor.optimizer, losses["actor_loss"])
        normalize_weights(self.actor)
        return losses | update_ent_coef(self, log_prob)

    def _target_logits(self, inputs: tuple[Any, Tensor]) -> Tensor:
        """The targets use each batch's own statistics, and keep none."""
        scratch = {name: buffer.clone() for name, buffer in self.critic_target.named_buffers()}
        self.critic_target.set_training_mode(True)
        logits = torch.func.functional_call(self.critic_target, scratch, inputs)
        self.critic_target.set_training_mode(False)
        return torch.stack(logits)

    def _atoms(self) -> Tensor:
        return torch.linspace(-MAX_VALUE, MAX_VALUE, self.policy.n_atoms, device=self.device)

    def _setup_model(self) -> None:
        if self.target_update_interval != 1:
            raise SettingError("target_update_interval", "xqc moves its targets at every update. Set tau instead.")
        if self.batch_size < 2:
            raise SettingError("batch_size", "xqc's batch norm needs a batch_size of at least 2.")
        if self.target_entropy == "auto":
            self.target_entropy = -math.prod(self.action_space.shape or ()) / 2
        super()._setup_model()

    def _setup_learn(self, *args: Any, **kwargs: Any) -> Any:
        self._returns = np.zeros(self.n_envs)
        return super()._setup_learn(*args, **kwargs)

    def _on_step(self) -> None:
        """Take the step that was just stored into the statistics of the returns."""
        buffer: Any = self.replay_buffer
        rewards, dones, timeouts = (each[buffer.pos - 1] for each in (buffer.rewards, buffer.dones, buffer.timeouts))
        returns = self.gamma * self._returns + rewards
        statistics = self._statistics().including(returns, largest_return(returns, rewards, timeouts, self.gamma))
        self._stored_statistics().copy_(torch.tensor(statistics, dtype=torch.float64))
        self._returns = returns * (1 - dones)

    def _statistics(self) -> ReturnStatistics:
        return ReturnStatistics(*self._stored_statistics().tolist())

    def _stored_statistics(self) -> Tensor:
        policy: XQCPolicy = vars(self)["policy"]  # on the engine, `self.policy` would copy all the weights
        return policy.return_statistics

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "batch_norm_stats", "batch_norm_stats_target", "_returns"]


def project(values: Tensor, chances: Tensor) -> Tensor:
    """Share each value's chance between the two atoms beside it (Bellemare et al., 2017). Rows are distributions."""
    last = values.shape[1] - 1
    places = (values.clamp(-MAX_VALUE, MAX_VALUE) + MAX_VALUE) * (last / (2 * MAX_VALUE))
    below = places.nan_to_num().floor().clamp(max=last - 1)
    above_share = chances * (places - below)
    target = torch.zeros_like(chances).scatter_add_(1, below.long(), chances - above_share)
    return target.scatter_add_(1, below.long() + 1, above_share)


def _joined(now: Any, then: Any) -> Any:
    return {key: torch.cat([now[key], then[key]]) for key in now} if isinstance(now, dict) else torch.cat([now, then])
