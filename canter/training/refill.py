"""A run that resumes without its replay buffer collects a new one before it learns on."""

from typing import Any

from stable_baselines3 import HerReplayBuffer

# Beyond `learning_starts` and a batch, it waits for this share of what was lost, up to so many transitions.
SHARE_OF_THE_LOST, MOST_TRANSITIONS = 0.1, 10_000


def transitions_to_refill(model: Any) -> int:
    capacity = model.replay_buffer.buffer_size * model.n_envs
    share = min(int(SHARE_OF_THE_LOST * min(model.num_timesteps, capacity)), MOST_TRANSITIONS)
    return int(min(max(model.learning_starts, model.batch_size, share), capacity))


class Refill:
    """Skips the updates after each rollout. Raising `learning_starts` instead would act at random, not as trained."""

    def __init__(self, model: Any, transitions: int = 0) -> None:
        self._model = model
        self.transitions = transitions  # that the buffer must hold; 0 once it does
        self._gradient_steps: int | None = None

    def hold_updates(self) -> None:
        if not self.transitions:
            return
        model, buffer = self._model, self._model.replay_buffer
        can_sample = not isinstance(buffer, HerReplayBuffer) or buffer.ep_length.any()
        if can_sample and (buffer.full or buffer.size() * model.n_envs >= self.transitions):
            self.transitions = 0
        else:
            self._gradient_steps, model.gradient_steps = model.gradient_steps, 0

    def restore_settings(self) -> None:
        """Before anything can be saved."""
        if self._gradient_steps is not None:
            self._model.gradient_steps, self._gradient_steps = self._gradient_steps, None
