"""Fits one skill's models to its trials, and measures them on those that were held out."""

import fnmatch
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from canter.common.errors import CanterError
from canter.skills.models import SkillModel, Whitening
from canter.skills.runner import LoadedSkill
from canter.skills.states import StateLayout
from canter.skills.trials import Trials

HELD_OUT_SHARE, MIN_SUCCESSES = 0.2, 10
REGRESSOR_ARCH, CLASSIFIER_ARCH = (128, 128), (50, 10)
BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = 128, 3e-3, 0.1


class Errors(NamedTuple):
    """Mean absolute errors of the predicted end state, on successful trials: of two models and two baselines."""

    regressor: float
    memory: float
    no_change: float
    mean_change: float


class Report(NamedTuple):
    success_rate: float
    errors: dict[str, Errors]  # of the whole state, and of any achieved goal
    accuracy: float  # of the success classifier
    majority: float  # the accuracy of always predicting the commoner outcome


def input_names(skill: LoadedSkill, states: StateLayout) -> list[str]:
    return [*states.names, *(f"parameter_{name}" for name in skill.definition.parameters)]


def memory_columns(skill: LoadedSkill, states: StateLayout) -> np.ndarray:
    """The indices of the inputs by which the memory finds its nearest neighbour."""
    names, patterns = input_names(skill, states), skill.definition.memory_inputs
    for pattern in patterns or [""]:
        if not fnmatch.filter(names, pattern):
            raise CanterError(f"memory_inputs of {skill.name}: '{pattern}' matches none of {', '.join(names)}.")
    return np.flatnonzero([any(fnmatch.fnmatch(name, pattern) for pattern in patterns) for name in names])


def fit(skill: LoadedSkill, trials: Trials, states: StateLayout, updates: int) -> tuple[dict[str, np.ndarray], Report]:
    """Fit a `SkillModel`, with `updates` gradient steps for its regressor. Return its arrays and its report."""
    inputs = np.hstack([trials.starts, trials.parameters], dtype=np.float32)
    changes = (trials.ends - trials.starts)[:, states.can_change]
    won = trials.successes
    test = np.arange(len(won)) >= (1 - HELD_OUT_SHARE) * len(won)  # the last ones: trials of one episode are alike
    train, train_won, test_won = ~test, won & ~test, won & test
    if train_won.sum() < MIN_SUCCESSES or not test_won.any():
        raise CanterError(f"{skill.name} succeeded in only {won.sum()} of {len(won)} trials. Fix it, or raise -n.")
    whiten, whiten_changes = Whitening.of(inputs[train]), Whitening.of(changes[train_won])
    x, y = whiten(inputs[train_won]), whiten_changes(changes[train_won])
    regressor = _train(x, y, REGRESSOR_ARCH, nn.SmoothL1Loss(beta=0.1), updates)
    classifier = _train(whiten(inputs[train]), won[train, None], CLASSIFIER_ARCH, nn.BCEWithLogitsLoss(), updates // 3)
    arrays = {f"regressor/{index}": array for index, array in enumerate(regressor)}
    arrays |= {f"classifier/{index}": array for index, array in enumerate(classifier)}
    arrays |= {"inputs/mean": whiten.mean, "inputs/std": whiten.std}
    arrays |= {"changes/mean": whiten_changes.mean, "changes/std": whiten_changes.std}
    columns = memory_columns(skill, states)
    arrays |= {"memory/columns": columns, "memory/inputs": x[:, columns], "memory/changes": changes[train_won]}

    model = SkillModel(arrays)
    predictions = model.regressor(inputs[test_won]), model.memory(inputs[test_won]), 0, whiten_changes.mean
    misses = np.array([np.abs(prediction - changes[test_won]).mean(axis=0) for prediction in predictions])
    errors = {"state": Errors(*misses.mean(axis=1).tolist())}
    if (is_goal := np.char.startswith(states.names, "achieved_goal")[states.can_change]).any():
        errors["goal"] = Errors(*misses[:, is_goal].mean(axis=1).tolist())
    accuracy = np.mean((model.success(inputs[test]) >= 0.5) == won[test])
    majority = np.mean((won[train].mean() >= 0.5) == won[test])
    return arrays, Report(float(won.mean()), errors, float(accuracy), float(majority))


def _train(
    inputs: np.ndarray, targets: np.ndarray, widths: tuple[int, ...], loss: Callable[..., torch.Tensor], updates: int
) -> list[np.ndarray]:
    x, y = torch.from_numpy(inputs), torch.from_numpy(targets.astype(np.float32))
    sizes = itertools.pairwise([x.shape[1], *widths])
    hidden = [part for before, width in sizes for part in (nn.Linear(before, width), nn.LayerNorm(width), nn.ReLU())]
    network = nn.Sequential(*hidden, nn.Linear(widths[-1], y.shape[1]))
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY)
    for update in range(updates):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - update / updates)
        rows = torch.randint(len(x), (BATCH_SIZE,))
        optimizer.zero_grad()
        loss(network(x[rows]), y[rows]).backward()
        optimizer.step()
    return [parameter.detach().numpy() for parameter in network.parameters()]
