"""An SB3 `VecEnv` as a `Batch`."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecMonitor, VecNormalize

from canter.common.errors import CanterError
from canter.config.env_forms import attribute_of_first, layers_of
from canter.vec_env.layers import PASSIVE_LAYERS
from canter.vec_env.native.batch import LOST_LIFE, Batch, BatchStep, Info, row_of


class SB3Batch(Batch):
    def __init__(self, env: VecEnv, name: str, is_borrowed: bool) -> None:
        super().__init__(env, name, is_borrowed)
        self._envs = env
        if normalizers := [layer for layer in self.layers if isinstance(layer, VecNormalize)]:
            self.normalizer, self._envs = normalizers[0], normalizers[0].venv
            outside = self.layers[: self.layers.index(normalizers[-1])]
            if odd := [layer for layer in outside if not isinstance(layer, PASSIVE_LAYERS)]:
                raise CanterError(
                    f"a checkpoint can hold the statistics of a VecNormalize only if it is the outermost wrapper, and "
                    f"{name} has {type(odd[0]).__name__} around it. Swap them, or remove it and set normalize: true."
                )
        self.observation_space, self.action_space = self._envs.observation_space, self._envs.action_space
        is_monitored = isinstance(self.layers[-1], DummyVecEnv | SubprocVecEnv) and self.has("episode_returns")
        self._has_lives = is_monitored and self.has("was_real_done")
        self.has_own_scores = is_monitored or any(isinstance(layer, VecMonitor) for layer in layers_of(self._envs))

    def _reset(self, seed: int | None, options: Info | None) -> Any:
        if self._has_lives:  # or the game would go on
            self._envs.env_method("set_wrapper_attr", "was_real_done", True)
        if seed is not None:
            self._envs.seed(seed)
        if options:
            self._envs.set_options(options)
        observations = self._copied(self._envs.reset())
        self.reset_infos = self.layers[-1].reset_infos
        return observations

    def _step(self, actions: Any) -> BatchStep:
        observations, rewards, dones, infos = self._envs.step(actions)
        rewards, dones = self._one_each("rewards", rewards, np.float64), self._one_each("dones", dones, bool)
        observations, infos = self._copied(observations), [dict(info) for info in infos]
        truncated, last_observations = np.zeros(self.num_envs, bool), {}
        for row in dones.nonzero()[0].tolist():
            last = infos[row].pop("terminal_observation", None)
            truncated[row] = infos[row].get("TimeLimit.truncated", False)
            if last is None and truncated[row]:  # after a termination, no value is taken of it
                raise CanterError(f"{self.name} must give info['terminal_observation'] when it truncates an episode.")
            last_observations[row] = row_of(observations, row) if last is None else copy.deepcopy(last)
            if self._has_lives:
                infos[row][LOST_LIFE] = "episode" not in infos[row]
        terminated = dones & ~truncated
        return BatchStep(observations, rewards, terminated, truncated, infos, last_observations, rewards)

    def has(self, name: str) -> bool:
        if isinstance(self.layers[-1], DummyVecEnv | SubprocVecEnv):
            return bool(self._envs.has_attr(name))
        return hasattr(self.layers[-1], name) or attribute_of_first(self.layers[-1], name) is not None

    def get(self, name: str, row: int) -> Any:
        if not self.has(name):  # asking would end a SubprocVecEnv's workers
            raise AttributeError(f"{self.name} has no attribute '{name}'")
        return self._envs.get_attr(name, row)[0]

    def set(self, name: str, value: Any, rows: Sequence[int]) -> None:
        self._envs.set_attr(name, value, list(rows))

    def call(self, name: str, rows: Sequence[int], /, *args: Any, **kwargs: Any) -> list[Any]:
        return self._envs.env_method(name, *args, indices=list(rows), **kwargs)

    def render(self, row: int) -> Any:
        return self._envs.get_images()[row] if self.render_mode == "rgb_array" else None
