"""Trains an algorithm of your own: Double DQN, as a subclass of SB3's DQN with one more hyperparameter."""

from typing import Any

import torch
from stable_baselines3 import DQN
from torch.nn.functional import huber_loss

import canter


class DoubleDQN(DQN):
    """The online network chooses the next action, and the target network values it."""

    def __init__(self, *args: Any, huber_delta: float = 1.0, **kwargs: Any) -> None:
        self.huber_delta = huber_delta
        super().__init__(*args, **kwargs)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        assert self.replay_buffer is not None
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        for _ in range(gradient_steps):
            batch = self.replay_buffer.sample(batch_size, env=self._vec_normalize_env)
            with torch.no_grad():
                next_actions = self.q_net(batch.next_observations).argmax(dim=1, keepdim=True)
                next_values = self.q_net_target(batch.next_observations).gather(1, next_actions)
                discounts = self.gamma if batch.discounts is None else batch.discounts  # of n-step returns
                targets = batch.rewards + (1 - batch.dones) * discounts * next_values
            values = self.q_net(batch.observations).gather(1, batch.actions.long())
            loss = huber_loss(values, targets, delta=self.huber_delta)
            self.policy.optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.policy.parameters(), self.max_grad_norm)
            self.policy.optimizer.step()
            self.logger.record_mean("train/loss", loss.item())
        self._n_updates += gradient_steps


# The class takes dqn's preset for this env. Its own arguments are settings, like SB3's.
run = canter.train(
    DoubleDQN, "FrozenLake-v1", 8000, env_kwargs={"is_slippery": False}, huber_delta=0.5, gamma=0.9, seed=0
)

print("huber_delta:", run.settings["huber_delta"])
print("The agent:", canter.evaluate(run, episodes=5, seed=0))
