"""Loads a trained agent, which turns an env's raw observations into the env's actions."""

import contextlib
import copy
import functools
import itertools
import sys
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from canter.agent.batches import check_observation, join_actions, split_batch, stack_inputs
from canter.agent.hooks import AgentHooks, Controller, Predictor
from canter.agent.own_model import acts_by_itself, load_own_state
from canter.agent.preprocessor import Preprocessor
from canter.agent.wrapper_statistics import lost_statistics, needs_probing
from canter.algos.alterations import is_foreign
from canter.algos.auto.choice import check_device
from canter.algos.build.model import build_model_to_act
from canter.algos.numpy_policy import greedy_function
from canter.algos.numpy_recurrent import greedy_step_function
from canter.algos.registry import find_algo
from canter.algos.spaces.actions import ChoiceActions
from canter.common.errors import CanterError
from canter.common.random_state import keeping_random_state
from canter.common.reading import reading
from canter.common.spaces import RawSpaces, space_mismatch
from canter.config.env_overrides import on_env
from canter.config.features import features_of
from canter.config.objects import is_local
from canter.config.own_algos import is_own_algo
from canter.config.spec import RunSpec
from canter.runs.checkpoint import Checkpoint, load_weights
from canter.runs.trust import suggesting_trust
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
        self._step_greedily = greedy_step_function(self._predictor)
        self._statistics = statistics
        self._exploration_rate = exploration_rate
        self._preprocessor = Preprocessor(spec, spaces)
        restore_statistics(self._preprocessor.layers, statistics, frozen=True)
        self._latest_env: gym.Env[Any, Any] | None = None
        self._checkpoint: Checkpoint | None = None  # that it was loaded from
        self.reset()

    @property
    def policy(self) -> BasePolicy:
        """The SB3 policy. It takes observations that are already stacked and normalised, unlike `act` and `predict`."""
        self._predictor = self._policy  # the caller may change it in any way
        self._act_greedily = self._step_greedily = None
        policy: BasePolicy = self._policy.policy if isinstance(self._policy, BaseAlgorithm) else self._policy  # type: ignore[assignment]
        return policy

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

        :param env_kwargs: Arguments of the env, such as `render_mode`. They override the run's own. If the run
            could not store its env, `env` gives it again, in any form.
        """
        spec = on_env(self._spec, env_kwargs.pop("env", None)) if is_local(self._spec.env) else self._spec
        env = make_env(spec, **env_kwargs)
        if misfit := space_mismatch(RawSpaces(self.observation_space, self.action_space), env):
            env.close()
            raise CanterError(f"the agent does not fit {spec.env_id} as it is now: {misfit}.")
        if self._latest_env is None:
            if loss := lost_statistics(spec, env):
                print(loss.warning, file=sys.stderr)
            if needs_probing(env):  # `lost_statistics` has then reset and stepped it
                env.close()
                env = make_env(spec, **env_kwargs)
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
        :param action_masks: For a masked agent, which actions are valid. By default, it asks the env it made last.
        """
        check_observation(raw_observation, self.observation_space)
        if self._controller:
            decide = functools.partial(self._decide, raw_observation, deterministic, action_masks)
            return self._controller.act(raw_observation, decide)
        action = self._decide(raw_observation, deterministic, action_masks)
        return int(action) if isinstance(self.action_space, gym.spaces.Discrete) else action

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | None = None,
    ) -> tuple[Any, Any]:
        """Choose actions as SB3's `predict` does, for one env or for a batch. Returns them, and the next state.

        :param observation: A raw observation of `make_env()`'s env, or a batch with one for each env.
        :param state: What the last call returned, or None at the first. It holds each env's frame stack and memory.
        :param episode_start: Whether each env has just been reset. Only an agent that has a state needs it.
        :param deterministic: Whether to take the policy's best actions, rather than sample them.
        :param action_masks: For a masked agent, which actions are valid in each env.
        """
        batch = split_batch(observation, self.observation_space)
        rows = [observation] if batch is None else batch
        for row in rows:
            check_observation(row, self.observation_space, "predict")
        if action_masks is None and self._algo.masked and len(rows) > 1:
            raise CanterError("this agent needs masks: pass action_masks=, as sb3_contrib's evaluate_policy does.")
        masks: Any = [action_masks] * len(rows) if batch is None or action_masks is None else action_masks
        if self._has_state():
            state = self._agents_for(state, episode_start, len(rows))
            actions = [agent.act(row, deterministic, mask) for agent, row, mask in zip(state, rows, masks, strict=True)]
        else:
            inputs = stack_inputs([self._preprocessor.to_policy(row, starts_episode=True) for row in rows])
            chosen, state = self._choose(inputs, state, episode_start, deterministic, masks)
            actions = [self._preprocessor.to_env(chosen[row : row + 1]) for row in range(len(rows))]
        joined = join_actions(actions, self.action_space)
        return joined[0] if batch is None else joined, state

    def _has_state(self) -> bool:
        """Whether an action depends on earlier steps. A `vec_env_wrapper` may make it so."""
        spec = self._spec
        return bool(self._algo.recurrent or self._controller or (spec.frame_stack or 1) > 1 or spec.vec_env_wrapper)

    def _agents_for(self, state: Any, episode_start: np.ndarray | None, count: int) -> "tuple[Agent, ...]":
        """`predict`'s state is an agent for each env."""
        starts = None if episode_start is None else np.ravel(episode_start)
        if starts is None or len(starts) != count or (not starts.all() if state is None else len(state) != count):
            raise CanterError(
                "this agent remembers earlier steps, so predict() needs an episode_start for each env, and the state "
                "that its last call returned. For one env, act() and reset() do that for you."
            )
        agents = state or tuple(copy.copy(self) for _ in range(count))
        for agent in itertools.compress(agents, starts):
            agent.reset()
        agents[0]._latest_env = self._latest_env  # for the masks of a single env
        return tuple(agents)

    def _decide(self, raw_observation: Any, deterministic: bool, action_masks: np.ndarray | None) -> Any:
        batch = self._preprocessor.to_policy(raw_observation, self._starts_episode)
        starts = np.array([self._starts_episode])
        actions, self._state = self._choose(batch, self._state, starts, deterministic, [action_masks])
        self._starts_episode = False
        return self._preprocessor.to_env(actions)

    def _choose(
        self, batch: Any, state: Any, starts: np.ndarray | None, deterministic: bool, masks: Sequence[Any]
    ) -> tuple[np.ndarray, Any]:
        """Return the policy's own actions for a batch of its inputs, and its next state. `masks` has one for each."""
        allowed: Any = {"action_masks": np.stack(list(map(self._masks, masks)))} if self._algo.masked else {}
        # Epsilon is applied below, since a model's own would draw from the generator that training explores with.
        adds_epsilon = self._algo.epsilon_greedy and not isinstance(self._policy, BaseAlgorithm)
        is_greedy = deterministic or adds_epsilon
        if is_greedy and self._act_greedily:
            actions = self._act_greedily(batch, **allowed)
        elif is_greedy and self._step_greedily:
            actions, state = self._step_greedily(batch, state, starts, **allowed)
        elif isinstance(self._predictor, BaseAlgorithm):  # SB3 passes these to a model by name
            named = {"state": state, "episode_start": starts, "deterministic": is_greedy}
            actions, state = self._predictor.predict(batch, **named, **allowed)
        else:
            actions, state = self._predictor.predict(batch, state, starts, is_greedy, **allowed)
        for row in range(len(actions)) if adds_epsilon and not deterministic else ():
            if np.random.random() < self._exploration_rate:
                actions[row] = np.random.randint(self._preprocessor.layers.action_space.n)  # type: ignore[attr-defined]
        return actions, state

    def _masks(self, masks: np.ndarray | None) -> np.ndarray:
        if masks is None:
            if self._latest_env is None:
                raise CanterError(
                    "this agent needs masks: pass act(..., action_masks=), or get the env from agent.make_env()."
                )
            masks = self._latest_env.get_wrapper_attr("action_masks")()
        assert isinstance(self._preprocessor.actions, ChoiceActions)
        return self._preprocessor.actions.masks_to_policy(masks)


