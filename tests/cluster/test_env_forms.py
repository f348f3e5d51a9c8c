import pytest
from harness import python

pytestmark = pytest.mark.cluster

SCRIPT = """
import canter, gymnasium as gym
from gymnasium.envs.classic_control import PendulumEnv

class Mine(PendulumEnv):
    pass

gym.register("Mine-v0", Mine, max_episode_steps=10)
for env in ("Mine-v0", lambda num_envs: gym.make_vec("Mine-v0", num_envs)):
    for where in ("dummy", "ray"):
        run = canter.train("a2c", env, 40, n_envs=2, vec_env=where, seed=0, engine="sb3", eval_episodes=1, verbose=0)
        print(round(run.test_score, 2))
"""


def test_a_scripts_id_and_its_vector_factory_reach_env_workers_on_ray(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    scores = python("script.py", cwd=tmp_path).stdout.split()
    assert scores[0] == scores[1]
    assert scores[2] == scores[3]
