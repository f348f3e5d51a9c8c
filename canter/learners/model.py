"""Keeps a model in step with those of the other learners. They compare notes at the end of each rollout."""

import zlib
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecEnv

from canter.algos.weights import borrowing_torch
from canter.common.errors import RunError
from canter.common.patching import replaced
from canter.learners.group import Group
from canter.learners.statistics import SharedStatistics
from canter.learners.stock_updates import averaging

STEPS_BETWEEN_COMPARISONS = 2000  # of each learner, until their weights are compared again
TOLERANCE = 1e-4  # for that, since unlike processors round an optimiser step differently
# The model's attributes that decide how many sums an update makes.
SCHEDULE = ("gradient_steps", "learning_starts", "batch_size", "n_steps", "n_epochs", "target_kl", "policy_delay")
ADVICE = "A callback that changes the model must do the same in each of them, with on_every_learner = True."


class _Rollout(NamedTuple):
    """What a learner tells the others. Each number is summed."""

    steps: float
    has_stopped: float
    skips_updates: float  # as while it refills its replay buffer
    has_left_the_engine: float
    schedule: float  # a checksum


class _Learner(BaseAlgorithm):
    """It goes before the model's class. `num_timesteps` counts the steps of all learners."""

    learners: Group
    _shared_statistics: SharedStatistics
    _skips_updates = False

    def collect_rollouts(self, env: VecEnv, callback: BaseCallback, *args: Any, **kwargs: Any) -> Any:
        first_step, on_step = self.num_timesteps, callback.on_step
        frequency = getattr(self, "train_freq", None)
        # If rollouts end with an episode, the others' steps are known only then.
        is_known = not (frequency and frequency.unit is TrainFrequencyUnit.EPISODE)
        others_per_step, of_the_others = is_known * (self.learners.size - 1) * env.num_envs, 0

        def count_and_call() -> bool:
            nonlocal of_the_others
            self.num_timesteps, of_the_others = self.num_timesteps + others_per_step, of_the_others + others_per_step
            return on_step()

        with replaced(callback, "on_step", count_and_call):
            result = super().collect_rollouts(env, callback, *args, **kwargs)  # type: ignore[misc]
        is_off_policy = isinstance(result, RolloutReturn)
        goes_on = result.continue_training if is_off_policy else result
        total = self._share(self.num_timesteps - first_step - of_the_others, has_stopped=not goes_on)
        self.num_timesteps, goes_on = first_step + int(total.steps), not total.has_stopped
        self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
        period = STEPS_BETWEEN_COMPARISONS * self.learners.size
        if self.num_timesteps // period > first_step // period:
            self._compare_weights()
        if not is_off_policy:
            return goes_on
        return RolloutReturn(round(total.steps / self.learners.size), result.n_episodes, goes_on)

    def train(self, *args: Any, **kwargs: Any) -> None:
        if self._skips_updates:
            return
        if (engine := getattr(self, "engine", None)) and engine.fallback_reason is None:
            super().train(*args, **kwargs)  # type: ignore[misc]
        else:
            with averaging(self, self.learners):
                super().train(*args, **kwargs)  # type: ignore[misc]
        self.learners.check()

    def _share(self, steps: int, has_stopped: bool) -> _Rollout:
        """Agree with the others on the statistics and on the updates that come next."""
        model: Any = self
        own = _Rollout(
            steps,
            has_stopped,
            skips_updates=getattr(self, "gradient_steps", None) == 0,
            has_left_the_engine=hasattr(self, "engine") and not (has_stopped or model._can_learn()),
            schedule=zlib.crc32(repr([getattr(self, name, None) for name in SCHEDULE]).encode()),
        )
        self.learners.sum(sums := np.concatenate([own, *self._shared_statistics.news()], axis=None, dtype=float))
        self.learners.check()
        total = _Rollout(*sums[: len(own)].tolist())
        self._shared_statistics.merge(sums[len(own) :])
        self._skips_updates = total.skips_updates > 0
        if total.schedule != own.schedule * self.learners.size and not (self._skips_updates or total.has_stopped):
            raise RunError(f"the learners differ in one of {', '.join(SCHEDULE)}. {ADVICE}")
        if total.has_left_the_engine and not own.has_left_the_engine:
            model._fall_back_for("what a callback did in another learner")
        return total

    def _compare_weights(self) -> None:
        with borrowing_torch(self):
            own = torch.cat([each.detach().flatten() for each in self.policy.parameters()]).numpy()
        self.learners.average([mean := own.copy()])
        self.learners.check()
        if np.isfinite(mean).all() and not np.allclose(own, mean, TOLERANCE, TOLERANCE):
            raise RunError(f"at step {self.num_timesteps:,}, the learners' weights differ. {ADVICE}")

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "learners", "_shared_statistics", "_skips_updates"]


def join(model: Any, group: Group) -> None:
    """Make the model one of the group's learners. Each must have the same weights, statistics and step by now."""
    model.__class__ = type(type(model).__name__, (_Learner, type(model)), {})
    model.learners, model._shared_statistics = group, SharedStatistics(model.env)
    if isinstance(model, OffPolicyAlgorithm):
        start = model.learning_starts * group.size  # each buffer must hold that many
        model.learning_starts = min(start, model.num_timesteps) if model._n_updates else start
    if engine := getattr(model, "engine", None):
        between_bursts = engine.schedule.between_bursts

        def check_both() -> None:
            group.check()
            between_bursts()

        engine.schedule.between_bursts = check_both
        engine.schedule.may_start_early = False  # updates wait for the shared statistics
