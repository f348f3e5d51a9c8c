"""Raw observations in, env actions out."""

import os
from pathlib import Path
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from canter.algos.engine_choice import check_device
from canter.algos.model import build_policy
from canter.config.spec import RunSpec
from canter.errors import CanterError
from canter.pipeline.single import make_env
from canter.pipeline.statistics import Statistics, freeze_statistics
from canter.pipeline.vector import Preprocessor, RawSpaces
from canter.runs.checkpoint import Checkpoint
from canter.runs.folder import Which
from canter.runs.search import open_checkpoint


class Predictor(Protocol):
    """An SB3 policy or model."""

    def predict(
        self, observation: Any, state: Any, episode_start: np.ndarray, deterministic: bool
    ) -> tuple[np.ndarray, Any]: ...


class Agent:
    """A policy with its own frame stack and frozen statistics. Get one from `canter.load`."""

    def __init__(self, spec: RunSpec, spaces: RawSpaces, policy: Predictor, statistics: Statistics) -> None:
        self.observation_space, self.action_space = spaces
        self._spec = spec
        self._policy = policy
        self._preprocess = Preprocessor(spec, spaces)
        freeze_statistics(self._preprocess.layers, statistics)
        self.reset()

    def make_env(self, **env_kwargs: Any) -> gym.Env[Any, Any]:
        """The env that the agent was trained on, with `env_kwargs` laid over the run's own."""
        env = make_env(self._spec, **env_kwargs)
        for role in ("observation_space", "action_space"):
            found, trained = getattr(env, role), getattr(self, role)
            if _shape(found) != _shape(trained):
                env.close()
                raise CanterError(
                    f"the agent was trained with the {role} {trained}, but {self._spec.env_id} now has {found}."
                )
        return env

    def reset(self) -> None:
        """Forget the last episode. Call it whenever the env is reset."""
        self._starts_episode = True
        self._state = None

    def act(self, raw_observation: Any, deterministic: bool = True) -> Any:
        """The action, in the env's units, for one observation of `make_env()`'s env."""
        _check_shape(raw_observation, self.observation_space)
        batch = self._preprocess(raw_observation, self._starts_episode)
        actions, self._state = self._policy.predict(batch, self._state, np.array([self._starts_episode]), deterministic)
        self._starts_episode = False
        return actions[0]


def load(run_or_zip: str | os.PathLike[str], which: Which = "best", device: str = "cpu") -> Agent:
    """The agent of a checkpoint zip, or of a run's "best" or "final" model or its checkpoint at a step."""
    return agent_of(open_checkpoint(Path(run_or_zip).expanduser(), which), device)


def agent_of(checkpoint: Checkpoint, device: str = "cpu") -> Agent:
    policy = build_policy(
        checkpoint.spec, Preprocessor(checkpoint.spec, checkpoint.spaces).layers, check_device(device)
    )
    try:
        policy.load_state_dict(checkpoint.weights)
        return Agent(checkpoint.spec, checkpoint.spaces, policy, checkpoint.statistics)
    except (RuntimeError, KeyError) as error:
        reason = " ".join(str(error).split())
        raise CanterError(
            f"{checkpoint.path} is damaged: its weights or statistics do not fit its settings ({reason})"
        ) from None


def _shape(space: gym.Space[Any]) -> Any:
    if isinstance(space, gym.spaces.Dict):
        return {key: _shape(part) for key, part in space.items()}
    return space.shape if isinstance(space, gym.spaces.Box) else space


def _check_shape(observation: Any, space: gym.Space[Any]) -> None:
    """NumPy would broadcast some wrong shapes without a word."""
    if isinstance(observation, tuple) and len(observation) == 2 and isinstance(observation[1], dict):
        raise CanterError("act() takes the observation alone: write `observation, info = env.reset()`.")
    if isinstance(space, gym.spaces.Dict):
        if not isinstance(observation, dict) or not observation.keys() >= space.keys():
            raise CanterError(f"act() takes a dict with the keys {list(space)}.")
        for key, part in space.items():
            _check_shape(observation[key], part)
    elif np.shape(observation) != space.shape:
        raise CanterError(f"act() takes one raw observation of shape {space.shape}, not {np.shape(observation)}.")
