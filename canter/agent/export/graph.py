"""Joins an agent and its wrappers into one torch module that ONNX can hold."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from canter.agent.agent import policy_of, spaces_of
from canter.agent.export.policy import PolicyGraph
from canter.agent.export.stages import KNOWN, run_stage
from canter.agent.export.stand_in import Wrapped
from canter.agent.export.step import MASKS, NOISE, Act, Layout, Step
from canter.agent.export.tensors import graph_dtype
from canter.agent.preprocessor import Preprocessor
from canter.algos.registry import find_algo
from canter.common.errors import CanterError
from canter.common.spaces import LEAF_SPACES, leaves_of, nest
from canter.runs.checkpoint import Checkpoint
from canter.vec_env.layers import vector_layers_of
from canter.vec_env.single import wrapper_chain
from canter.vec_env.statistics import restore_statistics


class AgentGraph(torch.nn.Module):
    """One step of the bare env.

    Inputs: each leaf of the observation, any masks and noise, then the state, which starts an episode as zeros.
    Outputs: each leaf of the action, then the next state.
    """

    def __init__(self, checkpoint: Checkpoint, wrapped: Wrapped) -> None:
        super().__init__()
        preprocessor = Preprocessor(checkpoint.spec, spaces_of(checkpoint))
        self.policy = PolicyGraph(policy_of(checkpoint), find_algo(checkpoint.spec.algo), preprocessor.actions)
        restore_statistics(preprocessor.layers, checkpoint.statistics, frozen=True)
        # The run's wrappers, the adapters of spaces, and the vector layers.
        self._stages: list[Any] = [
            *wrapper_chain(wrapped.env)[1:],
            preprocessor,
            *vector_layers_of(preprocessor.layers),
        ]
        self.wrapper_modules = torch.nn.ModuleDict()  # for features' wrappers, by their index in the stages
        for index, stage in enumerate(self._stages):
            if module_of := wrapped.plan.modules.get(type(stage)):
                self.wrapper_modules[str(index)] = module_of(stage)
            elif type(stage) not in KNOWN:
                raise CanterError(f"{type(stage).__name__} cannot be put into an ONNX graph.")

        self._space, actions = wrapped.stand_in.spaces
        self.actions = {f"action/{leaf.name}" if leaf.path else "action": leaf for leaf in leaves_of(actions)}
        taken = {*self.actions, MASKS, NOISE}
        self.observations = {
            f"observation/{leaf.name}" if leaf.name in taken else leaf.name or "observation": leaf
            for leaf in leaves_of(self._space)
            if isinstance(leaf.space, LEAF_SPACES)  # a wrapper drops any other
        }
        self.layout = Layout([*taken, *self.observations])
        with torch.no_grad():
            self.eval()(*map(torch.tensor, self.inputs.values()))  # this fills the layout

    @property
    def inputs(self) -> dict[str, np.ndarray]:
        """An example of each input, with a batch of one."""
        observations = {
            name: np.zeros(leaf.space.shape).clip(*leaf.bounds)[None].astype(graph_dtype(leaf.space.dtype))
            for name, leaf in self.observations.items()
        }
        return observations | self.layout.given | self.layout.state

    @property
    def output_names(self) -> list[str]:
        return [*self.actions, *(f"next_{name}" for name in self.layout.state)]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        names = [*self.observations, *self.layout.given, *self.layout.state]
        step = Step(self.layout, dict(zip(names, inputs, strict=True)))
        seen = {leaf.path: step.values[name] for name, leaf in self.observations.items()}
        act: Act = functools.partial(self.policy, step)
        for index, stage in reversed(list(enumerate(self._stages))):
            if str(index) in self.wrapper_modules:
                act = functools.partial(_through_module, self.wrapper_modules[str(index)], act)
            else:
                act = functools.partial(run_stage, stage, step, act)
        action = act(nest(self._space, (seen.get(leaf.path) for leaf in leaves_of(self._space))))
        actions = (
            leaf.of(action).to(torch.int64 if leaf.is_integer_valued else torch.float32)
            for leaf in self.actions.values()
        )
        return *actions, *(step.values[name] for name in self.layout.state)


def _through_module(module: torch.nn.Module, act: Act, observation: Any) -> Any:
    return act(module(observation))
