"""Batches of a dataset as the policy sees them. Stacking and normalisation are applied per batch, to save memory."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common import vec_env
from stable_baselines3.common.vec_env import StackedObservations, VecEnv, VecEnvWrapper, VecNormalize

from canter.common.errors import SettingError
from canter.common.spaces import leaves_of
from canter.datasets.dataset import Dataset
from canter.offline.marwil import Samples
from canter.vec_env.layers import PASSIVE_LAYERS, vector_layers_of

MAX_HELD_OUT_STEPS = 10_000  # the held-out loss is taken over at most this many
VALUES_PER_BATCH = 2**22  # in a pass over the data
Observe = Callable[[np.ndarray, np.ndarray], Any]  # from episodes, and times within them, to a batch


class DatasetExperience:
    """Samples a dataset through the wrappers of `envs`. `space` is the env's raw observation space.

    The constructor fits the statistics of `envs` to the data. Stored ones may replace them until the first sample.
    """

    def __init__(
        self, dataset: Dataset, space: spaces.Space[Any], envs: VecEnv, gamma: float, held_out_share: float, seed: int
    ) -> None:
        self._data, self._gamma, self._normalizer = dataset, gamma, vec_env.unwrap_vec_normalize(envs)
        self._paths = [leaf.path for leaf in leaves_of(space)]
        self._observations = envs.get_attr("observation_adapter", 0)[0]
        self._actions = envs.get_attr("action_adapter", 0)[0]
        self._starts = np.cumsum(dataset.lengths) - dataset.lengths
        self._batch_size = max(VALUES_PER_BATCH // spaces.flatdim(envs.observation_space), 1)
        # Whole episodes are held out, since neighbouring steps are nearly alike.
        rng, count = np.random.default_rng(seed), len(dataset.lengths)
        held_out = min(max(round(held_out_share * count), 1 if held_out_share > 0 else 0), count - 1)
        order = rng.permutation(count)
        self._held_out, self._training = _Steps(dataset, order[:held_out]), _Steps(dataset, order[held_out:])
        steps = len(self._held_out)
        self._held_out_sample = rng.choice(steps, min(steps, MAX_HELD_OUT_STEPS), replace=False)
        self.held_out_episodes = held_out
        self._observe: Observe = self._raw
        for layer in vector_layers_of(envs):
            self._observe = self._through(layer, self._observe)

    def sample(self, count: int) -> Samples:
        return self._samples(*self._training.at(np.random.randint(len(self._training), size=count)))

    def held_out(self) -> Iterator[Samples]:
        for start in range(0, len(self._held_out_sample), self._batch_size):
            yield self._samples(*self._held_out.at(self._held_out_sample[start : start + self._batch_size]))

    def _samples(self, episodes: np.ndarray, times: np.ndarray) -> Samples:
        data, steps = self._data, self._starts[episodes] + times
        truncated = np.flatnonzero(~data.terminated[episodes])
        lengths = data.lengths[episodes[truncated]]
        return Samples(
            self._observe(episodes, times),
            self._actions.batch_to_policy([column[steps] for column in data.actions]),
            self._returns[steps],
            truncated,
            self._observe(episodes[truncated], lengths),
            self._gamma ** (lengths - times[truncated]),
        )

    @functools.cached_property
    def _returns(self) -> np.ndarray:
        """The return from each step. Rewards are normalised as online, so that the critic stays valid there."""
        rewards = self._data.rewards
        returns = np.array(self._normalizer.normalize_reward(rewards) if self._normalizer else rewards)
        for episode in np.split(returns, self._starts[1:]):
            episode[::-1] = _discounted_sums(episode[::-1], self._gamma)
        return returns

    def _raw(self, episodes: np.ndarray, times: np.ndarray) -> Any:
        columns = [column[self._starts[episodes] + episodes + times] for column in self._data.observations]
        return self._observations.batch_to_policy(dict(zip(self._paths, columns, strict=True)))

    def _through(self, layer: VecEnvWrapper, inner: Observe) -> Observe:
        if isinstance(layer, vec_env.VecFrameStack):
            return functools.partial(_stacked, layer.stacked_obs, inner)
        if isinstance(layer, vec_env.VecTransposeImage):
            return lambda *rows: layer.transpose_observations(inner(*rows))
        if isinstance(layer, VecNormalize):
            self._fit(layer, inner)
            return lambda *rows: layer.normalize_obs(inner(*rows))
        if isinstance(layer, PASSIVE_LAYERS):
            return inner
        raise SettingError("vec_env_wrapper", f"a dataset cannot pass the vec_env_wrapper {type(layer).__name__}.")

    def _fit(self, normalizer: VecNormalize, observe: Observe) -> None:
        training, data = self._training, self._data
        if normalizer.norm_obs:
            for start in range(0, len(training), self._batch_size):
                batch = observe(*training.at(np.arange(start, min(start + self._batch_size, len(training)))))
                if isinstance(normalizer.obs_rms, dict):
                    for key, running in normalizer.obs_rms.items():
                        running.update(np.asarray(batch[key], float))
                else:
                    normalizer.obs_rms.update(np.asarray(batch, float))
        rewards = (data.rewards[self._starts[each] :][: data.lengths[each]] for each in training.episodes)
        so_far = itertools.chain.from_iterable(_discounted_sums(each, normalizer.gamma) for each in rewards)
        normalizer.ret_rms.update(np.fromiter(so_far, float, len(training)))


class _Steps:
    """The steps of some episodes, numbered from 0."""

    def __init__(self, dataset: Dataset, episodes: np.ndarray) -> None:
        self.episodes, self._firsts = episodes, np.concatenate([[0], np.cumsum(dataset.lengths[episodes])])

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def at(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the episode of each numbered step, and its time within that episode."""
        index = np.searchsorted(self._firsts, numbers, "right") - 1
        return self.episodes[index], numbers - self._firsts[index]


def _discounted_sums(rewards: np.ndarray, gamma: float) -> list[float]:
    return list(itertools.accumulate(rewards.tolist(), lambda total, reward: reward + gamma * total))


def _stacked(stacker: StackedObservations, observe: Observe, episodes: np.ndarray, times: np.ndarray) -> Any:
    """Stack frames as `VecFrameStack` does: oldest first, with zeros before an episode's start."""
    lags = range(stacker.n_stack - 1, -1, -1)
    frames = [observe(episodes, np.maximum(times - lag, 0)) for lag in lags]

    def stack(parts: list[np.ndarray], axis: int) -> np.ndarray:
        for lag, part in zip(lags, parts, strict=True):
            part[times < lag] = 0
        return np.concatenate(parts, axis)

    if not isinstance(frames[0], dict):
        return stack(frames, stacker.stack_dimension)
    stackers = stacker.sub_stacked_observations.items()
    return {key: stack([frame[key] for frame in frames], each.stack_dimension) for key, each in stackers}
