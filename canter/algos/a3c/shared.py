"""What the workers have in common: the weights, Adam's state and the count of steps. Nothing here is locked."""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

MOMENTS = ("exp_avg", "exp_avg_sq")


def parameters_of(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [parameter for parameter in optimizer.param_groups[0]["params"] if parameter.requires_grad]


class FlatAdam(NamedTuple):
    """torch's Adam, for all parameters as one vector."""

    mean: Tensor
    square: Tensor
    updates: Tensor
    betas: tuple[float, float]
    eps: float

    @classmethod
    def of(cls, optimizer: torch.optim.Optimizer) -> Self:
        """A copy of its state."""
        parameters, state = parameters_of(optimizer), optimizer.state
        mean, square = (
            parameters_to_vector(state[each][name] if each in state else torch.zeros_like(each) for each in parameters)
            for name in MOMENTS
        )
        updates = torch.tensor(int(state.get(parameters[0], {}).get("step", 0)))
        return cls(mean, square, updates, optimizer.defaults["betas"], optimizer.defaults["eps"])

    def step(self, weights: Tensor, gradient: Tensor, rate: float) -> None:
        (first, second), updates = self.betas, int(self.updates.add_(1))
        self.mean.lerp_(gradient, 1 - first)
        self.square.mul_(second).addcmul_(gradient, gradient, value=1 - second)
        correction = math.sqrt(1 - second**updates)
        scale = self.square.sqrt().add_(self.eps * correction)
        weights.addcdiv_(self.mean, scale, value=-rate * correction / (1 - first**updates))


class Shared(NamedTuple):
    weights: Tensor
    adam: FlatAdam
    # Each worker writes only its own entry, so no step is lost.
    steps: Tensor
    budget: Tensor  # for their sum

    @classmethod
    def of(cls, optimizer: torch.optim.Optimizer, workers: int) -> Self:
        weights, adam = parameters_to_vector(parameters_of(optimizer)).detach(), FlatAdam.of(optimizer)
        steps, budget = torch.zeros(workers, dtype=torch.int64), torch.tensor(0)
        for tensor in (weights, adam.mean, adam.square, adam.updates, steps, budget):
            tensor.share_memory_()
        return cls(weights, adam, steps, budget)

    def copy_to(self, optimizer: torch.optim.Optimizer) -> None:
        parameters = parameters_of(optimizer)
        sizes = [parameter.numel() for parameter in parameters]
        pieces = (vector.split(sizes) for vector in (self.weights, self.adam.mean, self.adam.square))
        for parameter, weights, *moments in zip(parameters, *pieces, strict=True):
            parameter.data.copy_(weights.view_as(parameter))
            state = {name: moment.view_as(parameter).clone() for name, moment in zip(MOMENTS, moments, strict=True)}
            optimizer.state[parameter] = {"step": self.adam.updates.float(), **state}
