"""Q-learning's TD targets in NumPy, for one series of updates, during which the target network stands still.

They are computed while the previous burst runs, which spares the core that learns a quarter of its products.
"""

import jax
import numpy as np

from canter.engine.algorithm import ReplayBatch
from canter.engine.burst import each_array
from canter.engine.dqn import QLearning
from canter.engine.train_state import TrainState

MAX_ROWS_REMEMBERED = 2**16  # a larger buffer seldom gives a row twice


class TdTargets:
    """Make one for each series of updates.

    :param algorithm: It has the formula.
    :param state: Its train state, whose target network is copied.
    :param n_rows: The transitions in the replay buffer, if `added_to` will be given rows.
    """

    def __init__(self, algorithm: QLearning, state: TrainState, n_rows: int) -> None:
        self._algorithm, self._stats = algorithm, jax.tree.map(np.array, state.stats)
        self._params = state.layout.unpack(np.array(state.flat_target))
        self._is_known = np.zeros(n_rows, bool) if n_rows <= MAX_ROWS_REMEMBERED else None
        self._known: np.ndarray | None = None

    def added_to(self, batches: ReplayBatch, rows: np.ndarray | None) -> ReplayBatch:
        """Return the batches with their targets in place of what those are made from.

        :param batches: Each array's shape starts with (updates, batch size).
        :param rows: Their rows in the buffer, if a row always gives the same transition. Each is then computed once.
        """
        shape = batches.action.shape[:2]
        if rows is None or self._is_known is None:
            target = self._compute(batches, np.arange(shape[0] * shape[1])).reshape(*shape, -1)
        else:
            (places,) = np.nonzero(~self._is_known[rows.ravel()])
            new_rows, firsts = np.unique(rows.ravel()[places], return_index=True)
            if len(new_rows):
                values = self._compute(batches, places[firsts])
                if self._known is None:
                    self._known = np.empty((len(self._is_known), values.shape[1]), values.dtype)
                self._known[new_rows], self._is_known[new_rows] = values, True
            assert self._known is not None
            target = self._known[rows]
        return ReplayBatch(batches.observation, batches.action, None, None, None, target=target)

    def _compute(self, batches: ReplayBatch, places: np.ndarray) -> np.ndarray:
        def take(column: np.ndarray) -> np.ndarray:
            return column.reshape(-1, *column.shape[2:]).take(places, axis=0)

        batch = ReplayBatch(
            None,
            None,
            *(each_array(take, each) for each in (batches.reward, batches.discount, batches.next_observation)),
        )
        with np.errstate(all="ignore"):  # a diverged network is reported by its loss
            return np.asarray(self._algorithm.td_target(self._params, self._stats, batch))
