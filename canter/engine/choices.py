"""The distributions of several choices at once, and of choices with action masks. They work as `distributions`' do."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from canter.engine.distributions import Gaussian, Random, categorical_kl
from canter.engine.layers import Array, namespace, stop_gradient

FORBIDDEN = -1e8  # the logit that sb3-contrib gives to a masked action
PADDING = -1e9  # lower still, so it is not drawn even where every action is masked


@dataclass(slots=True)
class MultiCategorical:
    """Independent choices, whose logits lie side by side. A choice whose values are all masked is uniform."""

    logits: Array
    counts: tuple[int, ...]  # how many values each choice has
    masks: Array = None  # like the logits, and true where a value is allowed

    def sample(self, random: Random) -> Array:
        # In float32, FORBIDDEN would swallow the noise.
        logits = self.logits if self.masks is None else np.where(self.masks, self.logits, np.float64(FORBIDDEN))
        return self._argmax(logits + random.gumbel(logits.shape))

    def mode(self) -> Array:
        return self._argmax(self._masked())

    def log_prob(self, action: Array) -> Array:
        is_chosen = action[:, :, None] == np.arange(max(self.counts))
        return (is_chosen * self._log_softmax()).sum(axis=(1, 2))

    def entropy(self, action: Array) -> Array:
        xp, logs = namespace(self.logits), self._log_softmax()
        terms = xp.exp(logs) * logs
        if self.masks is not None:
            terms = xp.where(self._by_choice(self.masks, False), terms, 0)
        return -terms.sum(axis=(1, 2))

    def parameters(self) -> Array:
        return self._by_choice(self._masked(), PADDING)

    kl = staticmethod(categorical_kl)

    def _argmax(self, scores: Array) -> Array:
        return self._by_choice(scores, PADDING).argmax(axis=2)

    def _masked(self) -> Array:
        return self.logits if self.masks is None else namespace(self.logits).where(self.masks, self.logits, FORBIDDEN)

    def _log_softmax(self) -> Array:
        xp, logits = namespace(self.logits), self.parameters()
        largest = stop_gradient(logits.max(axis=2, keepdims=True))
        return logits - (largest + xp.log(xp.exp(logits - largest).sum(axis=2, keepdims=True)))  # rounded as in torch

    def _by_choice(self, columns: Array, padding: float) -> Array:
        """Reshape to (rows, choices, values). A choice that has fewer values than another is padded."""
        if (slots := _slots(self.counts)) is None:
            return columns.reshape(len(columns), len(self.counts), -1)
        return namespace(columns).where(slots < 0, padding, columns[:, slots])


@functools.cache
def _slots(counts: tuple[int, ...]) -> np.ndarray | None:
    """Give the column of each value of each choice, and -1 for padding. Choices of one size need no such table."""
    if len(set(counts)) == 1:
        return None
    sizes, values = np.array(counts)[:, None], np.arange(max(counts))
    return np.where(values < sizes, sizes.cumsum(axis=0) - sizes + values, -1)


class MaskedCategorical(MultiCategorical):
    """One choice, whose actions are numbers and not rows."""

    def _argmax(self, scores: Array) -> Array:
        return scores.argmax(axis=1)


@dataclass(slots=True)
class Bernoulli:
    """Independent bits, which SB3 gives as real numbers."""

    logits: Array

    def sample(self, random: Random) -> Array:
        return (random.uniform(self.logits.shape) < _sigmoid(self.logits)).astype(np.float32)

    def mode(self) -> Array:
        return (self.logits > 0).astype(np.float32)

    def log_prob(self, action: Array) -> Array:
        return (action * self.logits - _softplus(self.logits)).sum(axis=1)

    def entropy(self, action: Array) -> Array:
        return -self.log_prob(_sigmoid(self.logits))

    def parameters(self) -> Array:
        return self.logits

    @staticmethod
    def kl(logits: Array, other: Array) -> Array:
        """As in torch, it is infinite where only the other's probability has been rounded to 0 or 1."""
        xp, p = namespace(logits), _sigmoid(logits)
        terms = p * (_softplus(-other) - _softplus(-logits)) + (1 - p) * (_softplus(other) - _softplus(logits))
        rounded_p, rounded_q = (1 / (1 + xp.exp(-each)) for each in (logits, other))
        is_infinite = ((rounded_q == 0) | (rounded_q == 1)) & (rounded_p != rounded_q)
        return xp.where(is_infinite, np.inf, terms)


def _softplus(x: Array) -> Array:
    return namespace(x).logaddexp(x, 0)


def _sigmoid(x: Array) -> Array:
    return namespace(x).exp(-_softplus(-x))


class JointEntries(NamedTuple):
    """Where an action of `JointPolicy` has its real numbers and its choices."""

    reals: tuple[int, ...]
    choices: tuple[int, ...]
    counts: tuple[int, ...]
    lowest: tuple[float, ...]  # each choice's first value


class Joint:
    """A Gaussian for each real entry and a choice for each whole one. The output holds the means, then the logits."""

    def __init__(self, output: Array, log_std: Array, entries: JointEntries) -> None:
        self._gaussian = Gaussian(output[:, : len(entries.reals)], log_std)
        self._choices = MultiCategorical(output[:, len(entries.reals) :], entries.counts) if entries.counts else None
        self._real_columns, self._choice_columns, self._lowest = _as_arrays(entries)

    def sample(self, random: Random) -> Array:
        return self._joined(self._gaussian.sample(random), self._choices.sample(random) if self._choices else None)

    def mode(self) -> Array:
        return self._joined(self._gaussian.mean, self._choices.mode() if self._choices else None)

    def log_prob(self, action: Array) -> Array:
        of_reals = self._gaussian.log_prob(action[:, self._real_columns])
        if self._choices is None:
            return of_reals
        return of_reals + self._choices.log_prob((action[:, self._choice_columns] - self._lowest).round())

    def entropy(self, action: Array) -> Array:
        return self._gaussian.entropy(action) + (self._choices.entropy(action) if self._choices else 0)

    def _joined(self, reals: np.ndarray, chosen: np.ndarray | None) -> np.ndarray:
        if chosen is None:
            return reals
        action = np.empty((len(reals), reals.shape[1] + chosen.shape[1]), np.float32)
        action[:, self._real_columns], action[:, self._choice_columns] = reals, chosen + self._lowest
        return action


@functools.cache
def _as_arrays(entries: JointEntries) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.array(entries.reals, int), np.array(entries.choices, int), np.array(entries.lowest, np.float32)
