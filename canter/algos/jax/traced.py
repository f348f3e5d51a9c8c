"""The checks of a model whose networks have traced modules, before it starts to learn on the engine."""

import dis
from types import CodeType, FunctionType, ModuleType
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from canter.algos.alterations import LIBRARIES, is_foreign
from canter.algos.translate.errors import NotCoveredError
from canter.algos.translate.tracing.traces import Traces

SCHEDULES = "lr_schedule", "clip_range", "clip_range_vf", "exploration_schedule"
STORES = "STORE_GLOBAL", "STORE_ATTR", "STORE_SUBSCR", "STORE_DEREF"


def check_traces(model: BaseAlgorithm, traces: Traces) -> None:
    """Raise `NotCoveredError` unless the traces are right in JAX, and stay right from the start of an update on."""
    if not traces:
        return
    from canter.algos.jax.gradient_check import check_gradients  # which a plain run has no need of

    for name in SCHEDULES:
        # An update calls its schedules after the engine has last looked for changes.
        if not _only_computes(getattr(model, name, None)):
            raise NotCoveredError(f"a {name} that may change what {type(next(iter(traces)).module).__name__} reads")
    check_gradients(traces)


def _only_computes(value: Any, seen: tuple[Any, ...] = ()) -> bool:
    """Tell whether calling or using this is sure to change nothing."""
    if hasattr(value, "value_schedule"):  # SB3's FloatSchedule
        return _only_computes(value.value_schedule, seen)
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] in LIBRARIES
    if not is_foreign(value):
        return value is None or isinstance(value, int | float | str | tuple) or callable(value)
    if not isinstance(value, FunctionType):
        return False
    if value in seen:
        return True
    code = value.__code__
    if "setattr" in code.co_names or any(isinstance(each, CodeType) for each in code.co_consts):
        return False
    used = [value.__globals__.get(name) for name in code.co_names] + list(value.__defaults__ or ())
    used += [cell.cell_contents for cell in value.__closure__ or ()]
    stores = any(each.opname in STORES for each in dis.get_instructions(code))
    return not stores and all(_only_computes(each, (*seen, value)) for each in used)
