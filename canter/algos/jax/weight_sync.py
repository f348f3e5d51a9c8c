"""Keeps a model's three copies of its weights in step: torch's, the engine's train states, and NumPy's to act with."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np
import torch
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from torch import Tensor

from canter.algos.translate.translator import views_of
from canter.engine.layers import as_rows
from canter.engine.train_state import Adam, Layout, RmsProp, TrainState, TrainStates


class WeightSync:
    """The train states hold the latest weights, and torch gets them when something reads it.

    Code that takes a torch module may keep it or change it. From then on torch `is_shared`, and the weights are
    copied both ways around every burst.
    """

    def __init__(self) -> None:
        self.device: Any = None  # JAX's default
        self.is_shared = self._is_stale = False
        self.is_updating = False  # an exception from a signal handler could then lose the weights

    def start(self, networks: dict[str, "TorchNetwork"], keeps_gradients: bool) -> None:
        """Take torch's weights. The first of the networks is the one that acts."""
        self.networks, self._keeps_gradients, self._acting = networks, keeps_gradients, next(iter(networks))
        self._read_torch()
        self._acting_flat = np.array(self.acting_state.flat)
        self.acting_params = as_rows(self.acting_state.layout.unpack(self._acting_flat))  # views
        self.acting_stats = jax.tree.map(np.array, self.acting_state.stats)

    @property
    def acting_state(self) -> TrainState:
        return self.states[self._acting]

    def write_torch(self) -> None:
        """Bring the torch modules and their optimisers up to date."""
        if self._is_stale:
            for name, network in self.networks.items():
                network.write(self.states[name])
            self._is_stale = False

    def act_on_latest(self) -> None:
        """Wait for the updates under way, and act with their result."""
        np.copyto(self._acting_flat, np.asarray(self.acting_state.flat))
        self.acting_stats = {name: np.array(value) for name, value in self.acting_state.stats.items()}

    def act_on_torch(self) -> None:
        self.networks[self._acting].flat_params(out=self._acting_flat)
        self.acting_stats = views_of(self.networks[self._acting].stats)

    def has_torch_changed(self) -> bool:
        network, state = self.networks[self._acting], self.acting_state
        pairs = (
            (network.flat_params(), state.flat),
            *((view, state.stats[name]) for name, view in views_of(network.stats).items()),
        )
        return not all(np.array_equal(*pair) for pair in pairs)

    @contextlib.contextmanager
    def updating(self) -> Iterator[None]:
        """Enclose each change of `states`."""
        if self.is_shared:
            self._read_torch()
        try:
            self.is_updating = True
            yield
        finally:
            self._is_stale, self.is_updating = True, False
        if self.is_shared:
            self.write_torch()

    def _read_torch(self) -> None:
        states = {name: network.read(self._keeps_gradients) for name, network in self.networks.items()}
        self.states: TrainStates = jax.device_put(states, self.device, may_alias=False)


