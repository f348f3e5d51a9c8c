"""Loads a trained agent, which turns an env's raw observations into the env's actions."""

import contextlib
import functools
import os
import sys
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.policies import BasePolicy

from canter.agent.hooks import AgentHooks, Controller, Predictor
from canter.agent.preprocessor import Preprocessor
from canter.agent.wrapper_statistics import lost_statistics, needs_probing
from canter.algos.auto.choice import check_device
from canter.algos.build.model import build_policy
from canter.algos.numpy_policy import greedy_function
from canter.algos.registry import find_algo
from canter.algos.spaces.actions import ChoiceActions
from canter.common.errors import CanterError
from canter.common.files import expand_home
from canter.common.reading import reading
from canter.common.spaces import RawSpaces, space_mismatch
from canter.config.features import features_of
from canter.config.python_config import add_cwd_to_path
from canter.config.spec import RunSpec
from canter.runs.checkpoint import Checkpoint
from canter.runs.folder import Which
from canter.runs.search import open_checkpoint
from canter.vec_env.outermost import observation_mismatch
from canter.vec_env.single import make_env
from canter.vec_env.statistics import Statistics, restore_statistics


class Agent:
    """A trained policy with its own frame stack, recurrent state and frozen normalisation. Get one from `canter.load`.

    Its `observation_space` and `action_space` are those of the env that `make_env` returns.
    """

    def __init__(
        self, spec: RunSpec, spaces: RawSpaces, policy: Predictor, statistics: Statistics, exploration_rate: float
    ) -> None:
        self.observation_space, self.action_space = spaces
        self._spec, self._algo = spec, find_algo(spec.algo)
        self._policy = self._predictor = policy
        self._act_greedily = greedy_function(policy)
        self._controller: Controller | None = None
        for feature in features_of(spec, AgentHooks):
            self._predictor = feature.wrap_policy(self._predictor)
            self._controller = feature.controller(spec, spaces.action) or self._controller
        self._statistics = statistics
        self._exploration_rate = exploration_rate
        self._preprocessor = Preprocessor(spec, spaces)
        restore_statistics(self._preprocessor.layers, statistics, frozen=True)
        self._latest_env: gym.Env[Any, Any] | None = None
        self._checkpoint: Checkpoint | None = None  # that it was loaded from
        self.reset()

    @property
    def active_skill(self) -> str | None:
        """The name of the skill behind the last action, or None for an agent that does not choose skills."""
        return self._controller.active_skill if self._controller else None

    def __copy__(self) -> "Agent":
        """Return an agent with the same weights and a state of its own, to play another env at the same time."""
        spaces = RawSpaces(self.observation_space, self.action_space)
        twin = Agent(self._spec, spaces, self._policy, self._statistics, self._exploration_rate)
        twin._checkpoint = self._checkpoint
        return twin

    def make_env(self, /, **env_kwargs: Any) -> gym.Env[Any, Any]:
        """Make the env that the agent was trained on, with the run's wrappers and encoder.

        :param env_kwargs: Arguments of the env, such as `render_mode`. They override the run's own.
        """
        env = make_env(self._spec, **env_kwargs)
        if misfit := space_mismatch(RawSpaces(self.observation_space, self.action_space), env):
            env.close()
            raise CanterError(f"the agent does not fit {self._spec.env_id} as it is now: {misfit}.")
        if self._latest_env is None:
            if loss := lost_statistics(self._spec, env):
                print(loss.warning, file=sys.stderr)
            if needs_probing(env):  # `lost_statistics` has then reset and stepped it
                env.close()
                env = make_env(self._spec, **env_kwargs)
        self._latest_env = env
        return env

    def reset(self) -> None:
        """Clear the frame stack and the recurrent state. Call this whenever the env is reset."""
        self._starts_episode = True
        self._state: Any = None
        if self._controller:
            self._controller.reset()

    def act(self, raw_observation: Any, deterministic: bool = True, action_masks: np.ndarray | None = None) -> Any:
        """Choose an action, and return it in the env's units and in the structure of its action space.

        :param raw_observation: One observation of `make_env()`'s env, neither batched, stacked nor normalised.
        :param deterministic: Whether to take the policy's best action, rather than sample one.
        :param action_masks: For MaskablePPO, which actions are valid. By default, it asks the env that it made last.
        """
        _check_shape(raw_observation, self.observation_space)
        if self._controller:
            decide = functools.partial(self._decide, raw_observation, deterministic, action_masks)
            return self._controller.act(raw_observation, decide)
        action = self._decide(raw_observation, deterministic, action_masks)
        return int(action) if isinstance(self.action_space, gym.spaces.Discrete) else action

    def _decide(self, raw_observation: Any, deterministic: bool, action_masks: np.ndarray | None) -> Any:
        masks = {"action_masks": self._masks(action_masks)} if self._algo.masked else {}
        batch = self._preprocessor.to_policy(raw_observation, self._starts_episode)
        # Epsilon is applied below, since a model's own would draw from the generator that training explores with.
        is_greedy = deterministic or self._algo.epsilon_greedy
        if is_greedy and self._act_greedily:
            actions = self._act_greedily(batch)
        else:
            actions, self._state = self._predictor.predict(
                batch, self._state, np.array([self._starts_episode]), is_greedy, **masks
            )
        if self._algo.epsilon_greedy and not deterministic and np.random.random() < self._exploration_rate:
            actions = np.random.randint(self._preprocessor.layers.action_space.n, size=1)  # type: ignore[attr-defined]
        self._starts_episode = False
        return self._preprocessor.to_env(actions)

    def _masks(self, masks: np.ndarray | None) -> np.ndarray:
        if masks is None:
            if self._latest_env is None:
                raise CanterError(
                    "this agent needs masks: pass act(..., action_masks=), or get the env from agent.make_env()."
                )
            masks = self._latest_env.get_wrapper_attr("action_masks")()
        assert isinstance(self._preprocessor.actions, ChoiceActions)
        return self._preprocessor.actions.masks_to_policy(masks)


