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
from canter.skills.rollouts import Trials
from canter.skills.runner import LoadedSkill
from canter.skills.states import States

HELD_OUT, FEWEST_SUCCESSES = 0.2, 10
REGRESSOR, CLASSIFIER = (128, 128), (50, 10)
BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = 128, 3e-3, 0.1


class Errors(NamedTuple):
    """Mean absolute ones in the state's own units, over the successful trials."""

    regressor: float
    memory: float
    no_change: float
    mean_change: float


class Report(NamedTuple):
    success_rate: float
    errors: dict[str, Errors]  # of the whole state, and of any achieved goal
    accuracy: float
    majority: float


def input_names(skill: LoadedSkill, states: States) -> list[str]:
    return [*states.names, *(f"parameter_{name}" for name in skill.definition.parameters)]


def memory_columns(skill: LoadedSkill, states: States) -> np.ndarray:
    names, patterns = input_names(skill, states), skill.definition.memory_inputs
    for pattern in (pattern for pattern in patterns or [""] if not fnmatch.filter(names, pattern)):
        raise CanterError(f"memory_inputs of {skill.name}: '{pattern}' matches none of {', '.join(names)}.")
    return np.flatnonzero([any(fnmatch.fnmatch(name, pattern) for pattern in patterns) for name in names])


def fit(skill: LoadedSkill, trials: Trials, states: States, updates: int) -> tuple[dict[str, np.ndarray], Report]:
    """The whitening is that of the training rows alone."""
    inputs, won = np.hstack([trials.starts, trials.parameters], dtype=np.float32), trials.successes
    changes = (trials.ends - trials.starts)[:, states.can_change]
    # The last ones, since trials of one episode are alike.
    is_held_out = np.arange(len(won)) >= (1 - HELD_OUT) * len(won)
    learned, taught, checked = ~is_held_out, won & ~is_held_out, won & is_held_out
    if taught.sum() < FEWEST_SUCCESSES or not checked.any():
        raise CanterError(f"{skill.name} succeeded in only {won.sum()} of {len(won)} trials. Mend it, or raise -n.")
    whiten, whiten_changes = Whitening.of(inputs[learned]), Whitening.of(changes[taught])
    columns = memory_columns(skill, states)
    networks = {
        "regressor": _train(
            whiten(inputs[taught]), whiten_changes(changes[taught]), REGRESSOR, nn.SmoothL1Loss(beta=0.1), updates
        ),
        "classifier": _train(
            whiten(inputs[learned]), won[learned, None], CLASSIFIER, nn.BCEWithLogitsLoss(), updates // 3
        ),
    }
    arrays = {f"{name}/{index}": array for name, network in networks.items() for index, array in enumerate(network)}
    for name, whitening in (("inputs", whiten), ("changes", whiten_changes)):
        arrays |= {f"{name}/{field}": array for field, array in whitening._asdict().items()}
    arrays |= {
        "memory/columns": columns,
        "memory/inputs": whiten(inputs[taught])[:, columns],
        "memory/changes": changes[taught],
    }

    model = SkillModel(arrays)
    guesses = model.regressor(inputs[checked]), model.memory(inputs[checked]), 0, whiten_changes.mean
    misses = np.array([np.abs(guess - changes[checked]).mean(axis=0) for guess in guesses])
    errors = {"state": Errors(*misses.mean(axis=1).tolist())}
    if (is_goal := np.char.startswith(states.names, "achieved_goal")[states.can_change]).any():
        errors["goal"] = Errors(*misses[:, is_goal].mean(axis=1).tolist())
    verdicts = model.success(inputs[is_held_out]) >= 0.5, won[learned].mean() >= 0.5
    return arrays, Report(float(won.mean()), errors, *(float(np.mean(each == won[is_held_out])) for each in verdicts))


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
