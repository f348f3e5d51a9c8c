"""Torch versions of the wrappers that need both observations and actions, such as histories and frame skips."""

from collections.abc import Callable
from typing import Any

import torch
from gymnasium import spaces, wrappers
from stable_baselines3.common.atari_wrappers import MaxAndSkipEnv
from torch import Tensor

from canter.agent.export.adapters import adapt
from canter.agent.export.step import Act, Step
from canter.agent.export.tensors import cast, choose, flatten, map_leaves
from canter.agent.preprocessor import Preprocessor
from canter.wrappers import CommandHistory, FrameSkip, HistoryWrapper, HistoryWrapperObsDict, SteeringRateLimit
from canter.wrappers.base import Wrapper


def _history(wrapper: Any, observation: Any, step: Step, act: Act) -> Any:
    seen = wrapper._part(observation).float()
    width, action_width = seen.shape[1], wrapper.action_space.shape[0]
    end = width * wrapper.horizon
    old = step.recall(wrapper, "history", [end + action_width * wrapper.horizon])
    history = torch.cat([old[:, width:end], seen, old[:, end:]], 1)
    action = act(wrapper._with_part(observation, cast(history, wrapper._spaces[0].dtype)))
    step.keep(wrapper, "history", torch.cat([history[:, :end], history[:, end + action_width :], action.float()], 1))
    return action


def _executed(action: Tensor, step: Step) -> Tensor:
    """Return what a rate limit made of the last action, unless a wrapper in between changed it."""
    if step.limited is None or step.limited[0].shape[1:] != action.shape[1:]:
        return action
    requested, sent = step.limited
    return choose((requested == action).all(1), sent, action)


def _commands(wrapper: CommandHistory, observation: Any, step: Step, act: Act) -> Any:
    """Store the newest command as requested. The next step replaces it with what a rate limit made of it."""
    space, width = wrapper.action_space, spaces.flatdim(wrapper.action_space)
    commands = step.recall(wrapper, "commands", [width * len(wrapper._zeros)])
    if isinstance(space, spaces.Box):
        commands = torch.cat([commands[:, :-width], _executed(commands[:, -width:], step)], 1)
    if wrapper._is_vector:
        action = act(torch.cat([observation.float(), commands], 1))
    else:
        parts = observation if isinstance(observation, dict) else {"observation": observation}
        action = act(parts | {"commands": commands})
    step.keep(wrapper, "commands", torch.cat([commands[:, width:], flatten(space, action)], 1))
    return action


def _rate_limit(wrapper: Any, observation: Any, step: Step, act: Act) -> Any:
    """Limit the steering. The state is the last requested action, the steering sent, and a 1 after the first step."""
    index, width = wrapper.index, wrapper.action_space.shape[0]

    def steered(action: Tensor, steering: Tensor) -> Tensor:
        return torch.cat([action[:, :index], steering, action[:, index + 1 :]], 1)

    requested, before, has_begun = step.recall(wrapper, "rate_limit", [width + 2]).split([width, 1, 1], 1)
    step.limited = requested, _executed(steered(requested, before), step)
    action = act(observation).float()
    before = before + (1 - has_begun) * (wrapper._low + wrapper._high) / 2
    steering = action[:, index : index + 1].clamp(before - wrapper._reach, before + wrapper._reach)
    steering = steering.clamp(wrapper._low, wrapper._high)
    step.keep(wrapper, "rate_limit", torch.cat([action, steering, torch.ones_like(steering)], 1))
    return steered(action, steering)


def _hold(wrapper: Wrapper, steps: int, observation: Any, step: Step, act: Act) -> Any:
    """Repeat each action `steps` times. A graph cannot skip work, so the policy also runs between decisions."""
    held_for = step.recall(wrapper, "held_for", [1])
    is_due, before = (held_for == 0) | (held_for == steps), dict(step.values)
    action = act(observation)
    step.values |= {
        name: choose(is_due, step.values[name], old) for name, old in before.items() if step.values[name] is not old
    }
    step.keep(wrapper, "held_for", held_for * (~is_due).float() + 1)

    def held(name: str, fresh: Tensor) -> Tensor:
        old = step.recall(wrapper, name, fresh.shape[1:])
        return step.keep(wrapper, name, choose(is_due, fresh, old)).to(fresh.dtype)

    return map_leaves(held, action, name="held_action")


def _max_and_skip(
    wrapper: wrappers.MaxAndSkipObservation | MaxAndSkipEnv, observation: Tensor, step: Step, act: Act
) -> Any:
    before = step.recall(wrapper, "last_frame", observation.shape[1:], observation.dtype)
    step.keep(wrapper, "last_frame", observation.clone())
    brightest = observation.float().maximum(before.float()).to(observation.dtype)
    is_first = step.recall(wrapper, "held_for", [1]) == 0
    return _hold(wrapper, wrapper._skip, choose(is_first, observation, brightest), step, act)


# Each takes the wrapper, the observation, the step and the stages after it. It returns the action to send.
STAGES: dict[type, Callable[[Any, Any, Step, Act], Any]] = {
    CommandHistory: _commands,
    HistoryWrapper: _history,
    HistoryWrapperObsDict: _history,
    SteeringRateLimit: _rate_limit,
    FrameSkip: lambda wrapper, *rest: _hold(wrapper, wrapper.skip, *rest),
    wrappers.RepeatAction: lambda wrapper, *rest: _hold(wrapper, wrapper.num_repeats, *rest),
    wrappers.MaxAndSkipObservation: _max_and_skip,
    MaxAndSkipEnv: _max_and_skip,
    Preprocessor: adapt,
}