def load(run_or_zip: str | os.PathLike[str], which: Which = "best", device: str = "cpu", trust: bool = False) -> Agent:
    """Load a trained agent, from Canter or from RL Zoo.

    :param run_or_zip: A `Run`, a run's folder, or a checkpoint zip.
    :param which: The run's checkpoint: "best", "final", "last" (the latest periodic one) or a step. A zip ignores it.
    :param device: The torch device for the policy.
    :param trust: Whether code that is stored in the run may be imported and unpickled.
    """
    add_cwd_to_path()
    return agent_from_checkpoint(open_checkpoint(expand_home(run_or_zip), which, trust=trust), device)


def spaces_of(checkpoint: Checkpoint) -> RawSpaces:
    """Return the spaces that the agent was trained on. For an RL Zoo zip, the env is made once to find them."""
    if checkpoint.spaces is None:
        with contextlib.closing(make_env(checkpoint.spec)) as env:
            checkpoint.spaces = RawSpaces.of(env)
    return checkpoint.spaces


def agent_from_checkpoint(checkpoint: Checkpoint, device: str = "cpu") -> Agent:
    policy = policy_of(checkpoint, device)
    with reading(checkpoint.path):
        agent = Agent(
            checkpoint.spec, spaces_of(checkpoint), policy, checkpoint.statistics, checkpoint.exploration_rate
        )
    agent._checkpoint = checkpoint
    return agent


def policy_of(checkpoint: Checkpoint, device: str = "cpu") -> BasePolicy:
    envs = Preprocessor(checkpoint.spec, spaces_of(checkpoint)).layers
    policy = build_policy(checkpoint.spec, envs, check_device(device), checkpoint.weights)
    load_weights(policy, checkpoint, checkpoint.spec)
    return policy


def load_weights(policy: BasePolicy, checkpoint: Checkpoint, spec: RunSpec) -> None:
    try:
        policy.load_state_dict(checkpoint.weights)
    except RuntimeError as error:
        reason = " ".join(str(error).splitlines()[1].split())[:300]
        raise CanterError(
            f"the weights in {checkpoint.path} do not fit {spec.algo}'s {spec.policy} on {spec.env_id}: {reason}"
        ) from None


def _check_shape(observation: Any, space: gym.Space[Any]) -> None:
    is_with_info = isinstance(observation, tuple) and len(observation) == 2 and isinstance(observation[1], dict)
    if is_with_info and not (isinstance(space, gym.spaces.Tuple) and isinstance(space[-1], gym.spaces.Dict)):
        raise CanterError("act() takes the observation alone: write `observation, info = env.reset()`.")
    if isinstance(space, gym.spaces.Dict):
        if not isinstance(observation, dict) or not observation.keys() >= space.keys():
            raise CanterError(f"act() takes a dict with the keys {list(space)}.")
        for key, part in space.items():
            _check_shape(observation[key], part)
    elif isinstance(space, gym.spaces.Tuple):
        if not isinstance(observation, tuple | list | np.ndarray) or len(observation) != len(space):
            raise CanterError(f"act() takes a tuple of {len(space)} parts.")
        for value, part in zip(observation, space, strict=True):
            _check_shape(value, part)
    elif np.shape(observation) != space.shape:
        raise CanterError(f"act() takes one raw observation of shape {space.shape}, not {np.shape(observation)}.")
    elif problem := observation_mismatch(observation, space):
        raise CanterError(f"the observation that act() was given {problem}.")
