"""A policy for actions of several kinds at once. SB3 sees them as one flat Box."""

from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.distributions import Categorical, Normal

from canter.algos.policies.heads import OwnDistribution, OwnHeadPolicy
from canter.common.spaces import LEAF_SPACES, Leaf, describe, is_nested, leaves_of

NAME = "JointPolicy"
MAX_CHOICES = 10_000  # of one entry
LARGEST_WHOLE_NUMBER = 2**24  # that SB3's float32 buffers hold exactly
IMPOSSIBLE = -1e9


def suits_joint_policy(space: spaces.Space[Any]) -> bool:
    """Tell whether SB3's own policy would see nested actions as one array, or would round a Gaussian."""
    is_integer_valued = isinstance(space, spaces.Box) and _is_choice(Leaf((), space))
    return (is_nested(space) or is_integer_valued) and not beyond_joint_policy(space)


def beyond_joint_policy(space: spaces.Space[Any]) -> str | None:
    """Describe the part of the space that JointPolicy has no distribution for, if there is one."""
    for leaf in leaves_of(space):
        if not isinstance(leaf.space, LEAF_SPACES):
            return describe(leaf.space)
        if not (isinstance(leaf.space, spaces.Box) or _is_choice(leaf)):
            return f"{describe(leaf.space)}, with over {MAX_CHOICES:,} whole numbers to choose from, or any beyond 2^24"
    return None


def _is_choice(leaf: Leaf) -> bool:
    """Tell whether a leaf gets a categorical distribution. A Box of too many whole numbers gets a rounded Gaussian."""
    low, high = leaf.bounds
    are_few = (high - low).max(initial=0) < MAX_CHOICES and np.abs([low, high]).max(initial=0) <= LARGEST_WHOLE_NUMBER
    return leaf.is_integer_valued and bool(are_few)


class FlatActions(spaces.Box):
    """The entries of all leaves side by side, each in the env's units."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        leaves, largest = leaves_of(space), np.finfo(np.float32).max  # SB3 refuses an infinite bound
        low, high = (
            np.concatenate([leaf.bounds[side].ravel().clip(-largest, largest) for leaf in leaves], dtype=np.float32)
            for side in (0, 1)
        )
        super().__init__(low, high, dtype=np.float32)
        self.is_choice = np.concatenate([np.full(leaf.size, _is_choice(leaf)) for leaf in leaves])


class JointDistribution(OwnDistribution):
    """Given the observation, entries are independent: Gaussian if they are real, and categorical if whole."""

    distribution: Any
    slots: Tensor
    lowest: Tensor
    reals: Tensor
    choices: Tensor
    order: Tensor

    def __init__(self, space: FlatActions, log_std: float) -> None:
        super().__init__()
        reals, choices = np.flatnonzero(~space.is_choice), np.flatnonzero(space.is_choice)
        counts = (space.high[choices] - space.low[choices] + 1).astype(int)
        self.size = len(reals) + int(counts.sum())  # of the network's output: the means, then the logits
        self.log_std = nn.Parameter(torch.full([len(reals)], float(log_std)))
        # Each choice's logits, padded to one length with the index of an impossible one.
        values, firsts = np.arange(counts.max(initial=1)), len(reals) + np.cumsum(counts) - counts
        constants = {
            "slots": np.where(values < counts[:, None], firsts[:, None] + values, self.size),
            "lowest": space.low[choices],
            "reals": reals,
            "choices": choices,
            "order": np.argsort(np.concatenate([reals, choices])),
        }
        for name, value in constants.items():
            self.register_buffer(name, torch.tensor(value), persistent=False)

    def proba_distribution_net(self, latent_dim: int) -> nn.Module:
        return nn.Linear(latent_dim, self.size)

    def proba_distribution(self, output: Tensor) -> Self:
        means, logits = self._split(output)
        gaussian = Normal(means, self.log_std.exp())
        categorical = Categorical(logits=logits, validate_args=bool(len(self.choices)))
        self._output, self.distribution = output, (gaussian, categorical)
        return self

    def log_prob(self, actions: Tensor) -> Tensor:
        gaussian, categorical = self.distribution
        chosen = (actions[:, self.choices] - self.lowest).round().long()
        of_choices = categorical.logits.gather(2, chosen[..., None])[..., 0]
        log_prob: Tensor = gaussian.log_prob(actions[:, self.reals]).sum(1) + of_choices.sum(1)
        return log_prob

    def entropy(self) -> Tensor:
        gaussian, categorical = self.distribution
        entropy: Tensor = gaussian.entropy().sum(1) + categorical.entropy().sum(1)
        return entropy

    def sample(self) -> Tensor:
        gaussian, categorical = self.distribution
        logits = categorical.logits
        return self._joined(gaussian.sample(), categorical.sample() if logits.numel() else logits.sum(2))

    def mode_of(self, output: Tensor) -> Tensor:
        means, logits = self._split(output)
        return self._joined(means, logits.argmax(2)) if len(self.choices) else means

    def _split(self, output: Tensor) -> tuple[Tensor, Tensor]:
        return output[:, : len(self.reals)], nn.functional.pad(output, (0, 1), value=IMPOSSIBLE)[:, self.slots]

    def _joined(self, reals: Tensor, chosen: Tensor) -> Tensor:
        return torch.cat([reals, chosen + self.lowest], 1)[:, self.order]


class JointPolicy(OwnHeadPolicy):
    def make_distribution(self) -> JointDistribution:
        assert isinstance(self.action_space, FlatActions)
        return JointDistribution(self.action_space, self.log_std_init)
