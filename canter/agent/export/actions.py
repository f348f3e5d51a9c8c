"""Torch versions of the wrappers that change only actions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import wrappers
from torch import Tensor

from canter.agent.export.adapters import nearest
from canter.agent.export.observations import closure_of, place_values
from canter.agent.export.step import NOISE, Step
from canter.agent.export.tensors import cast, clip, constant, rows
from canter.common.spaces import Leaf
from canter.wrappers import ActionNoiseWrapper, ActionSmoothingWrapper, DeadZone


def _clip(wrapper: Any, action: Tensor, step: Step) -> Tensor:
    return clip(action, wrapper.env.action_space.low, wrapper.env.action_space.high)


def _rescale(wrapper: wrappers.RescaleAction, action: Tensor, step: Step) -> Tensor:
    line = closure_of(wrapper.func)
    return (action.float() - constant(line["intercept"])) / constant(line["gradient"])


def _from_bins(wrapper: Any, action: Tensor, step: Step) -> Tensor:
    bins, space = rows(action).long(), wrapper.env.action_space
    if not wrapper.multidiscrete:
        bins = bins // torch.tensor(place_values(wrapper.bins)) % torch.tensor(wrapper.bins)
    entries = [constant(centers)[bins[:, index]] for index, centers in enumerate(wrapper.bin_centers)]
    return cast(torch.stack(entries, 1), space.dtype).reshape(-1, *space.shape)


def _smooth(wrapper: ActionSmoothingWrapper, action: Tensor, step: Step) -> Tensor:
    kept, average = wrapper.smoothing_coef, step.recall(wrapper, "smoothed_action", action.shape[1:])
    average = step.keep(wrapper, "smoothed_action", kept * average + (1 - kept) * action.float())
    return nearest(Leaf((), wrapper.action_space), rows(average))


def _release(wrapper: DeadZone, action: Tensor, step: Step) -> Tensor:
    return torch.maximum(action.float(), constant(wrapper.floor))


def _add_noise(wrapper: Any, action: Tensor, step: Step) -> Tensor:
    """Add noise that the caller supplies, so that the file is deterministic and a robot can pass zeros."""
    draws = step.given(NOISE, np.zeros((1, *wrapper.action_space.shape), np.float32))
    return nearest(Leaf((), wrapper.action_space), rows(action.float() + constant(wrapper.noise_std) * draws))


# Each takes the wrapper, the action that it is given, and the step.
STAGES: dict[type, Callable[[Any, Any, Step], Any]] = {
    wrappers.ClipAction: _clip,
    wrappers.DiscretizeAction: _from_bins,
    wrappers.RescaleAction: _rescale,
    ActionNoiseWrapper: _add_noise,
    ActionSmoothingWrapper: _smooth,
    DeadZone: _release,
}
