"""`mirror: true`: half of each batch is replaced by its mirror image, for an env that is the same left and right."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from canter.algos.buffers.sampling import sampling_with
from canter.common.errors import CanterError

KEYS = [f"{name}_{key}" for name in ("observation", "action", "privileged") for key in ("order", "signs")]


class Reflection(NamedTuple):
    """The mirror image of a vector x is signs * x[order]."""

    order: np.ndarray
    signs: np.ndarray

    @classmethod
    def of(cls, declared: Mapping[str, Any], name: str, space: spaces.Box) -> Self:
        """Read and check what an env declares for its `observation`, its `action` or its `privileged` observation."""
        size = space.shape[0]
        order = np.asarray(declared.get(f"{name}_order", range(size)))
        signs = np.asarray(declared.get(f"{name}_signs", [1] * size))
        if order.dtype.kind not in "iu" or order.shape != (size,) or set(order.tolist()) != set(range(size)):
            raise CanterError(f"{name}_order should have each index from 0 to {size - 1} once.")
        if signs.shape != (size,) or not set(signs.tolist()) <= {-1, 1}:
            raise CanterError(f"{name}_signs should have {size} numbers, each 1 or -1.")
        if wrong := np.flatnonzero((order[order] != np.arange(size)) | (signs[order] != signs)).tolist():
            raise CanterError(f"mirroring twice does not restore entry {wrong[0]} of the {name}.")
        bounds = np.array([space.low, space.high], float)
        if wrong := np.flatnonzero(~np.isclose(np.sort(signs * bounds[:, order], axis=0), bounds).all(axis=0)).tolist():
            raise CanterError(f"the bounds of entry {wrong[0]} of the {name} differ from those of its mirror image.")
        return cls(order, signs.astype(np.int8))

    def on_even_rows(self, batches: np.ndarray) -> np.ndarray:
        """Mirror every other row in place. The rows are drawn at random, so this is a random half."""
        batches[..., ::2, :] = batches[..., ::2, :].take(self.order, axis=-1) * self.signs
        return batches


class Mirror(NamedTuple):
    observation: Reflection
    action: Reflection  # since the bounds are mirrored too, it also fits a buffer's actions, which are scaled

    @classmethod
    def of(
        cls, declared: Any, observations: spaces.Box, actions: spaces.Box, privileged: spaces.Box | None = None
    ) -> Self:
        """`privileged` is the space of what an asymmetric critic sees after the observation."""
        if not (isinstance(declared, Mapping) and declared and set(declared) <= set(KEYS)):
            raise CanterError(f"it should be a dict with some of the keys {', '.join(KEYS)}.")
        seen = Reflection.of(declared, "observation", observations)
        if privileged is not None:
            if not declared.keys() & {"privileged_order", "privileged_signs"}:
                raise CanterError("with asymmetric_critic, it needs privileged_order or privileged_signs too.")
            order, signs = Reflection.of(declared, "privileged", privileged)
            seen = Reflection(np.append(seen.order, len(seen.order) + order), np.append(seen.signs, signs))
        return cls(seen, Reflection.of(declared, "action", actions))

    def sample(self, sample: Callable[..., Any], batch_size: int, env: VecNormalize | None = None) -> Any:
        """Call a buffer's `sample`, and mirror half of the batch before its observations are normalised."""
        normalizer = env if env is not None and env.norm_obs else None
        try:
            if normalizer:
                normalizer.norm_obs = False
            batch = sample(batch_size, env=env)
        finally:
            if normalizer:
                normalizer.norm_obs = True

        def observed(tensor: Any) -> Any:
            mirrored = self.observation.on_even_rows(tensor.cpu().numpy().copy())
            return _like(tensor, normalizer.normalize_obs(mirrored) if normalizer else mirrored)

        return batch._replace(
            observations=observed(batch.observations),
            actions=_like(batch.actions, self.action.on_even_rows(batch.actions.cpu().numpy().copy())),
            next_observations=observed(batch.next_observations),
        )


class Mirroring(OffPolicyAlgorithm):
    """It goes before an off-policy class. The buffer keeps what happened, and only its samples are mirrored."""

    mirror: Mirror

    def train(self, *args: Any, **kwargs: Any) -> None:
        buffer: Any = self.replay_buffer
        with sampling_with(buffer, functools.partial(self.mirror.sample, buffer.sample)):
            super().train(*args, **kwargs)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "mirror"]


def _like(tensor: Any, array: Any) -> Any:
    return torch.as_tensor(array, device=tensor.device)
