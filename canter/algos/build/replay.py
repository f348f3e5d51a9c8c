"""Chooses the replay buffer that a run's settings need, where SB3 would not."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer

from canter.algos.arguments import with_defaults
from canter.algos.buffers.n_step import NStepDictReplayBuffer
from canter.algos.buffers.prioritized import PrioritizedDictReplayBuffer, PrioritizedReplayBuffer
from canter.algos.registry import find_algo
from canter.config.spec import RunSpec


def buffer_arguments(spec: RunSpec, observations: spaces.Space[Any]) -> dict[str, Any]:
    """Return constructor arguments that replace the spec's.

    :param spec: The run.
    :param observations: The observation space that the policy sees.
    """
    arguments, is_dict = with_defaults(spec), isinstance(observations, spaces.Dict)
    kind, given = arguments.get("replay_buffer_class"), arguments.get("replay_buffer_kwargs") or {}
    if spec.prioritized_replay:
        kind = PrioritizedDictReplayBuffer if is_dict else PrioritizedReplayBuffer
        return {"replay_buffer_class": kind, "replay_buffer_kwargs": given | spec.prioritized_replay.model_dump()}
    if not (find_algo(spec.algo).off_policy and "n_steps" in spec.hyperparams):
        return {}
    # SB3 hands these on only to a buffer that it chose.
    n_step = {name: arguments[name] for name in ("n_steps", "gamma")}
    if kind:
        return {"n_steps": 1, "replay_buffer_kwargs": (n_step if issubclass(kind, NStepReplayBuffer) else {}) | given}
    if is_dict and arguments["n_steps"] > 1:
        return {"n_steps": 1, "replay_buffer_class": NStepDictReplayBuffer, "replay_buffer_kwargs": given | n_step}
    return {}


def name_stock_buffer(model: BaseAlgorithm) -> None:
    """Leave the model its buffer, but let its zips name SB3's nearest class, so that they open without Canter."""
    buffer, attributes = getattr(model, "replay_buffer", None), vars(model)
    if type(buffer) is NStepDictReplayBuffer:
        attributes["n_steps"], ours = buffer.n_steps, {"n_steps", "gamma"}  # SB3 then warns that it ignores n_steps
    elif type(buffer) in (PrioritizedReplayBuffer, PrioritizedDictReplayBuffer):
        ours = {"alpha", "beta0", "eps"}
    else:
        return
    given = attributes["replay_buffer_kwargs"]
    attributes["replay_buffer_class"] = DictReplayBuffer if isinstance(buffer, DictReplayBuffer) else ReplayBuffer
    attributes["replay_buffer_kwargs"] = {name: value for name, value in given.items() if name not in ours}
