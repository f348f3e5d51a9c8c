"""A run that resumes without its replay buffer collects a new one before it learns on."""

from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

# Beyond `learning_starts` and a batch, it waits for this share of the lost transitions, up to a limit.
SHARE_OF_THE_LOST, MAX_TRANSITIONS = 0.1, 10_000


def transitions_to_refill(model: OffPolicyAlgorithm) -> int:
    assert model.replay_buffer is not None
    capacity = model.replay_buffer.buffer_size * model.n_envs
    share = min(int(SHARE_OF_THE_LOST * min(model.num_timesteps, capacity)), MAX_TRANSITIONS)
    return int(min(max(model.learning_starts, model.batch_size, share), capacity))


class Refill:
    """Skips updates until the buffer is refilled. A higher `learning_starts` would act at random, not as trained."""

    def __init__(self, model: BaseAlgorithm, transitions: int = 0) -> None:
        self._model = model
        self.transitions = transitions  # that the buffer must hold; 0 once it does
        self._gradient_steps: int | None = None

    def hold_updates(self) -> None:
        """Set `gradient_steps` to 0 for the coming update, unless the buffer holds enough."""
        if not self.transitions:
            return
        model = self._model
        assert isinstance(model, OffPolicyAlgorithm)
        buffer = model.replay_buffer
        assert buffer is not None
        can_sample = not isinstance(buffer, HerReplayBuffer) or buffer.ep_length.any()
        if can_sample and (buffer.full or buffer.size() * model.n_envs >= self.transitions):
            self.transitions = 0
        else:
            self._gradient_steps, model.gradient_steps = model.gradient_steps, 0

    def restore_settings(self) -> None:
        """Put `gradient_steps` back. This must come before anything is saved."""
        if self._gradient_steps is not None and isinstance(self._model, OffPolicyAlgorithm):
            self._model.gradient_steps, self._gradient_steps = self._gradient_steps, None
