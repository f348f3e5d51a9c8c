"""Agents that act as a model does now, and leave its training alone."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from torch import Tensor, nn

from canter.agent.agent import Agent, agent_from_checkpoint
from canter.agent.evaluation import isolated_seed
from canter.agent.hooks import Predictor
from canter.agent.own_model import acts_by_itself
from canter.agent.preprocessor import Preprocessor
from canter.algos.alterations import FORWARD_HOOKS, patched_methods
from canter.algos.build.model import build_policy
from canter.algos.saving import plain_weights
from canter.algos.weights import borrowing_torch, check_weights
from canter.common.spaces import RawSpaces
from canter.config.own_algos import is_own_algo
from canter.config.spec import RunSpec
from canter.runs.checkpoint import Checkpoint, load_weights
from canter.vec_env.statistics import copy_statistics


class Snapshots:
    """Makes agents from a model. They share one policy on the CPU, so taking one updates the earlier ones too.

    If a callback has changed more than the weights, the agents use the model's own policy, since no copy acts alike.
    So they do with the user's own algorithm class, which may change anything.
    """

    def __init__(self, model: BaseAlgorithm, spec: RunSpec, spaces: RawSpaces) -> None:
        self._model, self._spec, self._spaces = model, spec, spaces
        self._is_own = is_own_algo(spec.algo)
        if not self._is_own:
            self._policy = build_policy(spec, Preprocessor(spec, spaces).layers, "cpu")
            with borrowing_torch(model):
                self._as_built = _structure(model.policy)

    def take(self) -> Agent:
        make_agent = self.agent_factory()
        with isolated_seed(0):
            return make_agent()

    def agent_factory(self) -> Callable[[], Agent]:
        """A function that makes the agent. It can be pickled, and sent to another process."""
        model = self._model
        assert model.env is not None
        check_weights(model)
        policy = self._predictor()
        exploration_rate = getattr(model, "exploration_rate", 0.0)
        return functools.partial(Agent, self._spec, self._spaces, policy, copy_statistics(model.env), exploration_rate)

    def _predictor(self) -> Predictor:
        model = self._model
        if self._is_own:
            return model if acts_by_itself(model) else model.policy
        with borrowing_torch(model):
            if _structure(model.policy) != self._as_built:
                return model.policy
        self._policy.load_state_dict(plain_weights(model))
        return self._policy

    @contextlib.contextmanager
    def of(self, checkpoint: Checkpoint) -> Iterator[Agent]:
        """An agent with the weights of an earlier checkpoint of the same run."""
        if self._is_own and acts_by_itself(self._model):
            # This process wrote it, or else the resume has checked that it may be read.
            yield agent_from_checkpoint(dataclasses.replace(checkpoint, spec=self._spec, is_trusted=True))
            return
        fits = not self._is_own and _shapes(checkpoint.weights) == _shapes(self._policy.state_dict())
        policy = self._policy if fits else self._model.policy
        latest = copy.deepcopy(policy.state_dict())
        try:
            load_weights(policy, checkpoint, self._spec)
            yield Agent(self._spec, self._spaces, policy, checkpoint.statistics, checkpoint.exploration_rate)
        finally:
            policy.load_state_dict(latest)


def _shapes(weights: Mapping[str, Tensor]) -> dict[str, Any]:
    return {name: getattr(each, "shape", None) for name, each in weights.items()}


def _structure(policy: nn.Module) -> list[Any]:
    """All that decides a policy's actions, except the values of its weights."""
    structure: list[Any] = [_shapes(policy.state_dict())]
    for name, module in policy.named_modules():
        hooks = [list(vars(module)[kind]) for kind in FORWARD_HOOKS]
        distribution = getattr(module, "action_dist", module)
        structure += name, type(module), module.extra_repr(), hooks, patched_methods(module)
        structure += type(distribution), patched_methods(distribution)
    return structure
