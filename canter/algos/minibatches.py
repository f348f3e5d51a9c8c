"""Refuses the minibatches that turn the weights of sb3-contrib's PPOs into NaN."""

from typing import Any

from canter.common.errors import SettingError


def refuse_lone_advantage(model: Any) -> None:
    """PPO leaves a lone advantage as it is. RecurrentPPO and MaskablePPO divide it by a deviation that is NaN."""
    rollout = model.n_steps * model.n_envs
    if model.normalize_advantage and (rollout - 1) % (model.batch_size or rollout) == 0:
        raise SettingError(
            "batch_size",
            f"a rollout of {rollout} steps ends with a minibatch of one step, whose advantage cannot be "
            "normalised. Change batch_size or n_steps.",
        )
