"""What Canter's own off-policy updates in torch share."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm


def descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def record_means(model: BaseAlgorithm, updates: Sequence[Mapping[str, float]]) -> None:
    """Log each value's mean over the updates that have it."""
    model.logger.record("train/n_updates", model._n_updates, exclude="tensorboard")
    for name in dict.fromkeys(name for update in updates for name in update):
        model.logger.record(f"train/{name}", np.mean([update[name] for update in updates if name in update]))
