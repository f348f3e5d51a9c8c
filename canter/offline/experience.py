"""A dataset as the policy sees it: through the run's vector layers, a batch at a time, so nothing is stored twice."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import (
    VecEnv,
    VecEnvWrapper,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
    unwrap_vec_normalize,
)

from canter.common.errors import SettingError
from canter.common.spaces import leaves_of
from canter.datasets.dataset import Dataset
from canter.offline.marwil import Samples
from canter.vec_env.layers import LAYERS_THAT_ONLY_WATCH, innermost_first

MOST_HELD_OUT_STEPS = 10_000  # that the held-out loss is taken over
VALUES_PER_BATCH = 2**22  # in a pass over the data
Observe = Callable[[np.ndarray, np.ndarray], Any]  # from episodes, and times within them, to a batch


class DatasetExperience:
    """Making it fits the envs' statistics to the data. Others may take their place until the first sample."""

    def __init__(
        self, dataset: Dataset, space: spaces.Space[Any], envs: VecEnv, gamma: float, held_out_share: float, seed: int
    ) -> None:
        """`space` is that of the raw observations."""
        self._data, self._gamma, self._normalizer = dataset, gamma, unwrap_vec_normalize(envs)
        self._paths = [leaf.path for leaf in leaves_of(space)]
        self._observations, self._actions = (
            envs.get_attr(f"{role}_adapter", 0)[0] for role in ("observation", "action")
        )
        self._starts = np.cumsum(dataset.lengths) - dataset.lengths
        self._batch_size = max(VALUES_PER_BATCH // spaces.flatdim(envs.observation_space), 1)
        # Whole episodes, since neighbouring steps are nearly alike.
        rng, count = np.random.default_rng(seed), len(dataset.lengths)
        held_out = min(max(round(held_out_share * count), held_out_share > 0), count - 1)
        self._held_out, self._learned = (_Steps(dataset, part) for part in np.split(rng.permutation(count), [held_out]))
        self._checked = rng.choice(len(self._held_out), min(len(self._held_out), MOST_HELD_OUT_STEPS), replace=False)
        self.held_out_episodes = held_out
        self._observe: Observe = self._raw
        for layer in innermost_first(envs):
            self._observe = self._through(layer, self._observe)

    def sample(self, count: int) -> Samples:
        return self._samples(*self._learned.at(np.random.randint(len(self._learned), size=count)))

    def held_out(self) -> Iterator[Samples]:
        for start in range(0, len(self._checked), self._batch_size):
            yield self._samples(*self._held_out.at(self._checked[start : start + self._batch_size]))

    def _samples(self, episodes: np.ndarray, times: np.ndarray) -> Samples:
        data, steps = self._data, self._starts[episodes] + times
        cut_short = np.flatnonzero(~data.terminated[episodes])
        lengths = data.lengths[episodes[cut_short]]
        return Samples(
            self._observe(episodes, times),
            self._actions.batch_to_policy([column[steps] for column in data.actions]),
            self._returns[steps],
            cut_short,
            self._observe(episodes[cut_short], lengths),
            self._gamma ** (lengths - times[cut_short]),
        )

    @functools.cached_property
    def _returns(self) -> np.ndarray:
        """Of rewards that are scaled as they would be online, so that the critic can be handed over."""
        returns = np.array(
            self._normalizer.normalize_reward(self._data.rewards) if self._normalizer else self._data.rewards
        )
        for episode in np.split(returns, self._starts[1:]):
            episode[::-1] = _discounted_sums(episode[::-1], self._gamma)
        return returns

    def _raw(self, episodes: np.ndarray, times: np.ndarray) -> Any:
        columns = [column[self._starts[episodes] + episodes + times] for column in self._data.observations]
        return self._observations.batch_to_policy(dict(zip(self._paths, columns, strict=True)))

    def _through(self, layer: VecEnvWrapper, inner: Observe) -> Observe:
        if isinstance(layer, VecFrameStack):
            return functools.partial(_stacked, layer.stacked_obs, inner)
        if isinstance(layer, VecTransposeImage):
            return lambda *rows: layer.transpose_observations(inner(*rows))
        if isinstance(layer, VecNormalize):
            self._fit(layer, inner)
            return lambda *rows: layer.normalize_obs(inner(*rows))
        if isinstance(layer, LAYERS_THAT_ONLY_WATCH):
            return inner
        raise SettingError("vec_env_wrapper", f"a dataset cannot pass the vec_env_wrapper {type(layer).__name__}.")

    def _fit(self, normalizer: VecNormalize, observe: Observe) -> None:
        learned, data = self._learned, self._data
        for start in range(0, len(learned) if normalizer.norm_obs else 0, self._batch_size):
            batch = observe(*learned.at(np.arange(start, min(start + self._batch_size, len(learned)))))
            is_dict = isinstance(normalizer.obs_rms, dict)
            for key, running in normalizer.obs_rms.items() if is_dict else [(None, normalizer.obs_rms)]:
                running.update(np.asarray(batch[key] if is_dict else batch, float))
        rewards = (data.rewards[self._starts[each] :][: data.lengths[each]] for each in learned.episodes)
        so_far = itertools.chain.from_iterable(_discounted_sums(each, normalizer.gamma) for each in rewards)
        normalizer.ret_rms.update(np.fromiter(so_far, float, len(learned)))


class _Steps:
    """Those of some episodes, numbered from 0."""

    def __init__(self, dataset: Dataset, episodes: np.ndarray) -> None:
        self.episodes, self._firsts = episodes, np.concatenate([[0], np.cumsum(dataset.lengths[episodes])])

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def at(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their episodes, and their times within those."""
        index = np.searchsorted(self._firsts, numbers, "right") - 1
        return self.episodes[index], numbers - self._firsts[index]


def _discounted_sums(rewards: np.ndarray, gamma: float) -> list[float]:
    return list(itertools.accumulate(rewards.tolist(), lambda total, reward: reward + gamma * total))


def _stacked(stacker: Any, observe: Observe, episodes: np.ndarray, times: np.ndarray) -> Any:
    """Oldest first, with zeros before an episode's start."""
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
