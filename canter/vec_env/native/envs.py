"""The VecEnv in which a model learns from a `Batch`. A step costs no Python for each env, unless its episode ends."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from canter.common.errors import CanterError
from canter.common.spaces import DISCRETE_SPACES, leaves_of
from canter.config.features import Wrap
from canter.vec_env.monitor import RunMonitor
from canter.vec_env.native.batch import LOST_LIFE, Batch, BatchStep, Info, stack_rows
from canter.vec_env.native.views import Row

# Called when episodes have ended. If it has used the batch, it returns the seed to restart every env from.
Lend = Callable[[], int | None]


class BatchVecEnv(DummyVecEnv):
    """`envs` are never stepped. They hold each env's log and space adapters, and reach its attributes."""

    def __init__(self, batch: Batch, wrap: Wrap, info_keywords: Sequence[str], lend: Lend | None = None) -> None:
        batch.check_can_train()
        self.batch, self._lend = batch, lend
        self._monitors = [RunMonitor(Row(batch, row), info_keywords) for row in range(batch.num_envs)]
        monitors = iter(self._monitors)
        super().__init__([lambda: wrap(next(monitors))] * batch.num_envs)
        self._observations = self.envs[0].get_wrapper_attr("observation_adapter")
        self._actions = self.envs[0].get_wrapper_attr("action_adapter")
        self._leaves = leaves_of(batch.observation_space)
        self._choices = [leaf for leaf in self._leaves if isinstance(leaf.space, DISCRETE_SPACES)]
        self._scores, self._starts, self._steps = np.zeros(self.num_envs), np.zeros(self.num_envs, int), 0
        self._has_ended = np.zeros(self.num_envs, bool)  # since the batch was last lent

    def reset(self) -> VecEnvObs:
        observations = self._restart(self._seeds[0], self._options[0])
        self._reset_seeds()
        self._reset_options()
        return self._to_policy(observations)

    def step_wait(self) -> VecEnvStepReturn:
        adapter, actions = self._actions, self.actions
        step = self.batch.step(
            adapter.to_env(actions) if adapter.takes_batches else stack_rows([*map(adapter.to_env, actions)])
        )
        self._steps += 1
        self._scores += step.scores
        if step.infos is None:
            infos: list[Info] = [{"TimeLimit.truncated": False} for _ in range(self.num_envs)]
        else:
            infos = step.infos
            for monitor, info in zip(self._monitors, infos, strict=True):
                monitor.add_terms(info)
                info["TimeLimit.truncated"] = False
        observations, dones = self._to_policy(step.observations), step.terminated | step.truncated
        if step.last_observations:
            for row in step.last_observations:
                self._end_episode(step, row, infos[row])
            if self._lend and self._has_ended.all() and (seed := self._lend()) is not None:
                observations = self._cut_episodes(observations, dones, infos, seed)
        return observations, step.rewards.astype(np.float32), dones, infos

    def _end_episode(self, step: BatchStep, row: int, info: Info) -> None:
        info["terminal_observation"] = self._observations.to_policy(step.last_observations[row])
        info["TimeLimit.truncated"] = bool(step.truncated[row] and not step.terminated[row])
        self.reset_infos[row] = self.batch.reset_infos[row]
        if info.pop(LOST_LIFE, False):
            return
        score = info["episode"]["r"] if self.batch.has_own_scores and "episode" in info else self._scores[row]
        length = self._steps - int(self._starts[row])
        info["episode"] = self._monitors[row].log_episode(float(score), length, info)
        self._scores[row], self._starts[row], self._has_ended[row] = 0.0, self._steps, True

    def _cut_episodes(self, observations: Any, dones: np.ndarray, infos: list[Info], seed: int) -> VecEnvObs:
        """Evaluation has used the envs. Episodes that were under way end as at a time limit, and are not logged."""
        for row in np.flatnonzero(~dones):
            is_dict = isinstance(observations, dict)
            last = {key: part[row] for key, part in observations.items()} if is_dict else observations[row]
            infos[row] |= {"terminal_observation": last, "TimeLimit.truncated": True}
        dones[:] = True
        return self._to_policy(self._restart(seed, None))

    def _restart(self, seed: int | None, options: Info | None) -> Any:
        observations = self.batch.reset(seed, options)
        self.reset_infos = list(self.batch.reset_infos)
        for monitor, start in zip(self._monitors, self._starts.tolist(), strict=True):
            monitor.drop_episode(self._steps - start)
        self._scores[:], self._starts[:], self._has_ended[:] = 0.0, self._steps, False
        return observations

    def _to_policy(self, observations: Any) -> Any:
        for leaf in self._choices:  # NumPy would take a negative value as an index from the end
            indices = leaf.of(observations) - leaf.space.start
            if (
                (indices < 0)
                | (indices >= (leaf.space.n if isinstance(leaf.space, spaces.Discrete) else leaf.space.nvec))
            ).any():
                raise CanterError(f"an observation of {self.batch.name} is outside its observation space {leaf.space}.")
        if self._observations.changes_nothing:
            return observations
        return self._observations.batch_to_policy({leaf.path: leaf.of(observations) for leaf in self._leaves})

    def close(self) -> None:
        self.batch.close()

    def has_attr(self, attr_name: str) -> bool:
        return self.envs[0].has_wrapper_attr(attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self.batch.set(attr_name, value, self._rows(indices))

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        if method_name == "log_episodes_to" or method_name in vars(self.envs[0]):
            return super().env_method(method_name, *args, indices=indices, **kwargs)
        return self.batch.call(method_name, self._rows(indices), *args, **kwargs)

    def _rows(self, indices: VecEnvIndices) -> list[int]:
        return [range(self.num_envs)[index] for index in self._get_indices(indices)]
