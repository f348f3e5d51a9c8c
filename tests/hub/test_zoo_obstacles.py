"""The card offers RL Zoo only where the Zoo would play the agent as it was trained."""

import pytest
from harness import small_spec

from canter.common.spaces import RawSpaces
from canter.hub.zoo_files import zoo_obstacle
from canter.vec_env.single import make_env


@pytest.mark.parametrize(
    ("wrapper", "names_a_function"),
    [
        ({"gymnasium.wrappers.TransformReward": {"func": "np.tanh"}}, True),
        ({"gymnasium.wrappers.RecordEpisodeStatistics": {"stats_key": "not_a.module"}}, False),
    ],
)
def test_a_function_that_is_named_by_its_path_is_an_obstacle(wrapper, names_a_function):
    spec = small_spec(env="Pendulum-v1", env_wrapper=[wrapper])
    with make_env(spec) as env:
        obstacle = zoo_obstacle(spec, RawSpaces.of(env))
    assert "names a function" in obstacle if names_a_function else obstacle is None
