import numpy as np

from canter.engine.advantages import generalized_advantages


def test_advantages_stop_at_the_end_of_an_episode():
    rewards, values = np.array([[1.0], [2.0], [3.0]]), np.array([[0.0], [4.0], [1.0], [8.0]])
    advantages = generalized_advantages(rewards, values, np.array([[False], [True], [False]]), 0.5, 0.5)
    assert advantages.ravel().tolist() == [2.5, -2.0, 6.0]


def test_the_last_value_counts_unless_the_episode_ended():
    rewards, values = np.array([1.0, 2.0]), np.array([0.0, 4.0, 8.0])
    assert generalized_advantages(rewards, values, np.array([False, False]), 0.5, 0.5).tolist() == [3.5, 2]
    assert generalized_advantages(rewards, values, np.array([False, True]), 0.5, 0.5).tolist() == [2.5, -2]
