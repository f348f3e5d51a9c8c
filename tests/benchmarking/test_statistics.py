import numpy as np
import pytest
import scipy.stats

from canter.benchmarking.statistics import estimate, interquartile_mean, mean, probability_of_improvement, share_above


def tasks(*rows):
    return [np.array(row, float) for row in rows]


def test_the_interquartile_mean_ignores_a_quarter_at_each_end():
    assert interquartile_mean(*tasks([-1000, 2, 3, 7], [1, 4, 5, 1000])) == 3.5


def test_a_profile_counts_tasks_alike_and_strictly_above():
    profile = share_above(np.array([0, 0.5, 1]))
    assert profile(*tasks([0, 1], [0.5, 0.6, 0.7, 1])).tolist() == [0.75, 0.625, 0]


def test_the_probability_of_improvement_is_mann_whitneys():
    x, y = np.random.default_rng(0).integers(5, size=(2, 9))
    assert probability_of_improvement(x, y[:7]) == pytest.approx(scipy.stats.mannwhitneyu(x, y[:7]).statistic / 63)
    assert probability_of_improvement(*tasks([2, 3], [1, 1], [0, 1], [1, 1, 1])) == 0.75  # always, and ties


def test_the_bootstrap_redraws_seeds_and_never_tasks():
    assert estimate(mean, tasks([0, 0, 0], [10, 10, 10])) == (5, 5, 5)
    assert estimate(mean, tasks([0, 1], [10, 10])) == (5.25, 5, 5.5)


def test_the_interval_of_a_mean_is_the_normal_one():
    scores = np.random.default_rng(0).normal(size=400)
    _, low, high = estimate(mean, [scores])
    assert (low, high) == pytest.approx(scores.mean() + np.array([-1.96, 1.96]) * scores.std() / 20, abs=0.01)


def test_intervals_cover_the_truth_about_as_often_as_they_say():
    rng = np.random.default_rng(0)
    intervals = [estimate(interquartile_mean, [rng.normal(centre, 1, 15) for centre in (-1, 1)]) for _ in range(200)]
    assert 0.9 <= np.mean([low < 0 < high for _, low, high in intervals]) <= 0.99


def test_a_profiles_band_is_pointwise_and_one_seed_has_no_interval():
    band = estimate(share_above(np.array([-1, 0.5, 2])), tasks([0, 1]))
    assert [each.tolist() for each in band] == [[1, 0.5, 0], [1, 0, 0], [1, 1, 0]]
    assert estimate(mean, tasks([1], [2, 3])) == (1.75, None, None)
