import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from harness import record_of
from stable_baselines3.common.buffers import ReplayBuffer

import canter
from canter.runs.replay_buffer import resize_replay_buffer


def test_a_run_records_the_size_of_the_buffer_that_it_starts_from_and_so_resumes(tmp_path):
    options = {"learning_starts": 1000, "train_freq": 8, "eval_episodes": 0, "log_folder": tmp_path, "verbose": 0}
    first = canter.train("dqn", "CartPole-v1", 32, buffer_size=40, save_replay_buffer=True, **options)
    second = canter.train("dqn", "CartPole-v1", 32, trained_agent=first, **options)
    assert record_of(second.path)["spec"]["hyperparams"]["buffer_size"] == 40
    assert canter.resume(second, 48, verbose=0).step == 48
    third = canter.train("dqn", "CartPole-v1", 32, trained_agent=first, buffer_size=50, **options)
    assert canter.resume(third, 48, verbose=0).step == 48


@pytest.mark.parametrize(("rows", "rewards", "place"), [(3, [4, 5, 6], (0, True)), (6, [3, 4, 5, 6, 0, 0], (4, False))])
def test_a_resized_buffer_keeps_its_newest_steps_in_order(rows, rewards, place):
    buffer = ReplayBuffer(4, Box(0, 9, (1,)), Discrete(2))
    for step in np.arange(7.0).reshape(7, 1):
        buffer.add(step, step + 1, np.zeros(1), step, np.zeros(1), [{}])
    assert resize_replay_buffer(buffer, rows)
    assert (buffer.rewards.ravel().tolist(), buffer.observations.ravel().tolist()) == (rewards, rewards)
    assert (buffer.pos, buffer.full) == place
    buffer.optimize_memory_usage = True
    assert not resize_replay_buffer(buffer, 2)
