"""What an algorithm on the engine declares. The adapters in `canter.algos.jax` do all the rest."""

import functools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from canter.engine.distributions import Random
from canter.engine.layers import Array, Arrays
from canter.engine.learners import Learners, Tree, changed_by
from canter.engine.train_state import TrainStates

Metrics = dict[str, Array]
Update = tuple[TrainStates, Metrics]


class Network(NamedTuple):
    """Where the SB3 model keeps a network's optimiser and its target, as paths of attributes."""

    optimizer: str
    target: str | None = None


class ReplayBatch(NamedTuple):
    observation: Array
    action: Array
    reward: Array
    discount: Array  # 0 after a termination, but not after a time limit
    next_observation: Array
    noise: Array = None  # standard normal, in the algorithm's `noise_shape`
    weight: Array = None  # of each transition's loss, with prioritised replay. The update then gives `td_error`.
    target: Array = None  # Q-learning's TD targets, if they were computed ahead


class RolloutBatch(NamedTuple):
    observation: Array
    action: Array
    old_log_prob: Array
    old_value: Array
    advantage: Array
    returns: Array
    masks: Array = None  # a flag for each logit, true where the action is allowed


@dataclass(frozen=True)
class StaticConfig:
    """A subclass's fields are compiled into its program, so they must be hashable.

    Each is read once from the SB3 model's attribute of the same name. A torch module arrives translated, as a layer.
    """

    @functools.cached_property
    def programs(self) -> dict[Hashable, Callable[..., Any]]:
        """Those that it has used, by what sets them apart. Hashing all its layers at every call would be slow."""
        return {}


@dataclass(frozen=True)
class Algorithm(StaticConfig):
    learners: Learners | None = field(default=None, kw_only=True)  # if others learn the same model

    # The model's attributes that are learned. Each has a train state under its name, and the first one acts.
    # On-policy, that is an `ActorCritic` named `policy`. Only one named `actor` may be wholly frozen.
    networks: ClassVar[Mapping[str, Network]]
    # A named tuple of numbers that are read from the model before each burst, and traced, so that schedules and tuning
    # trials share a program. A schedule arrives as its current value. A default stands for a None or a missing one,
    # and is not traced. It must have `learning_rate`, which all networks share.
    hyperparams: ClassVar[Any]
    uses_minibatches: ClassVar[bool] = False  # on-policy: `n_epochs` of shuffled minibatches, and not one whole batch
    may_start_early: ClassVar[bool] = True  # off-policy: before the rollout's last env step, if that is not sampled
    is_q_learning: ClassVar[bool] = False  # as in DQN: epsilon-greedy, with target updates between env steps

    def act(self, params: Arrays, stats: Arrays, observation: Array, random: Random) -> np.ndarray:
        """Choose an action for each observation, in NumPy, as the buffer will hold it."""
        raise NotImplementedError

    def update(self, states: TrainStates, hp: Any, batch: Any, step: Array) -> Update:
        """Learn from one batch, as a pure function.

        :param step: It counts up from `first_step` within a burst, to time delayed updates by.
        :return: The new states, and metrics: numbers, or one number per sample.
            On-policy, a true `stops` ends this rollout's updates.
        """
        raise NotImplementedError

    def average(self, tree: Tree) -> Tree:
        """Give the mean over all learners of gradients, and of any numbers that steer the update."""
        return changed_by(self.learners.average, tree) if self.learners else tree

    def first_step(self, hp: Any, n_updates: int, gradient_step: int) -> int:
        """Number an off-policy burst's first update, given the updates so far in the run and in this `train` call."""
        return gradient_step

    def noise_shape(self, batch_size: int, n_actions: int) -> tuple[int, ...] | None:
        """Give the shape of the standard normal numbers that one off-policy update needs."""
        return None

    def summarize(self, metrics: Metrics, hp: Any) -> dict[str, float]:
        """Turn each metric's values at all updates into what SB3 logs under `train/`."""
        return {name: float(values.sum()) / values.size for name, values in metrics.items() if values.size}
