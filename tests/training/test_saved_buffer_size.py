import pytest
from harness import record_of

import canter


def test_a_run_records_the_size_of_the_buffer_that_it_starts_from_and_so_resumes(tmp_path):
    options = {"learning_starts": 1000, "train_freq": 8, "eval_episodes": 0, "log_folder": tmp_path, "verbose": 0}
    first = canter.train("dqn", "CartPole-v1", 32, buffer_size=40, save_replay_buffer=True, **options)
    second = canter.train("dqn", "CartPole-v1", 32, trained_agent=first, **options)
    assert record_of(second.path)["spec"]["hyperparams"]["buffer_size"] == 40
    assert canter.resume(second, 48, verbose=0).step == 48
    with pytest.raises(canter.CanterError, match="has a buffer_size of 40"):
        canter.train("dqn", "CartPole-v1", 32, trained_agent=first, buffer_size=50, **options)
