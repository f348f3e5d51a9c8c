"""Torch versions of the wrappers and vector layers that change only observations."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces, wrappers
from gymnasium.wrappers.utils import create_zero_array
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3.common.atari_wrappers import WarpFrame
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize, VecTransposeImage
from torch import Tensor

from canter.agent.export.images import gymnasium_gray, opencv_gray, shrink
from canter.agent.export.step import Step
from canter.agent.export.tensors import cast, choose, constant, flatten, map_leaves, rows
from canter.wrappers.base import Wrapper


def closure_of(function: Callable[..., Any]) -> Any:
    """Return the variables of a function's closure, where Gymnasium keeps some of a wrapper's numbers."""
    return inspect.getclosurevars(function).nonlocals


def _flattened(space: spaces.Space[Any], observation: Any) -> Tensor:
    return cast(flatten(space, observation), spaces.flatten_space(space).dtype)


def _rescale(wrapper: wrappers.RescaleObservation, observation: Tensor, step: Step) -> Tensor:
    line = closure_of(wrapper.func)
    return constant(line["gradient"]) * observation.float() + constant(line["intercept"])


def _gray(wrapper: wrappers.GrayscaleObservation, observation: Tensor, step: Step) -> Tensor:
    return gymnasium_gray(observation)[..., None] if wrapper.keep_dim else gymnasium_gray(observation)


def _warp(wrapper: WarpFrame, observation: Tensor, step: Step) -> Tensor:
    return shrink(opencv_gray(observation), wrapper.height, wrapper.width)[..., None]


def _discretize(wrapper: wrappers.DiscretizeObservation, observation: Tensor, step: Step) -> Tensor:
    entries = zip(rows(observation).float().split(1, 1), wrapper.bin_edges, strict=True)
    bins = torch.stack([(entry >= constant(edges)).long().sum(1) for entry, edges in entries], 1)
    return bins if wrapper.multidiscrete else (bins * torch.tensor(place_values(wrapper.bins))).sum(1)


def place_values(bins: np.ndarray) -> list[int]:
    """Return the factor of each entry's bin in the single index that encodes all of them."""
    return [int(np.prod(bins[index + 1 :])) for index in range(len(bins))]


def _latest(wrapper: Wrapper, observation: Any, step: Step, label: str, count: int, padding: Any) -> Any:
    """Return the last `count` observations, oldest first, with `padding` for those before the episode."""
    is_first = step.count(wrapper) == 0

    def push(name: str, newest: Tensor, before: Any) -> Tensor:
        old = step.recall(wrapper, name, [count, *newest.shape[1:]], newest.dtype)
        before = before if isinstance(before, Tensor) else torch.tensor(np.asarray(before)[None])
        old = choose(is_first, before[:, None], old)
        return step.keep(wrapper, name, torch.cat([old[:, 1:], newest[:, None]], 1))

    return map_leaves(push, observation, padding, name=label)


def _stack(wrapper: wrappers.FrameStackObservation, observation: Any, step: Step) -> Any:
    padding = observation if wrapper.padding_type == "reset" else wrapper.padding_value
    return _latest(wrapper, observation, step, "frames", wrapper.stack_size, padding)


def _delay(wrapper: wrappers.DelayObservation, observation: Any, step: Step) -> Any:
    padding = create_zero_array(wrapper.env.observation_space)
    queue = _latest(wrapper, observation, step, "delayed", wrapper.delay + 1, padding)
    return map_leaves(lambda _, part: part[:, 0], queue, name="")


def _time_taken(wrapper: wrappers.TimeAwareObservation, observation: Any, step: Step) -> Any:
    steps = step.count(wrapper)
    both = wrapper._append_data_func(observation, steps / wrapper.max_timesteps if wrapper.normalize_time else steps)
    return _flattened(closure_of(wrapper._obs_postprocess_func)["observation_space"], both) if wrapper.flatten else both


def _time_left(wrapper: Any, observation: Any, step: Step) -> Any:
    steps = step.count(wrapper)
    left = torch.ones_like(steps) if wrapper._test_mode else (wrapper._max_steps - steps) / wrapper._max_steps
    vector = observation["observation"] if isinstance(observation, dict) else observation
    vector = cast(torch.cat([vector.float(), left], 1), wrapper.dtype)
    return observation | {"observation": vector} if isinstance(observation, dict) else vector


def _standardized(value: Tensor, running: RunningMeanStd, epsilon: float) -> Tensor:
    # The libraries subtract in float64, which many runtimes lack. Two float32 halves of the mean lose as little.
    coarse = np.asarray(running.mean, np.float32)
    centered = value.float() - constant(coarse) - constant(running.mean - coarse)
    return centered / constant(np.sqrt(running.var + epsilon))


def _vec_normalize(layer: Any, observation: Any, step: Step) -> Any:
    def normalized(part: Tensor, running: RunningMeanStd) -> Tensor:
        return _standardized(part, running, layer.epsilon).clamp(-layer.clip_obs, layer.clip_obs)

    if not layer.norm_obs:
        return observation
    if isinstance(observation, dict):
        return observation | {key: normalized(observation[key], running) for key, running in layer.obs_rms.items()}
    return normalized(observation, layer.obs_rms)


def _vec_transpose(layer: VecTransposeImage, observation: Any, step: Step) -> Any:
    if layer.skip:
        return observation
    if isinstance(observation, dict):
        return observation | {key: observation[key].permute(0, 3, 1, 2) for key in layer.image_space_keys}
    return observation.permute(0, 3, 1, 2)


def _vec_stack(layer: VecFrameStack, observation: Any, step: Step) -> Any:
    def push(name: str, frame: Tensor, stack: Any) -> Tensor:
        frame, axis = cast(frame, stack.observation_space.dtype), stack.stack_dimension
        old = step.recall(layer, name, stack.stacked_obs.shape[1:], frame.dtype)
        kept = old.narrow(axis, frame.shape[axis], old.shape[axis] - frame.shape[axis])
        return step.keep(layer, name, torch.cat([kept, frame], axis))

    stacks = getattr(layer.stacked_obs, "sub_stacked_observations", layer.stacked_obs)
    return map_leaves(push, observation, stacks, name="stack")


# Each takes the wrapper, the observation that it is given, and the step.
STAGES: dict[type, Callable[[Any, Any, Step], Any]] = {
    wrappers.DelayObservation: _delay,
    wrappers.DiscretizeObservation: _discretize,
    wrappers.DtypeObservation: lambda wrapper, seen, _: cast(seen, wrapper.dtype),
    wrappers.FilterObservation: lambda wrapper, seen, _: wrapper.func(seen),
    wrappers.FlattenObservation: lambda wrapper, seen, _: _flattened(wrapper.env.observation_space, seen),
    wrappers.FrameStackObservation: _stack,
    wrappers.GrayscaleObservation: _gray,
    wrappers.RescaleObservation: _rescale,
    wrappers.ReshapeObservation: lambda wrapper, seen, _: seen.reshape(seen.shape[0], *wrapper.shape),
    wrappers.ResizeObservation: lambda wrapper, seen, _: shrink(seen, *wrapper.shape),
    wrappers.TimeAwareObservation: _time_taken,
    TimeFeatureWrapper: _time_left,
    WarpFrame: _warp,
    VecFrameStack: _vec_stack,
    VecNormalize: _vec_normalize,
    VecTransposeImage: _vec_transpose,
}
