"""Learners that share a batch make the update of one learner that has all of it."""

import groups
import numpy as np
import pytest
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from toys import Aim

from canter.learners.statistics import SharedStatistics

QUICK = {"learning_rate": 0.01}
CASES = [
    *((algo, QUICK) for algo in ("ddpg", "td3", "sac", "tqc")),
    ("ppo", QUICK | {"env": "Aim-v0", "max_grad_norm": 0.1}),
    ("ppo", QUICK | {"env": "Aim-v0", "n_epochs": 20, "target_kl": 0.02}),
    ("a2c", QUICK | {"env": "Aim-v0", "normalize_advantage": True, "max_grad_norm": 0.1}),
]


@pytest.mark.parametrize(("engine", "size"), [("sb3", 2), ("sb3", 3), ("jax", 2)])
def test_learners_with_a_share_of_the_batch_make_the_update_of_one_with_all_of_it(engine, size):
    first, *others = groups.in_a_group(size, groups.learn_from_a_share, engine, CASES)
    for index, (algo, settings) in enumerate(CASES):
        alone = groups.updated("sb3", algo, settings)
        assert first[index].keys() == alone.keys()
        for name, array in alone.items():
            np.testing.assert_allclose(first[index][name], array, 1e-3, 2e-5, err_msg=f"{algo}: {name}")
            for other in others:
                np.testing.assert_array_equal(other[index][name], first[index][name], f"{algo}: {name}")
        if "target_kl" in settings:
            assert 0 < alone["policy.optimizer 0 step"] < settings["n_epochs"]


def test_shared_statistics_are_those_of_all_observations():
    rng, whole = np.random.default_rng(0), RunningMeanStd(shape=(2,))
    normalizers = [VecNormalize(DummyVecEnv([Aim])) for _ in range(3)]
    shared = list(map(SharedStatistics, normalizers))
    for _ in range(5):
        for rank, normalizer in enumerate(normalizers):
            batch = rng.normal(1e4 + 10 * rank, rank + 1, (rng.integers(1, 9), 2))
            normalizer.obs_rms.update(batch)
            whole.update(batch)
        news = sum(np.concatenate(each.news(), axis=None) for each in shared)
        for each, normalizer in zip(shared, normalizers, strict=True):
            each.merge(news)
            assert normalizer.obs_rms.count == pytest.approx(whole.count)
            np.testing.assert_allclose(normalizer.obs_rms.mean, whole.mean, 1e-12)
            np.testing.assert_allclose(normalizer.obs_rms.var, whole.var, 1e-6)
            assert (normalizer.ret_rms.mean, normalizer.ret_rms.var) == (0, 1)
