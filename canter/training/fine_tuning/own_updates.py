"""Keeps weights frozen in algorithms that change them without an optimiser."""

from collections.abc import Iterator
from typing import Any

import torch
from sb3_contrib import ARS, TRPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from torch import Tensor, nn

from canter.common.errors import RunError
from canter.training.fine_tuning.layers import freeze_tensors, tensors_of

STEPS_BETWEEN_CHECKS = 100


def adapt_updates(model: BaseAlgorithm) -> None:
    """Make an ARS or a TRPO follow `requires_grad`. A zip does not name its model's class, so it stays stock."""
    for stock, variant in ((ARS, _ARSWithFrozen), (TRPO, _TRPOWithFrozen)):
        if isinstance(model, stock):
            model.__class__ = type(type(model).__name__, (variant, type(model)), {})


class _ARSWithFrozen(ARS):
    """It searches among the trainable weights alone: every candidate has the frozen ones as they are."""

    weights: Any  # SB3 declares it as None

    def evaluate_candidates(self, candidate_weights: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        candidates = torch.where(self._is_trainable(), candidate_weights, self.weights)
        return super().evaluate_candidates(candidates, *args, **kwargs)

    def _do_one_update(self, *args: Any, **kwargs: Any) -> None:
        before = self.weights
        try:
            super()._do_one_update(*args, **kwargs)
        finally:  # a signal may end the run here
            self.weights = torch.where(self._is_trainable(), self.weights, before)
            self.policy.load_from_vector(self.weights.cpu())

    def _is_trainable(self) -> Tensor:
        flags = (torch.full_like(each, each.requires_grad, dtype=torch.bool) for each in self.policy.parameters())
        return nn.utils.parameters_to_vector(flags)


class _TRPOWithFrozen(TRPO):
    """Its natural gradient and its line search cover the trainable weights alone."""

    def _compute_actor_grad(self, *args: Any, **kwargs: Any) -> Any:
        named_parameters = self.policy.named_parameters

        def trainable(*args: Any, **kwargs: Any) -> Iterator[tuple[str, Tensor]]:
            return ((name, each) for name, each in named_parameters(*args, **kwargs) if each.requires_grad)

        vars(self.policy)["named_parameters"] = trainable  # SB3 asks for the gradient of each one that this yields
        try:
            return super()._compute_actor_grad(*args, **kwargs)
        finally:
            del vars(self.policy)["named_parameters"]


class FrozenWeightCheck(BaseCallback):
    """Stops a run whose algorithm is the user's own, if that changes a frozen weight all the same.

    :param algo: The algorithm's name, for the message.
    :param policy: The one that was frozen.
    :param names: The frozen tensors.
    :param may_thaw: Whether the run has callbacks, which are free to unfreeze a weight.
    """

    def __init__(self, algo: str, policy: nn.Module, names: list[str], may_thaw: bool) -> None:
        super().__init__()
        self._algo, self._policy, self._names, self._may_thaw = algo, policy, names, may_thaw

    def _on_training_start(self) -> None:
        if self.model.policy is not self._policy:  # the class's own `load` has built another
            freeze_tensors(self.model.policy, self._names)
        tensors = tensors_of(self.model.policy)
        self._values = {name: tensors[name].detach().clone() for name in self._names}

    def _on_step(self) -> bool:
        if self.n_calls % STEPS_BETWEEN_CHECKS == 0:
            self._check()
        return True

    def _on_training_end(self) -> None:
        self._check()

    def _check(self) -> None:
        for name, tensor in tensors_of(self.model.policy).items():
            if tensor.requires_grad and self._may_thaw:
                self._values.pop(name, None)
            if name in self._values and not torch.equal(tensor, self._values[name]):
                self._values.clear()  # so that the run can still end and be saved
                raise RunError(
                    f"by step {self.model.num_timesteps:,}, {self._algo} had changed {name}, which is frozen. "
                    "With freeze, an algorithm must leave alone the weights whose requires_grad is False."
                )