def spaces_of(checkpoint: Checkpoint) -> RawSpaces:
    """Return the spaces that the agent was trained on. For an RL Zoo zip, the env is made once to find them."""
    if checkpoint.spaces is None:
        with contextlib.closing(make_env(checkpoint.spec)) as env:
            checkpoint.spaces = RawSpaces.of(env)
    return checkpoint.spaces


def agent_from_checkpoint(checkpoint: Checkpoint, device: str = "cpu") -> Agent:
    predictor, spaces = predictor_of(checkpoint, device), spaces_of(checkpoint)
    with reading(checkpoint.path):
        agent = Agent(checkpoint.spec, spaces, predictor, checkpoint.statistics, checkpoint.exploration_rate)
    agent._checkpoint = checkpoint
    return agent


def predictor_of(checkpoint: Checkpoint, device: str = "cpu") -> BasePolicy | BaseAlgorithm:
    """Return the checkpoint's policy, or its whole model if the user's own class has a part in acting."""
    spec = checkpoint.spec
    envs = Preprocessor(spec, spaces_of(checkpoint)).layers
    with suggesting_trust(spec):
        model = build_model_to_act(spec, envs, check_device(device), checkpoint.weights)
    if not (is_own_algo(spec.algo) and acts_by_itself(model)):
        load_weights(model.policy, checkpoint, spec)
        return model.policy
    if not checkpoint.members:  # as in a skill set
        raise CanterError(f"only the weights of this {spec.algo_name} are here, and it needs its whole model to act.")
    with keeping_random_state():  # which SB3's `load` would seed
        load_own_state(model, checkpoint)
    return model


def policy_of(checkpoint: Checkpoint, device: str = "cpu") -> BasePolicy:
    """Return the policy that acts as the agent does, or refuse if there is none."""
    found = predictor_of(checkpoint, device)
    if isinstance(found, BasePolicy):
        return found
    predict = type(found).predict
    if is_foreign(predict) and not predict.__module__.startswith("sbx."):  # whose DQN only adds epsilon there
        name = checkpoint.spec.algo_name
        raise CanterError(f"{name} acts through its own predict(), and this needs a policy that acts by itself.")
    return found.policy
