"""What the workers have in common: the weights, Adam's state and the count of steps. Nothing here is locked."""

import itertools
import math
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

MOMENTS = ("exp_avg", "exp_avg_sq")
# What a callback may change while the workers run.
ADJUSTABLE = ("learning_rate", "n_steps", "gamma", "gae_lambda", "ent_coef", "vf_coef", "max_grad_norm")


def parameters_of(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [parameter for parameter in optimizer.param_groups[0]["params"] if parameter.is_floating_point()]


class FlatAdam(NamedTuple):
    """torch's Adam, for all parameters as one vector."""

    mean: Tensor
    square: Tensor
    updates: Tensor  # of each parameter
    sizes: list[int]
    betas: tuple[float, float]
    eps: float

    @classmethod
    def of(cls, optimizer: torch.optim.Optimizer) -> Self:
        """Copy the state of torch's Adam."""
        parameters = parameters_of(optimizer)
        states = [optimizer.state.get(each) or dict.fromkeys(MOMENTS, torch.zeros_like(each)) for each in parameters]
        mean, square = (parameters_to_vector(state[name] for state in states) for name in MOMENTS)
        updates, group = torch.tensor([int(state.get("step", 0)) for state in states]), optimizer.param_groups[0]
        return cls(mean, square, updates, [each.numel() for each in parameters], group["betas"], group["eps"])

    def step(self, weights: Tensor, gradient: Tensor, learning_rate: float, trainable: Tensor) -> None:
        (beta1, beta2), end = self.betas, 0
        counts = (self.updates.add_(trainable) * trainable).tolist()
        # Neighbours with equal counts are stepped together, which as a rule means the whole vector.
        for updates, pairs in itertools.groupby(zip(counts, self.sizes, strict=True), lambda pair: pair[0]):
            span = slice(end, end := end + sum(size for _, size in pairs))
            if updates:
                mean = self.mean[span].lerp_(gradient[span], 1 - beta1)
                square = self.square[span].mul_(beta2).addcmul_(gradient[span], gradient[span], value=1 - beta2)
                correction = math.sqrt(1 - beta2**updates)
                scale = square.sqrt().add_(self.eps * correction)
                weights[span].addcdiv_(mean, scale, value=-learning_rate * correction / (1 - beta1**updates))


class Shared(NamedTuple):
    weights: Tensor
    adam: FlatAdam
    # Each worker writes only its own entry, so no step is lost.
    steps: Tensor
    budget: Tensor  # for their sum
    trainable: Tensor  # of each parameter
    gradient: Tensor  # of the latest update
    adjusted: Tensor  # the values of ADJUSTABLE, or NaN for those that are as the workers' orders say

    @classmethod
    def of(cls, optimizer: torch.optim.Optimizer, workers: int) -> Self:
        parameters, adam = parameters_of(optimizer), FlatAdam.of(optimizer)
        weights, trainable = parameters_to_vector(parameters).detach(), _trainable(parameters)
        steps, budget = torch.zeros(workers, dtype=torch.int64), torch.tensor(0)
        adjusted = torch.full((len(ADJUSTABLE),), math.nan, dtype=torch.float64)
        rest = steps, budget, trainable, torch.zeros_like(weights), adjusted
        for tensor in (weights, adam.mean, adam.square, adam.updates, *rest):
            tensor.share_memory_()
        return cls(weights, adam, *rest)


class WeightSync:
    """Copies the workers' weights to a torch optimiser's parameters, and whatever a callback wrote there back."""

    def __init__(self, optimizer: torch.optim.Optimizer, shared: Shared) -> None:
        self._optimizer, self._shared, self._parameters = optimizer, shared, parameters_of(optimizer)
        self._vectors = shared.weights, *shared.adam[:3]
        self._last_synced = self._read()

    def push(self) -> None:
        """Send what has changed. A frozen parameter is sent whole, since a worker may have moved it meanwhile."""
        is_frozen = ~self._shared.trainable.copy_(_trainable(self._parameters))
        each_frozen = is_frozen.repeat_interleave(torch.tensor(self._shared.adam.sizes)) if is_frozen.any() else False
        before, self._last_synced = self._last_synced, self._read()
        masks = each_frozen, each_frozen, each_frozen, is_frozen
        for vector, old, new, frozen in zip(self._vectors, before, self._last_synced, masks, strict=True):
            if is_frozen.any() or not torch.equal(old, new):
                is_ours = (old != new) | frozen
                vector[is_ours] = new[is_ours]

    def pull(self) -> None:
        shared, sizes = self._shared, self._shared.adam.sizes
        pieces = (vector.clone().split(sizes) for vector in (*self._vectors[:3], shared.gradient))
        counts, has_gradient = shared.adam.updates.tolist(), bool(shared.steps.any())
        for parameter, updates, weights, *moments, gradient in zip(self._parameters, counts, *pieces, strict=True):
            parameter.grad = gradient.view_as(parameter) if parameter.requires_grad and has_gradient else None
            if parameter.requires_grad:
                parameter.data.copy_(weights.view_as(parameter))
                state = {name: moment.view_as(parameter).clone() for name, moment in zip(MOMENTS, moments, strict=True)}
                self._optimizer.state[parameter] = {"step": torch.tensor(float(updates)), **state}
        self._last_synced = self._read()

    def _read(self) -> tuple[Tensor, ...]:
        return parameters_to_vector(self._parameters).detach(), *FlatAdam.of(self._optimizer)[:3]


def _trainable(parameters: list[Tensor]) -> Tensor:
    return torch.tensor([parameter.requires_grad for parameter in parameters])
