"""Lays a minibatch's sequences out for an LSTM, without padding. It works in NumPy.

Several lanes run side by side, and each holds whole sequences, one after another. As in torch's `PackedSequence`, the
rows of a time step are consecutive and longer lanes come first. So the arrays' shapes do not depend on the sequences.
"""

import heapq
from typing import NamedTuple

import numpy as np

from canter.engine.layers import Array

MAX_LANES, LANES_FOR_SHORT_SEQUENCES = 16, 4
STEP_COST = 3  # of reading the weights at each step, in units of one lane's arithmetic


class Packing(NamedTuple):
    offsets: Array  # the first row of each time step, filled up with the number of rows
    previous: Array  # for each row, the row before it in its sequence, or -1 where a sequence starts
    lanes: Array  # only its length counts, which is the number of lanes


def pack(starts: np.ndarray, lanes: int) -> tuple[np.ndarray, Packing]:
    """Return, for each minibatch, the order in which to take its rows, and where its sequences then lie.

    :param starts: A line for each minibatch, which says of each row whether a sequence starts there. The first does.
    :param lanes: How many sequences to run side by side.
    """
    count, size = starts.shape
    firsts = np.flatnonzero(starts)
    lengths = np.diff(firsts, append=starts.size)
    places = [_schedule(each.tolist(), lanes) for each in np.split(lengths, starts.sum(axis=1).cumsum()[:-1])]
    lane, first_time = np.array([place for each in places for place in each]).T
    time = (np.arange(starts.size) + np.repeat(first_time - firsts, lengths)).reshape(count, size)
    line = np.arange(count)[:, None]
    rows_before = np.bincount((line * (size + 2) + time + 1).ravel(), minlength=count * (size + 2))
    offsets = rows_before.reshape(count, -1).cumsum(axis=1, dtype=np.int32)
    place = offsets[line, time] + np.repeat(lane, lengths).reshape(count, size)
    order, previous = np.empty((2, count, size), np.int32)
    order[line, place], previous[line, place] = np.arange(size), np.where(starts, -1, np.roll(place, 1, axis=1))
    return order, Packing(offsets, previous, np.zeros((count, lanes), bool))


def count_lanes(starts: np.ndarray, steps_per_env: int) -> int:
    """Choose one of two numbers of lanes, each of which is a program to compile. An idle lane costs as a busy one does.

    :param starts: As for `pack`.
    :param steps_per_env: The rollout's length, which no sequence exceeds.
    """
    size = starts.shape[1]
    few, many = min(max(size // steps_per_env, 1), MAX_LANES), LANES_FOR_SHORT_SEQUENCES
    if few >= many:
        return few
    longest = np.mean([np.diff(np.flatnonzero(line), append=size).max() for line in starts])
    few_cost, many_cost = ((STEP_COST + lanes) * max(longest, size / lanes) for lanes in (few, many))
    return many if many_cost < 0.8 * few_cost else few


def _schedule(lengths: list[int], lanes: int) -> list[tuple[int, int]]:
    """Give each sequence a lane and a first time step. The longest one left always goes to the shortest lane."""
    ends, places = [(0, lane) for lane in range(lanes)], [(0, 0)] * len(lengths)
    for index in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        time, lane = ends[0]
        places[index] = lane, time
        heapq.heapreplace(ends, (time + lengths[index], lane))
    ranks = {lane: rank for rank, (_, lane) in enumerate(sorted(ends, reverse=True))}
    return [(ranks[lane], time) for lane, time in places]
