import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

from canter.teleop.key_map import read_key_map, takeover_reward_of
from canter.teleop.takeover import TakeoverGuard


@pytest.mark.parametrize(
    ("env_id", "worst_step"), [("Pendulum-v1", -16.2737), ("MountainCar-v0", -1), ("MountainCarContinuous-v0", -0.1)]
)
def test_a_shipped_takeover_costs_at_least_the_worst_episode(env_id, worst_step):
    env = gym.make(env_id)
    keys = read_key_map(None, env_id, env.action_space)
    assert keys.takeover_reward <= worst_step * env.spec.max_episode_steps
    users_own = keys.model_copy(update={"takeover_reward": None})
    assert takeover_reward_of(users_own, env_id, has_failure_reward=False) == keys.takeover_reward


@given(st.lists(st.floats(-20, 20), min_size=1), st.booleans(), st.floats(-3000, 0), st.sampled_from([0, 0.9, 0.99, 1]))
def test_a_takeover_is_worth_no_more_than_any_episode_of_the_rewards_seen(rewards, terminates, penalty, gamma):
    guard = TakeoverGuard(gamma, rewards_change_later=False)
    for index, reward in enumerate(rewards, 1):
        guard.for_learner((0, reward, terminates and index == len(rewards), False, {}), is_takeover=False)
    _, paid, terminated, truncated, _ = guard.for_learner((0, penalty, True, False, {}), is_takeover=True)
    assert (terminated != truncated, paid <= penalty) == (True, True)
    if terminated:
        assert paid <= sum(reward * gamma**index for index, reward in enumerate(rewards)) + 1e-6
    else:  # the value of what follows is added to either
        assert all(paid <= reward for reward in rewards[: len(rewards) - terminates])
