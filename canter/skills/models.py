"""Predicts what a skill will do, from a state and the skill's parameters. It runs in NumPy, on plain arrays."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from canter.engine.layers import Activation, Layer, LayerNorm, Linear, chain

Arrays = Mapping[str, np.ndarray]


class Whitening(NamedTuple):
    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Whitening":
        """A column that never changes is left at its scale."""
        std = rows.std(axis=0)
        return cls(rows.mean(axis=0), np.where(std > 1e-6, std, 1).astype(np.float32))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray((rows - self.mean) / self.std, np.float32)

    def undo(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(rows * self.std + self.mean)


class SkillModel:
    """Its inputs are a state and the parameters. Both successors give the state's change, if the skill succeeds."""

    def __init__(self, arrays: Arrays) -> None:
        self._inputs, self._changes = (
            Whitening(arrays[f"{name}/mean"], arrays[f"{name}/std"]) for name in ("inputs", "changes")
        )
        self._params = {name: arrays[name] for name in arrays if name.startswith(("regressor/", "classifier/"))}
        self._regressor, self._classifier = _network(arrays, "regressor"), _network(arrays, "classifier")
        self._columns, self._remembered = arrays["memory/columns"], arrays["memory/changes"]
        self._tree = KDTree(arrays["memory/inputs"])

    def success(self, inputs: np.ndarray) -> np.ndarray:
        return np.asarray(expit(self._classifier.apply(self._params, {}, self._inputs(inputs))[:, 0]))

    def regressor(self, inputs: np.ndarray) -> np.ndarray:
        return self._changes.undo(self._regressor.apply(self._params, {}, self._inputs(inputs)))

    def memory(self, inputs: np.ndarray) -> np.ndarray:
        return np.asarray(self._remembered[self._tree.query(self._inputs(inputs)[:, self._columns])[1]])


def _network(arrays: Arrays, network: str) -> Layer:
    """The arrays are numbered. Each hidden layer has a weight and a bias, and then those of its LayerNorm."""
    names = [f"{network}/{index}" for index in range(sum(name.startswith(f"{network}/") for name in arrays))]
    hidden = (
        chain(Linear(names[i], names[i + 1]), LayerNorm(names[i + 2], names[i + 3]), Activation("relu"))
        for i in range(0, len(names) - 2, 4)
    )
    return chain(*hidden, Linear(names[-2], names[-1]))
