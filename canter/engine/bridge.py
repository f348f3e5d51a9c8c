"""Copies weights and Adam state between SB3's torch modules and the engine's pytrees."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch

from canter.engine.networks import Adam, Learner


def layers_of(network: torch.nn.Module) -> list[tuple[torch.Tensor, torch.Tensor]]:
    return [(layer.weight, layer.bias) for layer in network.modules() if isinstance(layer, torch.nn.Linear)]


class TorchLearner(NamedTuple):
    """The torch side of a `Learner`: the same pytrees, with parameters as their leaves."""

    params: Any
    target: Any
    optimizer: torch.optim.Optimizer

    @property
    def adam(self) -> Adam:
        group = self.optimizer.param_groups[0]
        return Adam(b1=group["betas"][0], b2=group["betas"][1], eps=group["eps"])

    def read(self) -> Learner:
        def state(param: torch.Tensor, name: str, before_first_step: torch.Tensor) -> jax.Array:
            return _to_jax(self.optimizer.state.get(param, {}).get(name, before_first_step))

        def moment(name: str) -> optax.Updates:
            return jax.tree.map(lambda param: state(param, name, torch.zeros_like(param)), self.params)

        count = state(jax.tree.leaves(self.params)[0], "step", torch.zeros(())).astype(jnp.int32)
        moments = optax.ScaleByAdamState(count, moment("exp_avg"), moment("exp_avg_sq"))
        return Learner(jax.tree.map(_to_jax, self.params), jax.tree.map(_to_jax, self.target), moments)

    def write(self, learner: Learner) -> None:
        count, mean, square = learner.moments

        def write_state(param: torch.Tensor, mean: jax.Array, square: jax.Array) -> None:
            step = torch.tensor(float(count))
            self.optimizer.state[param] = {"step": step, "exp_avg": _to_torch(mean), "exp_avg_sq": _to_torch(square)}

        with torch.no_grad():
            ours, theirs = (learner.params, learner.target), (self.params, self.target)
            jax.tree.map(lambda param, value: param.copy_(_to_torch(value)), theirs, ours)
        if int(count):
            jax.tree.map(write_state, self.params, mean, square)


# Both directions copy: the engine's buffers are donated, and so overwritten in place.
def _to_jax(tensor: torch.Tensor) -> jax.Array:
    return jax.device_put(tensor.detach().numpy().copy())


def _to_torch(array: jax.Array) -> torch.Tensor:
    return torch.from_numpy(np.array(array))
