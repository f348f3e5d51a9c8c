"""The hooks by which a feature changes how an agent acts or is exported. See `canter.config.features`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from gymnasium import Space
from torch import nn

from canter.config.settings import ClassCall
from canter.config.spec import RunSpec


class Predictor(Protocol):
    """An SB3 policy, or anything else with its `predict`."""

    def predict(self, *args: Any, **kwargs: Any) -> tuple[np.ndarray, Any]: ...


class Controller(Protocol):
    """Turns the policy's decisions into the env's actions, where one decision may last for many steps."""

    @property
    def active_skill(self) -> str | None: ...

    def reset(self) -> None: ...

    def act(self, observation: Any, decide: Callable[[], Any]) -> Any:
        """The env's action. It calls `decide` whenever it needs a new decision from the policy."""


@dataclass
class ExportPlan:
    """What goes into an ONNX graph besides the policy."""

    optional_wrappers: list[ClassCall]  # `--policy-only` leaves these out
    required_wrappers: list[ClassCall] = field(default_factory=list)  # these follow them, and are always in the graph
    input_space: Space[Any] | None = None  # between the two, if that is not the checkpoint's observation space
    # For a feature's own wrappers, by exact type: the module that changes observations as the wrapper does.
    modules: dict[type, Callable[[Any], nn.Module]] = field(default_factory=dict)
    tolerance: float = 1e-5  # of the check that the file acts as the agent does


class AgentHooks:
    def policy_actions(self, spec: RunSpec, actions: Space[Any]) -> Space[Any]:
        """The space that the policy chooses from, given the env's."""
        return actions

    def controller(self, spec: RunSpec, actions: Space[Any]) -> Controller | None:
        """A new controller for one agent, given the env's action space."""
        return None

    def wrap_policy(self, policy: Predictor) -> Predictor:
        """Something that predicts what the policy does, such as a faster version of it."""
        return policy

    def plan_export(self, spec: RunSpec, plan: ExportPlan) -> None:
        """Add the feature's part to the plan, or refuse the export."""

    def export_metadata(self, spec: RunSpec) -> dict[str, Any]:
        """Further entries for the JSON in an ONNX file's metadata."""
        return {}
