"""EnvPool is not a dependency, so these run only where it is installed."""

import gymnasium as gym
import numpy as np
import pytest

from canter.config.env_forms import name_of_env
from canter.config.spec import RunSpec
from canter.vec_env.sources import Source

envpool = pytest.importorskip("envpool")


def batch_of(env):
    return Source(RunSpec.of_env(name_of_env(env))).make({})


@pytest.mark.parametrize("wrap", [lambda env: env, gym.wrappers.vector.RecordEpisodeStatistics])
def test_each_env_plays_the_episodes_that_it_would_alone(wrap):
    def make(count, seed):
        return envpool.make_gymnasium("CartPole-v1", num_envs=count, seed=seed, max_episode_steps=12, num_threads=1)

    batch, alone = batch_of(wrap(make(3, 0))), [make(1, seed) for seed in range(3)]
    np.testing.assert_array_equal(batch.reset(), [env.reset()[0][0] for env in alone])
    endings = set()
    for actions in np.random.default_rng(0).integers(2, size=(200, 3)):
        step = batch.step(actions)
        for row, env in enumerate(alone):
            (observation,), *outcome, _ = env.step(actions[[row]])
            assert np.ravel(outcome).tolist() == [step.rewards[row], step.terminated[row], step.truncated[row]]
            if np.any(outcome[1:]):
                endings.add((bool(step.truncated[row]), len(step.last_observations)))
                np.testing.assert_array_equal(step.last_observations[row], observation)
                (observation,), _ = env.reset()
            np.testing.assert_array_equal(step.observations[row], observation)
    assert {(True, 1), (False, 1)} <= endings


def test_an_atari_game_goes_on_after_a_lost_life_and_keeps_its_true_score():
    batch = batch_of(envpool.make_gymnasium("MsPacman-v5", num_envs=2, episodic_life=True, reward_clip=True))
    batch.reset()
    steps = [batch.step(np.array([3, 2])) for _ in range(600)]
    assert [step.infos[0]["lost_life"] for step in steps if step.terminated[0]][:3] == [True, True, False]
    assert sum(step.scores[0] for step in steps) == 10 * sum(step.rewards[0] for step in steps) > 0
