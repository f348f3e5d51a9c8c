"""Makes a replay buffer store each frame of its images once. The buffer keeps its class, and so its way of sampling."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from canter.algos.policies.vision import is_depth_image, is_image_like
from canter.common.frame_array import FrameArray, FrameLayout, RecentFrames
from canter.config.own_algos import is_own_algo
from canter.config.spec import RunSpec

STAND_IN = spaces.Box(0, 1, (1,))


def holds_frames(space: spaces.Space[Any]) -> bool:
    return is_image_like(space) and (is_image_space(space) or is_depth_image(space, is_stacked=True))


def shares_frames(spec: RunSpec, arguments: dict[str, Any], observations: spaces.Space[Any]) -> bool:
    """Tell whether the run's buffer will share frames. One that the user chose or laid out stays as it is.

    :param spec: The run, with its engine resolved.
    :param arguments: The constructor's arguments as the settings give them, with their defaults.
    :param observations: The observation space that the policy sees.
    """
    is_own = is_own_algo(spec.algo)  # which may use the buffer's arrays in any way
    is_chosen = is_own or arguments.get("replay_buffer_class") or arguments.get("optimize_memory_usage")
    has_images = any(map(holds_frames, _parts(observations).values()))
    return "buffer_size" in arguments and spec.engine == "sb3" and has_images and not is_chosen


def share_frames(model: Any, buffer_size: int, stack: int) -> None:
    """Replace the model's buffer with an empty one whose images are `FrameArray`s.

    :param model: An off-policy model, built with a tiny buffer since SB3's full arrays might not fit in memory.
    :param buffer_size: The transitions that the new buffer holds.
    :param stack: The run's `frame_stack`, or 1.
    """
    space, parts = model.observation_space, _parts(model.observation_space)
    small = {key: STAND_IN if holds_frames(part) else part for key, part in parts.items()}
    stand_in = small.get(None) or spaces.Dict(list(small.items()))
    kind, kwargs = type(model.replay_buffer), model.replay_buffer_kwargs
    buffer = kind(buffer_size, stand_in, model.action_space, device=model.device, n_envs=model.n_envs, **kwargs)
    buffer.observation_space, buffer.obs_shape = space, model.replay_buffer.obs_shape
    for key, part in parts.items():
        if holds_frames(part):
            layout, recent = _layout_of(part, stack), RecentFrames()
            for name in ("observations", "next_observations"):
                column = FrameArray(buffer.rewards.shape, layout, recent)
                if key is None:
                    setattr(buffer, name, column)
                else:
                    getattr(buffer, name)[key] = column
    model.replay_buffer, model.buffer_size = buffer, buffer_size


def _parts(space: spaces.Space[Any]) -> dict[Any, Any]:
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {None: space}


def _layout_of(space: spaces.Box, stack: int) -> FrameLayout:
    """SB3 stacks uint8 images on their channels, which come first by now, and all other arrays on their last axis."""
    dtype = np.dtype(space.dtype)
    if not is_image_space(space) and stack > 1 and space.shape[-1] % stack == 0:
        return FrameLayout(space.shape, dtype, len(space.shape) - 1, stack)
    axis = int(np.argmin(space.shape))  # the env itself may have stacked on it
    return FrameLayout(space.shape, dtype, axis, space.shape[axis] if len(space.shape) == 3 else 1)
