"""A Gymnasium `VectorEnv` as a `Batch`, in any of its autoreset modes."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import NormalizeObservation, NormalizeReward

from canter.common.errors import CanterError
from canter.vec_env.native.batch import LOST_LIFE, Batch, BatchStep, Info, map_arrays, row_of
from canter.vec_env.native.partial_reset import PartialReset, find_partial_reset

ONLY_READ = ("action_masks", "compute_reward")  # so they may be called on more envs than were asked for
FINAL_KEYS = ("final_obs", "final_observation", "final_info")


class GymnasiumBatch(Batch):
    def __init__(self, env: Any, name: str, is_borrowed: bool) -> None:
        super().__init__(env, name, is_borrowed)
        self.bare = bare = self.layers[-1]
        self.observation_space, self.action_space = self._single_spaces()
        # Some set the mode in their class's metadata, where a second instance overwrites it.
        declared = getattr(bare, "autoreset_mode", None) or self.metadata.get("autoreset_mode")
        self.mode = AutoresetMode(declared or AutoresetMode.NEXT_STEP)
        self._holds_envs = isinstance(bare, SyncVectorEnv | AsyncVectorEnv)
        self.has_own_scores = self._is_in_each_env("episode_returns")  # as in a Monitor
        self._has_lives = self.has_own_scores and self._is_in_each_env("was_real_done")
        self._refuse_what_cannot_work()

    @functools.cached_property
    def _partial_reset(self) -> PartialReset:
        return find_partial_reset(self.layers, self.mode, self.name)

    def check_can_train(self) -> None:
        if self.num_envs > 1 and self.mode is not AutoresetMode.SAME_STEP:
            _ = self._partial_reset

    def _single_spaces(self) -> tuple[Any, Any]:
        if not (hasattr(self.env, "single_observation_space") and hasattr(self.env, "single_action_space")):
            raise CanterError(f"the vector env {self.name} needs a single_observation_space and a single_action_space.")
        return self.env.single_observation_space, self.env.single_action_space

    def _refuse_what_cannot_work(self) -> None:
        for layer in self.layers:
            if isinstance(layer, NormalizeObservation | NormalizeReward) and layer.update_running_mean:
                raise CanterError(
                    f"{type(layer).__name__}, in {self.name} itself, keeps running statistics that a checkpoint cannot "
                    "hold. Remove it, and set normalize: true, whose statistics go with the model."
                )
        if getattr(self.bare, "is_async", False) or getattr(self.bare, "batch_size", self.num_envs) < self.num_envs:
            raise CanterError(f"{self.name} steps only some of its envs at a time. Leave its batch_size out.")
        # Its workers would then reset once more in the step after a reset.
        lacks_shared_memory = isinstance(self.bare, AsyncVectorEnv) and not self.bare.shared_memory
        if lacks_shared_memory and self.mode is AutoresetMode.NEXT_STEP:
            raise CanterError("an AsyncVectorEnv needs shared_memory=True, or autoreset_mode='SameStep'.")

    def _reset(self, seed: int | None, options: Info | None) -> Any:
        self.check_can_train()  # which may step the env
        if self._has_lives:  # or the game would go on
            self.bare.set_attr("was_real_done", True)
        observations, infos = self.env.reset(seed=seed, **{"options": dict(options)} if options else {})
        self.reset_infos = split_infos(infos, self.num_envs)
        return self._copied(observations)

    def _step(self, actions: Any) -> BatchStep:
        observations, rewards, terminated, truncated, batched = self.env.step(map_arrays(np.array, actions))
        observations, rewards = self._copied(observations), self._one_each("rewards", rewards, np.float64)
        terminated, truncated = self._one_each("ends", terminated, bool), self._one_each("ends", truncated, bool)
        infos = split_infos(batched, self.num_envs) if batched else None
        step = BatchStep(observations, rewards, terminated, truncated, infos, {}, rewards)
        ended = terminated | truncated
        if rows := ended.nonzero()[0].tolist():
            if self.mode is AutoresetMode.SAME_STEP or (infos and not infos[rows[0]].keys().isdisjoint(FINAL_KEYS)):
                self._take_final(step, rows)
            else:
                self._restart(step, ended, rows, actions)
            for row in rows if self._has_lives and infos else ():
                infos[row][LOST_LIFE] = "episode" not in infos[row]  # type: ignore[index]
        return step

    def _take_final(self, step: BatchStep, rows: list[int]) -> None:
        """The env has reset these rows itself, and put their last step into `info`."""
        infos = step.infos or [{}] * self.num_envs
        for row in rows:
            last, older, final_info = (infos[row].pop(key, None) for key in FINAL_KEYS)
            if (last := older if last is None else last) is None:
                raise CanterError(f"{self.name} resets in the same step, so it must give info['final_obs'].")
            step.last_observations[row] = map_arrays(_like, row_of(step.observations, row), last)
            self.reset_infos[row] = infos[row]
            infos[row] = dict(infos[row] if final_info is None else final_info)

    def _restart(self, step: BatchStep, ended: np.ndarray, rows: list[int], actions: Any) -> None:
        for row in rows:
            step.last_observations[row] = row_of(step.observations, row)
        first, infos = self._reset_some(ended, actions)

        def put(target: np.ndarray, source: Any) -> None:
            target[ended] = np.asarray(source)[ended]

        map_arrays(put, step.observations, first)
        if infos:
            each = split_infos(infos, self.num_envs)
            for row in rows:
                self.reset_infos[row] = each[row]

    def _reset_some(self, mask: np.ndarray, actions: Any) -> tuple[Any, Any]:
        return self.env.reset() if mask.all() else self._partial_reset(mask, actions)

    def has(self, name: str) -> bool:
        return self._owner(name) is not None or self._is_in_each_env(name)

    def _is_in_each_env(self, name: str) -> bool:
        return self._holds_envs and all(self.bare.call("has_wrapper_attr", name))

    def get(self, name: str, row: int) -> Any:
        if (owner := self._owner(name)) is not None:
            return getattr(owner, name)
        if not self.has(name):  # asking would end an AsyncVectorEnv's workers
            raise AttributeError(f"{self.name} has no attribute '{name}'")
        return self.bare.call("get_wrapper_attr", name)[row]

    def set(self, name: str, value: Any, rows: Sequence[int]) -> None:
        if self._holds_envs and self._owner(name) is None:
            self.call("set_wrapper_attr", rows, name, value)
        else:
            self._require_all(name, rows)
            owner = self._owner(name)
            setattr(self.bare if owner is None else owner, name, value)

    def call(self, name: str, rows: Sequence[int], /, *args: Any, **kwargs: Any) -> list[Any]:
        owner = self._owner(name)
        if owner is None and isinstance(self.bare, SyncVectorEnv):
            return [self.bare.envs[row].get_wrapper_attr(name)(*args, **kwargs) for row in rows]
        if name not in ONLY_READ:
            self._require_all(name, rows)
        if owner is not None:
            return [getattr(owner, name)(*args, **kwargs)] * len(rows)
        if not (name in ONLY_READ or self.has(name)):
            raise AttributeError(f"{self.name} has no method '{name}'")
        results = self.bare.call(name, *args, **kwargs)
        return [results[row] for row in rows]

    def _fetch_masks(self) -> Sequence[Any]:
        owner = self._owner("action_masks")
        return super()._fetch_masks() if owner is None else copy.deepcopy(owner.action_masks())

    def render(self, row: int) -> Any:
        frames = self.env.render()
        is_batch = isinstance(frames, list | tuple) or np.ndim(frames) == 4
        return frames[row] if is_batch else frames

    def _owner(self, name: str) -> Any:
        """Return the outermost layer that has the attribute. The envs inside a SyncVectorEnv are not layers."""
        layers = self.layers[:-1] if self._holds_envs else self.layers
        return next((layer for layer in layers if hasattr(layer, name)), None)

    def _require_all(self, name: str, rows: Sequence[int]) -> None:
        if len(rows) != self.num_envs:
            raise CanterError(f"{name} applies to all envs of {self.name} at once. Leave indices out.")


def split_infos(batched: Any, count: int) -> list[Info]:
    """Turn Gymnasium's dict of arrays into a dict for each env. The array `_key` says which envs have `key`."""
    if isinstance(batched, list | tuple):  # from DictInfoToList
        return copy.deepcopy(list(batched))
    infos: list[Info] = [{} for _ in range(count)]
    for key, value in batched.items():
        if isinstance(key, str) and key.startswith("_") and key[1:] in batched:
            continue
        values: Any
        if isinstance(value, dict):
            values = split_infos(value, count)
        elif not (isinstance(value, list | tuple) or np.ndim(value)) or len(value) != count:
            values = [value] * count
        elif not isinstance(value, list | tuple) and (array := np.asarray(value)).dtype != object:
            values = array.tolist() if array.ndim == 1 else array.copy()
        else:
            values = copy.deepcopy(value)
        mask = batched.get(f"_{key}")
        for row in range(count) if mask is None else np.flatnonzero(mask).tolist():
            infos[row][key] = values[row]
    return infos


def _like(example: Any, value: Any) -> Any:
    return np.array(value, example.dtype).reshape(example.shape)[()]
