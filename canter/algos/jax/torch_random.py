"""The engine's random numbers come from torch, as SB3's do, so that seeding and resuming treat both engines alike."""

from collections.abc import Iterator

import numpy as np
import torch
from stable_baselines3.common.distributions import StateDependentNoiseDistribution


def normal(*shape: int) -> np.ndarray:
    return torch.randn(shape).numpy()


class TorchRandom:
    """The random numbers of actions.

    :param steps: For how many env steps it draws at once, which costs less than a draw at each.
    :param sde_owner: SB3's distribution, whose gSDE matrices a callback can see and draw anew. Without it, the
        caller sets `sde_matrices`, one for each env.
    """

    sde_matrices: np.ndarray

    def __init__(self, steps: int = 1, sde_owner: StateDependentNoiseDistribution | None = None) -> None:
        self._steps, self._sde_owner = steps, sde_owner
        self._normals: Iterator[np.ndarray] | None = None
        self._uniforms: Iterator[np.ndarray] | None = None
        self._gumbels: Iterator[np.ndarray] | None = None

    def normal(self, shape: tuple[int, ...]) -> np.ndarray:
        if self._steps == 1:
            return normal(*shape)
        self._normals = self._normals or iter(normal(self._steps, *shape))
        return next(self._normals)

    def uniform(self, shape: tuple[int, ...]) -> np.ndarray:
        if self._steps == 1 or not self._uniforms:
            self._uniforms = iter(torch.rand((self._steps, *shape)).numpy())
        return next(self._uniforms)

    def gumbel(self, shape: tuple[int, ...]) -> np.ndarray:
        if self._steps == 1 or not self._gumbels:
            # A uniform 0 would give minus infinity, which puts an allowed action below a masked one.
            uniform = np.maximum(torch.rand((self._steps, *shape)).numpy(), 1e-20)
            self._gumbels = iter(-np.log(-np.log(uniform)))
        return next(self._gumbels)

    def beta(self, alpha: np.ndarray, beta: np.ndarray) -> np.ndarray:
        # What torch's Beta calls. Building that at each step would take longer than the network does.
        return torch._sample_dirichlet(torch.from_numpy(np.stack([alpha, beta], axis=-1))).numpy()[..., 0]

    def sde(self, latent: np.ndarray) -> np.ndarray:
        if self._sde_owner is None:
            return np.asarray((latent[:, None] @ self.sde_matrices)[:, 0])
        with torch.no_grad():
            return self._sde_owner.get_noise(torch.from_numpy(latent)).numpy()
