"""The VAE's loss and its training loop."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from canter.common.errors import DivergedError
from canter.vae.augmentation import augment
from canter.vae.network import Vae

WARM_UP_SHARE, MAX_GRAD_NORM = 0.03, 1000.0
EVAL_BATCH_SIZE = 256


@dataclass(frozen=True)
class TrainingConfig:
    n_epochs: int
    batch_size: int
    learning_rate: float
    beta: float
    kl_tolerance: float
    denoise: bool
    seed: int


class Epoch(NamedTuple):
    number: int
    training_loss: float
    validation_loss: float | None
    pixel_error: float  # the RMS error on a scale of 0 to 255, on the validation frames if there are any
    vae: Vae  # a copy of the network after this epoch

    @property
    def loss(self) -> float:
        return self.training_loss if self.validation_loss is None else self.validation_loss


def vae_loss(squared_error: Tensor, mean: Tensor, log_variance: Tensor, beta: float, kl_tolerance: float) -> Tensor:
    """Each frame's loss: its squared error + beta * max(KL from the unit Gaussian, kl_tolerance * z_size)."""
    divergence = 0.5 * (mean**2 + log_variance.exp() - 1 - log_variance).sum(1)
    return squared_error + beta * divergence.clamp(min=kl_tolerance * mean.shape[1])


def fit(
    vae: Vae, training: Tensor, validation: Tensor, config: TrainingConfig, advance_to: Callable[[int], None]
) -> Iterator[Epoch]:
    """Train on shrunken uint8 frames, and yield each epoch. `advance_to` is told how many have been seen."""
    rng, device = torch.Generator().manual_seed(config.seed), vae.latent_std.device
    optimizer = torch.optim.Adam(vae.parameters(), fused=True)
    seen, total = 0, config.n_epochs * len(training)
    for number in range(1, config.n_epochs + 1):
        summed = torch.zeros((), device=device)
        for rows in torch.randperm(len(training), generator=rng).split(config.batch_size):
            done = (seen + len(rows) / 2) / total
            optimizer.param_groups[0]["lr"] = config.learning_rate * min(done / WARM_UP_SHARE, 2 * (1 - done), 1)
            clean = training[rows] / 255
            inputs, targets = augment(clean, rng) if config.denoise else (clean, clean)
            losses, _ = _losses(vae, inputs, targets, config, rng)
            optimizer.zero_grad()
            losses.mean().backward()
            torch.nn.utils.clip_grad_norm_(vae.parameters(), MAX_GRAD_NORM)
            optimizer.step()
            summed, seen = summed + losses.detach().sum(), seen + len(rows)
            advance_to(seen)
        loss, pixel_error = _evaluate(vae, validation if len(validation) else training[:EVAL_BATCH_SIZE], config)
        if not math.isfinite(loss):
            raise DivergedError(f"in epoch {number} the loss became {loss}. Lower --learning-rate.")
        held_out = loss if len(validation) else None
        yield Epoch(number, float(summed) / len(training), held_out, pixel_error, copy.deepcopy(vae).cpu())


@torch.no_grad()
def store_code_statistics(vae: Vae, frames: Tensor) -> None:
    codes = torch.cat([vae.posterior(batch / 255)[0] for batch in frames.split(EVAL_BATCH_SIZE)])
    vae.typical_code = codes[(codes - codes.mean(0)).norm(dim=1).argmin()].clone()
    vae.latent_std = codes.std(0, correction=0)


@torch.no_grad()
def _evaluate(vae: Vae, frames: Tensor, config: TrainingConfig) -> tuple[float, float]:
    """Return the loss and the pixel error when decoding the posterior's mean, which is what an agent sees."""
    batches = (batch / 255 for batch in frames.split(EVAL_BATCH_SIZE))
    losses, errors = zip(*(_losses(vae, batch, batch, config, None) for batch in batches), strict=True)
    return float(torch.cat(losses).mean()), 255 * float(torch.cat(errors).mean().sqrt())


def _losses(
    vae: Vae, inputs: Tensor, targets: Tensor, config: TrainingConfig, rng: torch.Generator | None
) -> tuple[Tensor, Tensor]:
    """Return each frame's loss and mean squared error. Without `rng`, the code is not sampled."""
    device = vae.latent_std.device
    mean, log_variance = vae.posterior(inputs.to(device, memory_format=torch.channels_last))
    noise = torch.randn(mean.shape, generator=rng).to(device) if rng else 0
    error = (vae.decoder(mean + noise * (log_variance / 2).exp()) - targets.to(device)).square().mean((1, 2, 3))
    return vae_loss(error * targets[0].numel(), mean, log_variance, config.beta, config.kl_tolerance), error
