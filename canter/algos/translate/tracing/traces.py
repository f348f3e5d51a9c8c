"""The traces of one policy: which parameters they leave without a gradient, and whether they still hold."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor, nn

from canter.algos.translate.tracing.samples import Inputs

if TYPE_CHECKING:
    from canter.algos.translate.tracing.trace import Trace


class Half(NamedTuple):
    """The actor's or the critic's half of an `mlp_extractor` of the user's."""

    module: nn.Module
    method: str
    place: int  # in what `forward` returns


class Traces:
    """It traces each module once, however many networks have it."""

    def __init__(self) -> None:
        self._traces: dict[tuple[object, ...], Trace] = {}
        self.learners: set[Tensor] = set()  # the parameters that get a gradient, in a trace or in any other layer

    def __iter__(self) -> Iterator["Trace"]:
        return iter(self._traces.values())

    def __len__(self) -> int:
        return len(self._traces)

    def of(self, part: nn.Module | Half, inputs: Inputs) -> "Trace":
        from canter.algos.translate.tracing.trace import trace, trace_half  # which a plain run has no need of

        key = part, inputs.space.shape, inputs.may_be_written
        if key not in self._traces:
            self._traces[key] = trace_half(*part, inputs) if isinstance(part, Half) else trace(part, part, inputs)
        self.learners |= self._traces[key].learners
        return self._traces[key]

    @property
    def without_gradient(self) -> set[Tensor]:
        """The parameters that are unused or detached. torch's optimisers skip them."""
        return set[Tensor]().union(*(each.module.parameters() for each in self)) - self.learners

    @property
    def are_reachable(self) -> bool:
        """Whether they read numbers that code without the policy could change, as an env could a global."""
        return any(each.state.is_reachable for each in self)

    def change(self) -> str | None:
        """Name something that a graph takes as fixed, if it has changed since."""
        for each in self._traces.values():
            if path := each.state.snapshot.change():
                return f"a changed {path}"
        return None
