"""What a skill is expected to do, from a state and its parameters. All is plain arrays, and runs in NumPy."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from canter.algos.numpy_policy import layer_norm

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
        self._regressor, self._classifier = _layers(arrays, "regressor"), _layers(arrays, "classifier")
        self._columns, self._remembered = arrays["memory/columns"], arrays["memory/changes"]
        self._tree = KDTree(arrays["memory/inputs"])

    def success(self, inputs: np.ndarray) -> np.ndarray:
        return np.asarray(expit(_forward(self._classifier, self._inputs(inputs))[:, 0]))

    def regressor(self, inputs: np.ndarray) -> np.ndarray:
        return self._changes.undo(_forward(self._regressor, self._inputs(inputs)))

    def memory(self, inputs: np.ndarray) -> np.ndarray:
        return np.asarray(self._remembered[self._tree.query(self._inputs(inputs)[:, self._columns])[1]])


def _layers(arrays: Arrays, network: str) -> list[np.ndarray]:
    return [arrays[f"{network}/{index}"] for index in range(sum(name.startswith(f"{network}/") for name in arrays))]


def _forward(parameters: list[np.ndarray], x: np.ndarray) -> np.ndarray:
    """Each hidden layer has a weight, a bias, and LayerNorm's gain and shift."""
    for start in range(0, len(parameters) - 2, 4):
        weight, bias, gain, shift = parameters[start : start + 4]
        x = np.maximum(layer_norm(x.dot(weight.T) + bias, gain, shift), 0)
    return np.asarray(x.dot(parameters[-2].T) + parameters[-1])