class TorchNetwork:
    """The torch side of one `TrainState`."""

    def __init__(
        self,
        params: dict[str, Tensor],
        stats: dict[str, Tensor],
        optimizer: torch.optim.Optimizer,
        target: dict[str, Tensor] | None = None,
    ) -> None:
        self.stats, self.optimizer, self._params = stats, optimizer, list(params.values())
        self._views, self._target_views = _Views(params.values()), _Views(target.values()) if target else None
        self._layout = Layout(tuple(params), tuple(tuple(each.shape) for each in self._params))
        self.without_gradient: set[Tensor] = set()  # unused or detached, so that torch treats them as frozen

    @property
    def is_frozen(self) -> bool:
        return not any(each.requires_grad for each in self._params)

    def flat_params(self, out: np.ndarray | None = None) -> np.ndarray:
        return np.concatenate(self._views(), axis=None, out=out)

    def read(self, keeps_gradient: bool) -> TrainState:
        rule, first_moments = _describe(self.optimizer)
        flat, states = self.flat_params(), [self.optimizer.state.get(each) or {} for each in self._params]
        moments = {}
        for name, first in first_moments.items():
            pairs = zip(states, self._layout.shapes, strict=True)
            parts = [state[name].numpy() if state else np.full(shape, first, np.float32) for state, shape in pairs]
            moments[name] = np.concatenate(parts, axis=None)
        steps = np.array([int(state.get("step", 0)) for state in states], np.int32)
        trainable = np.array([each.requires_grad and each not in self.without_gradient for each in self._params])
        is_even = trainable.all() and (steps == steps[0]).all()
        return TrainState(
            self._layout,
            rule,
            flat,
            flat_target=np.concatenate(self._target_views(), axis=None) if self._target_views else None,
            stats=views_of(self.stats),
            moments=moments,
            steps=steps[0] if is_even else steps,
            trainable=None if is_even else trainable,
            gradient=np.zeros_like(flat) if keeps_gradient else None,
            has_gradient=np.False_ if keeps_gradient else None,
        )

    def write(self, state: TrainState) -> None:
        """Write in place, as torch's optimisers do, since a callback may have kept any of these tensors."""
        views, values = self._views(), self._split(state.flat)
        if self._target_views:
            views, values = views + self._target_views(), values + self._split(state.flat_target)
        for view, value in zip(views, values, strict=True):
            np.copyto(view, value)
        for name, view in views_of(self.stats).items():
            np.copyto(view, state.stats[name])
        moments = {name: self._split(flat) for name, flat in state.moments.items()}
        for index, steps in enumerate(np.broadcast_to(state.steps, len(self._params)).tolist()):
            if steps:
                self._write_moments(self._params[index], steps, {name: each[index] for name, each in moments.items()})
        if state.has_gradient is not None and np.asarray(state.has_gradient):
            gradients = self._split(np.array(state.gradient))
            trainable = np.ones(len(gradients)) if state.trainable is None else np.asarray(state.trainable)
            for parameter, gradient, has_one in zip(self._params, gradients, trainable, strict=True):
                parameter.grad = torch.from_numpy(gradient) if has_one else None

    def _write_moments(self, parameter: Tensor, steps: int, moments: dict[str, np.ndarray]) -> None:
        state = self.optimizer.state[parameter]
        if not state:
            first = 0 if isinstance(self.optimizer, RMSpropTFLike) else torch.tensor(0.0)
            state.update({"step": first} | {name: torch.empty(moment.shape) for name, moment in moments.items()})
        state["step"] = state["step"].fill_(steps) if torch.is_tensor(state["step"]) else steps
        for name, moment in moments.items():
            np.copyto(state[name].numpy(), moment)

    def _split(self, flat: Any) -> list[np.ndarray]:
        return list(self._layout.unpack(np.asarray(flat)).values())


class _Views:
    """Gives parameters as NumPy arrays on the same memory, even after their `data` was replaced."""

    def __init__(self, params: Iterable[Tensor]) -> None:
        self._params, self._places = list(params), list[Any]()

    def __call__(self) -> list[np.ndarray]:
        if (places := [(each.data_ptr(), each.stride()) for each in self._params]) != self._places:
            self._places, self._views = places, [each.detach().numpy() for each in self._params]
        return self._views


def _describe(optimizer: torch.optim.Optimizer) -> tuple[Adam | RmsProp, dict[str, float]]:
    """Return the optimiser's rule, and the value of each of its moments before the first step."""
    group = optimizer.param_groups[0]
    if isinstance(optimizer, torch.optim.Adam):
        b1, b2 = group["betas"]
        return Adam(b1, b2, group["eps"], group["weight_decay"]), {"exp_avg": 0, "exp_avg_sq": 0}
    like_tensorflow = isinstance(optimizer, RMSpropTFLike)
    return RmsProp(group["alpha"], group["eps"], like_tensorflow), {"square_avg": float(like_tensorflow)}
