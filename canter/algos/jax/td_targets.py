"""Q-learning's TD targets in NumPy, for one series of updates, during which the target network stands still.

They are computed while the previous burst runs, which spares the core that learns a quarter of its products.
"""

import jax
import numpy as np

from canter.engine.algorithm import ReplayBatch
from canter.engine.burst import each_array
from canter.engine.dqn import QLearning
from canter.engine.train_state import TrainState

UPDATES_PER_SHORT_BURST = 16
MAX_ROWS_REMEMBERED = 2**16  # a larger buffer seldom gives a row twice


class TdTargets:
    """Make one for each series of updates.

    :param algorithm: It has the formula.
    :param state: Its train state, whose target network is copied.
    :param n_rows: The transitions in the replay buffer, if `burst` will be given rows.
    """

    def __init__(self, algorithm: QLearning, state: TrainState, n_rows: int) -> None:
        self._algorithm, self._stats = algorithm, jax.tree.map(np.array, state.stats)
        self._params = state.layout.unpack(np.array(state.flat_target))
        self._is_known = np.zeros(n_rows, bool) if n_rows <= MAX_ROWS_REMEMBERED else None
        self._known: np.ndarray | None = None

    def burst(self, batches: ReplayBatch, rows: np.ndarray | None, start: int, stop: int) -> ReplayBatch:
        """Return some batches as a short burst, with their targets in place of what those are made from.

        :param batches: Each array's shape starts with (updates, batch size).
        :param rows: Their rows in the buffer, if a row always gives the same transition. Each is then computed once.
        :param start: The first of the batches to take.
        :param stop: The first not to take. Repeats fill the burst up, so that one program fits all.
        """
        batch_size = batches.action.shape[1]
        places, taken = (
            np.arange(start * batch_size, stop * batch_size),
            np.arange(UPDATES_PER_SHORT_BURST) % (stop - start),
        )
        if rows is None or self._is_known is None:
            target = self._compute(batches, places).reshape(stop - start, batch_size, -1)[taken]
        else:
            places = places[~self._is_known[rows[start:stop].ravel()]]
            new_rows, firsts = np.unique(rows.take(places), return_index=True)
            if len(new_rows):
                values = self._compute(batches, places[firsts])
                if self._known is None:
                    self._known = np.empty((len(self._is_known), values.shape[1]), values.dtype)
                self._known[new_rows], self._is_known[new_rows] = values, True
            assert self._known is not None
            target = self._known.take(rows[start + taken], axis=0)
        observation = each_array(lambda column: column[start + taken], batches.observation)
        return ReplayBatch(observation, batches.action[start + taken], None, None, None, target=target)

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
