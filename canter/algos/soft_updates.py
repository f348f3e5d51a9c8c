"""What tqc's and xqc's updates in torch share. The model is SB3's SAC or SB3-Contrib's TQC."""

import collections
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import Tensor

Losses = dict[str, Tensor]


def run_updates(
    model: Any, update: Callable[[ReplayBufferSamples, Tensor], Losses], gradient_steps: int, batch_size: int
) -> None:
    """Call `update` with each batch and the entropy coefficient, and log each loss's mean."""
    optimizers = [model.actor.optimizer, model.critic.optimizer, model.ent_coef_optimizer]
    model._update_learning_rate([each for each in optimizers if each is not None])
    logged = collections.defaultdict(list)
    for _ in range(gradient_steps):
        model._n_updates += 1
        batch = model.replay_buffer.sample(batch_size, env=model._vec_normalize_env)
        if model.use_sde:
            model.actor.reset_noise()
        ent_coef = model.ent_coef_tensor if model.log_ent_coef is None else model.log_ent_coef.detach().exp()
        for name, value in ({"ent_coef": ent_coef} | update(batch, ent_coef)).items():
            logged[name].append(value.item())
    model.logger.record("train/n_updates", model._n_updates, exclude="tensorboard")
    for name, numbers in logged.items():
        model.logger.record(f"train/{name}", np.mean(numbers))


def update_ent_coef(model: Any, log_prob: Tensor) -> Losses:
    """Steer the entropy to its target, unless the coefficient is fixed."""
    if model.log_ent_coef is None:
        return {}
    loss = -(model.log_ent_coef * (log_prob.detach() + float(model.target_entropy))).mean()
    descend(model.ent_coef_optimizer, loss)
    return {"ent_coef_loss": loss}


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
