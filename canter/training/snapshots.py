"""Agents that act as a model does now, and leave its training alone."""

import functools
from collections.abc import Callable

from stable_baselines3.common.base_class import BaseAlgorithm

from canter.agent.agent import Agent
from canter.agent.evaluation import own_random_streams
from canter.algos.model import build_policy
from canter.algos.weights import borrowing_torch, check_weights
from canter.config.spec import RunSpec
from canter.pipeline.preprocessor import Preprocessor
from canter.pipeline.statistics import copy_statistics
from canter.pipeline.vector import RawSpaces


class Snapshots:
    """They share one policy on the CPU, so each brings the earlier ones' weights up to date."""

    def __init__(self, model: BaseAlgorithm, spec: RunSpec, spaces: RawSpaces) -> None:
        self._model, self._spec, self._spaces = model, spec, spaces
        with own_random_streams(0):
            self._policy = build_policy(spec, Preprocessor(spec, spaces).layers, "cpu")

    def take(self) -> Agent:
        make_agent = self.recipe()
        with own_random_streams(0):
            return make_agent()

    def recipe(self) -> Callable[[], Agent]:
        """It can be pickled."""
        model = self._model
        assert model.env is not None
        check_weights(model)
        with borrowing_torch(model):
            self._policy.load_state_dict(model.policy.state_dict())
        exploration_rate = getattr(model, "exploration_rate", 0.0)
        return functools.partial(
            Agent, self._spec, self._spaces, self._policy, copy_statistics(model.env), exploration_rate
        )
