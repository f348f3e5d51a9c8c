import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.atari_wrappers import AtariWrapper, MaxAndSkipEnv, WarpFrame
from stable_baselines3.common.env_util import unwrap_wrapper

import canter
from canter.common.errors import CanterError
from canter.config.request import Request
from canter.vec_env.single import make_env
from canter.vec_env.sources import Source
from canter.wrappers import FrameSkip

ale_py = pytest.importorskip("ale_py")
WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"


def spec_of(game, wrapper, vec_env="auto"):
    request = Request("ppo", game)
    request.override("test", {"env_wrapper": {WRAPPER: wrapper}})
    return request.spec(0, vec_env=vec_env)


@pytest.mark.parametrize("wrapper", [{}, {"frame_skip": 5, "action_repeat_probability": 0.25}], ids=str)
def test_each_step_equals_that_of_sb3s_wrapper_through_lost_lives_and_games(wrapper):
    game, random, games = "BreakoutNoFrameskip-v4", np.random.default_rng(0), 0
    ours, stock = make_env(spec_of(game, wrapper)), AtariWrapper(gym.make(game), **wrapper)
    assert "step" in vars(unwrap_wrapper(ours, MaxAndSkipEnv))
    np.testing.assert_equal(ours.reset(seed=1), stock.reset(seed=1))
    while games < 2:
        action = random.integers(4)
        step = ours.step(action)
        games += bool(step[4].pop("episode", None))
        np.testing.assert_equal(step, stock.step(action))
        if step[2]:
            np.testing.assert_equal(ours.reset(), stock.reset())


def test_car_racing_draws_once_for_each_frame_skip_and_steps_as_it_would(monkeypatch):
    pytest.importorskip("Box2D")
    request, drawn = Request("sac", "CarRacing-v3"), []
    request.override("test", {"env_wrapper": "canter.wrappers.FrameSkip", "env_kwargs": {"max_episode_steps": 62}})
    ours, stock = make_env(request.spec(0)), FrameSkip(gym.make("CarRacing-v3", max_episode_steps=62))
    np.testing.assert_equal(ours.reset(seed=1), stock.reset(seed=1))
    game = type(ours.unwrapped)
    for env in (ours, stock):
        env.step(np.float32([0, 1, 0]))  # Canter inspects each frame of an env's first step
    monkeypatch.setattr(game, "_render", lambda env, mode, draw=game._render: drawn.append(env) or draw(env, mode))
    for action in np.random.default_rng(0).uniform([-1, 0, 0], [1, 1, 0.1], (15, 3)).astype(np.float32):
        step = ours.step(action)
        np.testing.assert_equal(step[:4], stock.step(action)[:4])
    assert step[3]
    assert (drawn.count(ours.unwrapped), drawn.count(stock.unwrapped)) == (15, 58)


def test_a_wrapper_inside_the_frame_skip_sees_every_frame():
    env, frames = make_env(spec_of("PongNoFrameskip-v4", {})), []
    env.reset(seed=0)
    skipping, ale = unwrap_wrapper(env, MaxAndSkipEnv), env.unwrapped.ale
    skipping.env = gym.wrappers.TransformObservation(
        skipping.env, lambda frame: frames.append((frame == ale.getScreenRGB()).all()) or frame, None
    )
    env.step(0)
    assert frames == [True] * 4


def test_native_frames_equal_sb3s_where_colours_overlap():
    game = "MsPacmanNoFrameskip-v4"
    batch = Source(spec_of(game, {"noop_max": 0}, "native"), prefers_vector_form=True).make({}, 1)
    stock = WarpFrame(MaxAndSkipEnv(gym.make(game)))
    batch.reset(0), stock.reset(seed=0)
    for action in np.random.default_rng(0).integers(9, size=120):
        np.testing.assert_array_equal(batch.step(action[None]).observations[0], stock.step(action)[0])


def test_a_vector_env_that_hides_the_score_is_refused(tmp_path):
    options = {"n_timesteps": 5, "eval_episodes": 0, "log_folder": tmp_path}
    for arguments in ({}, {"reward_clipping": False, "episodic_life": True}):
        with pytest.raises(CanterError, match="hides the game's true score"):
            canter.train("a2c", ale_py.AtariVectorEnv("pong", 1, **arguments), **options)
    assert canter.train("a2c", ale_py.AtariVectorEnv("pong", 1, reward_clipping=False), **options).status == "finished"
