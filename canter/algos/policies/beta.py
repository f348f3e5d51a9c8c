"""A Beta distribution over the env's own bounds (Chou et al., 2017). Unlike a Gaussian's, no draw is clipped."""

from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from canter.algos.policies.heads import OwnDistribution, OwnHeadPolicy
from canter.common.spaces import Leaf, describe
from canter.engine.distributions import EPSILON

NAME = "BetaPolicy"


def beyond_beta_policy(space: spaces.Space[Any]) -> str | None:
    if not (isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)):
        return f"are {describe(space)}, not a Box of real numbers"
    return f"are unbounded: {describe(space)}" if np.any(Leaf((), space).is_open) else None


class BetaDistribution(OwnDistribution):
    """The network gives each entry's alpha, and then each one's beta, as softplus + 1. So there is always one mode."""

    low: Tensor
    width: Tensor

    def __init__(self, space: spaces.Box) -> None:
        super().__init__()
        self.register_buffer("low", torch.tensor(space.low.ravel(), dtype=torch.float32), persistent=False)
        width = np.where(space.high > space.low, space.high - space.low, 1)  # an entry with one value is clipped to it
        self.register_buffer("width", torch.tensor(width.astype(np.float32).ravel()), persistent=False)

    def proba_distribution_net(self, latent_dim: int) -> nn.Module:
        return nn.Linear(latent_dim, 2 * len(self.low))

    def proba_distribution(self, output: Tensor) -> Self:
        alpha, beta = (1 + _excess(output)).chunk(2, 1)
        self._output, self.unit = output, torch.distributions.Beta(alpha, beta)
        return self

    def log_prob(self, actions: Tensor) -> Tensor:
        shares = ((actions - self.low) / self.width).clamp(EPSILON, 1 - EPSILON)  # a draw may round to a bound
        log_prob: Tensor = (self.unit.log_prob(shares) - self.width.log()).sum(1)
        return log_prob

    def entropy(self) -> Tensor:
        entropy: Tensor = (self.unit.entropy() + self.width.log()).sum(1)
        return entropy

    def sample(self) -> Tensor:
        return self.low + self.width * self.unit.sample()

    def mode_of(self, output: Tensor) -> Tensor:
        """(alpha - 1) / (alpha + beta - 2)"""
        alpha, beta = _excess(output).chunk(2, 1)
        return self.low + self.width * alpha / (alpha + beta)


def _excess(output: Tensor) -> Tensor:
    """Return by how much alpha and beta exceed 1."""
    return nn.functional.softplus(output) + EPSILON


class BetaPolicy(OwnHeadPolicy):
    def make_distribution(self) -> BetaDistribution:
        assert isinstance(self.action_space, spaces.Box)
        return BetaDistribution(self.action_space)
