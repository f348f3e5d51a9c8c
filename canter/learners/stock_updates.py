"""Makes stock SB3's `train` learn from all learners' batches. The engine's algorithms do that themselves."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from canter.algos.weights import optimizers_of
from canter.common.patching import replaced
from canter.learners.group import Group


@contextlib.contextmanager
def averaging(model: BaseAlgorithm, group: Group) -> Iterator[None]:
    """Enclose one call of `train`."""
    with contextlib.ExitStack() as cleanup:
        max_norm = None
        if isinstance(model, OnPolicyAlgorithm):
            max_norm = model.max_grad_norm
            for name, value in _on_policy_changes(model, group).items():
                cleanup.enter_context(replaced(model, name, value))
        for optimizer in optimizers_of(model).values():
            hook = functools.partial(_average_gradients, group, max_norm)
            cleanup.enter_context(optimizer.register_step_pre_hook(hook))
        yield
    if running := [each.numpy() for name, each in model.policy.named_buffers() if ".running_" in name]:
        group.average(running)  # batch norm's, which SB3 also knows by that name


def _on_policy_changes(model: Any, group: Group) -> dict[str, Any]:
    """Take from SB3 what must see all the batches: clipping the gradient, normalising advantages and stopping early."""
    changes: dict[str, Any] = {"max_grad_norm": math.inf}
    if model.normalize_advantage:
        changes |= {"normalize_advantage": False, "rollout_buffer": _Standardizing(model.rollout_buffer, group)}
    if getattr(model, "target_kl", None) is not None:
        changes["target_kl"] = _LimitOfTheMean(model.target_kl, group)
    return changes


def _average_gradients(group: Group, max_norm: float | None, optimizer: torch.optim.Optimizer, *_: Any) -> None:
    params = [each for part in optimizer.param_groups for each in part["params"]]
    # One learner's batch may reach a layer that another's does not.
    has_gradient = np.array([each.grad is not None for each in params], np.float32)
    gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in params]
    group.average([has_gradient, *(each.numpy() for each in gradients)])
    group.check()
    for parameter, gradient, has_one in zip(params, gradients, has_gradient, strict=True):
        parameter.grad = gradient if has_one else None
    if max_norm is not None:
        torch.nn.utils.clip_grad_norm_(params, max_norm)


class _Standardizing:
    """Stands in for the rollout buffer, and normalises each batch's advantages."""

    def __init__(self, buffer: Any, group: Group) -> None:
        self._buffer, self._group = buffer, group

    def __getattr__(self, name: str) -> Any:
        return getattr(self._buffer, name)

    def get(self, batch_size: int | None = None) -> Iterator[Any]:
        for batch in self._buffer.get(batch_size):
            self._group.standardize((advantages := batch.advantages.clone()).numpy())
            yield batch._replace(advantages=advantages)


class _LimitOfTheMean:
    """Stands in for `target_kl`, so that PPO's `approx_kl > 1.5 * target_kl` has one answer for all learners."""

    __array_ufunc__ = None  # so that NumPy leaves the comparison to this class

    def __init__(self, limit: float, group: Group) -> None:
        self._limit, self._group = limit, group

    def __rmul__(self, factor: float) -> "_LimitOfTheMean":
        return _LimitOfTheMean(factor * self._limit, self._group)

    def __lt__(self, value: Any) -> bool:
        self._group.average([mean := np.array([value], float)])
        return bool(self._limit < mean[0])
