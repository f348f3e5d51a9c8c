import re
import sys
import textwrap

import gymnasium as gym
import mine
import numpy as np
import pytest
from harness import small_spec

import canter
from canter.agent.evaluation import evaluate
from canter.config.env_lookup import find_env, nearest_version, replacement_for_retired
from canter.vec_env.single import make_env
from canter.vec_env.training_envs import make_training_envs

OWN_ENV = """
    import gymnasium as gym
    gym.register("Mine-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=7)
"""


@pytest.mark.parametrize(("env", "hidden"), [("CartPoleNoVel-v1", [1, 3]), ("PendulumNoVel-v1", [2])])
def test_a_novel_env_is_its_base_without_velocities(env, hidden):
    blind, base = gym.make(env), gym.make(env.replace("NoVel", ""))
    expected = base.reset(seed=0)[0]
    assert expected[hidden].all()
    expected[hidden] = 0
    np.testing.assert_array_equal(blind.reset(seed=0)[0], expected)


def test_a_missing_family_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "minigrid", None)
    with pytest.raises(canter.CanterError, match=r"'minigrid' extra. Install it with: pip install \"minigrid>="):
        find_env("MiniGrid-Nowhere-v0")
    monkeypatch.setitem(sys.modules, "Box2D", None)
    with pytest.raises(canter.CanterError, match=r'pip install "gymnasium\[box2d\]"'):
        find_env("LunarLanderNoVel-v3")


def test_a_retired_id_leads_to_the_nearest_living_one():
    retired = ["LunarLander-v2", "HalfCheetah-v3", "Reacher-v2", "CartPole-v0", "Unknown-v1"]
    assert list(map(replacement_for_retired, retired)) == [
        "LunarLander-v3",
        "HalfCheetah-v4",
        "Reacher-v4",
        "CartPole-v0",
        "Unknown-v1",
    ]


def test_a_retired_id_is_refused_with_the_one_to_use():
    with pytest.raises(canter.CanterError, match=r"retired Reacher-v2. Use Reacher-v4\."):
        find_env("Reacher-v2")


@pytest.mark.parametrize(
    ("env", "nearest"),
    [("Ant-v1", "Ant-v2"), ("Ant-v3", "Ant-v4"), ("Ant-v4", "Ant-v4"), ("Ant-v0+vae", "Ant-v9+vae"), ("An-v2", None)],
)
def test_the_nearest_version_is_of_the_same_env(env, nearest):
    assert nearest_version(env, ["default", "Ant-v2", "Ant-v4", "Ant-v9+vae", "AntMaze-v3"]) == nearest


def test_a_pybullet_walkers_first_episode_is_like_later_ones():
    env = make_env(small_spec(env="HopperBulletEnv-v0"))
    first, second = ((env.reset(seed=0), env.step(np.zeros(3))[1])[1] for _ in range(2))
    assert first == second


def test_your_env_is_found_in_the_current_folder_by_workers_and_by_eval(cli, tmp_path, request):
    request.addfinalizer(mine.forget)
    (tmp_path / "my_envs.py").write_text(textwrap.dedent(OWN_ENV))
    # The `canter` script does not have the current folder on Python's path.
    sys.path[:] = path = [folder for folder in sys.path if folder not in ("", ".")]
    flags = "--algo a2c --env Mine-v0 --gym-packages my_envs --vec-env subproc --engine sb3 -n 40 -params n_envs:2"
    assert cli("train", *flags.split())[0] == 0
    assert (tmp_path / "logs/a2c/Mine-v0_1/1.monitor.csv").read_text().count("\n7.0,7,") == 2
    sys.path[:] = path
    mine.forget()
    status, out, _ = cli("eval", "--episodes", 1)
    assert status == 0
    assert re.search(r"\d+ +7\.0 +7 *\n", out)  # the episode's seed, return and length


def test_an_import_error_inside_your_module_is_shown(cli, tmp_path):
    (tmp_path / "broken_envs.py").write_text("import a_missing_dependency")
    with pytest.raises(ModuleNotFoundError, match="a_missing_dependency"):
        cli("train", "--env", "broken_envs:Mine-v0")


def test_atari_is_preprocessed_and_scored_by_whole_games(tmp_path):
    pytest.importorskip("ale_py")
    run = canter.train(
        "a2c", "ALE/Breakout-v5", 500, n_envs=1, seed=0, log_folder=tmp_path, eval_episodes=1, n_steps=50
    )
    agent = canter.load(run)
    assert run.path.name == "ALE-Breakout-v5_1"
    assert make_training_envs(agent._spec, 1).observation_space == gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    env = agent.make_env()
    (game,) = evaluate(agent, [env], 1, seed=0, deterministic=False).episodes
    ale = env.unwrapped.ale
    assert (ale.lives(), game.length) == (0, pytest.approx(ale.getEpisodeFrameNumber(), abs=2))
    lengths = [int(row.split(",")[1]) for row in (run.path / "0.monitor.csv").read_text().splitlines()[2:]]
    assert min(lengths) > 450  # the frames of five lost lives; one takes about 100
