import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import canter
from canter.agent.evaluation import evaluate
from canter.config.spec import RunSpec
from canter.skills.look_ahead import LearnedWorld
from canter.skills.planner import plan
from canter.skills.runner import SkillRunner
from canter.skills.skill_set import SHIPPED, with_skills
from canter.skills.states import StateLayout

TASKS = ["PickPlace", "Reach", "Grasp", "Transfer", "Stack"]


def make(task="PickPlace", **arguments):
    return gym.make(f"{task}Bullet-v0", **arguments)


def after(env, *actions):
    return [env.step(np.float32(action)) for action in actions][-1][0]


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("task", TASKS)
def test_it_is_a_goal_env_whose_episodes_do_not_depend_on_earlier_ones(task):
    check_env((env := make(task)).unwrapped, skip_render_check=True)
    env.action_space.seed(0)
    actions, ends = [env.action_space.sample() for _ in range(15)], []
    for seed in (1, 2, 1):
        env.reset(seed=seed)
        ends.append(after(env, *actions))
    np.testing.assert_equal(ends[0], ends[2])
    goals = np.float32([[0.01, 0, 0], [0, 0.031, 0]])
    assert env.unwrapped.compute_reward(np.zeros((2, 3), np.float32), goals, [{}, {}]).tolist() == [0, -1]


def test_only_friction_holds_the_cube():
    def height_after(fingers, friction=1.0):
        env = make(in_hand=1)
        env.reset(seed=0)
        world = env.unwrapped.world
        world.bullet.changeDynamics(world._cubes[0], -1, lateralFriction=friction)
        lift, shake = [[0, 0, 1, fingers]] * 6, [[1, -1, 0, fingers], [-1, 1, 0, fingers]] * 2
        return after(env, *lift, *shake)["achieved_goal"][2]

    assert height_after(-1) > 0.27
    assert max(height_after(1), height_after(-1, friction=0.02)) < 0.03


def test_the_cube_starts_on_the_table_and_random_actions_seldom_succeed():
    env, successes = make(), 0
    env.action_space.seed(0)
    for seed in range(60):
        assert env.reset(seed=seed)[0]["achieved_goal"][2] == pytest.approx(0.02)
        successes += any(env.step(env.action_space.sample())[4]["is_success"] for _ in range(50))
    assert successes < 3


def test_the_image_shows_the_cube_move():
    env = make(in_hand=1, render_mode="rgb_array")
    env.reset(seed=3)

    def row_of_the_cube():
        red, green, _ = env.render().astype(int).transpose(2, 0, 1)
        return np.nonzero(red > 2 * green)[0].mean()

    before = row_of_the_cube()
    after(env, *[[0, 0, 1, -1]] * 2)
    assert row_of_the_cube() < before - 20


@pytest.mark.parametrize("skill", ["reach", "grasp", "transfer"])
def test_each_shipped_skill_solves_its_own_task(skill):
    agent = canter.load(SHIPPED / "pick_place_runs" / f"{skill}.zip")
    assert evaluate(agent, [agent.make_env(in_hand=0)], 40, seed=0).success_rate >= 0.9


@pytest.mark.parametrize("successor", ["regressor", "memory"])
def test_planning_over_the_shipped_models_solves_the_task(successor):
    np.random.seed(0)
    spec = RunSpec(algo="ddpg", env="PickPlaceBullet-v0", seed=0, n_timesteps=1, skillset="pick_place", look_ahead=True)
    env, packed, successes = make(), with_skills(spec).skills, 0
    states, runner = StateLayout(env.observation_space), SkillRunner(packed, None, env.action_space)
    world = LearnedWorld(packed, states, successor)
    for seed in range(15):
        observation, has_won, is_over = env.reset(seed=seed)[0], False, False
        runner.cancel()
        while not (has_won or is_over):
            if not runner.goes_on(observation) and (option := plan(world, states.row(observation), 3, 5, 0.5)):
                runner.start(*option, observation)
            observation, _, has_won, is_over, _ = env.step(runner.act(observation) if runner.active else np.zeros(4))
        successes += has_won
    assert successes >= 11


def seen_in(env, seed=0, **arguments):
    with gym.make(env, **arguments) as made:
        return made.reset(seed=seed)[0]


def green_in(image):
    return image[..., 1].astype(int) > 2 * image[..., 0].astype(int) + 20


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("env", ["PickPlaceBullet-v0", "ReachBullet-v0", "PointBullet-v0"])
@pytest.mark.parametrize(("camera", "state"), [("rgb", "full"), ("depth", "robot")])
def test_a_task_with_a_camera_keeps_gymnasiums_contract(env, camera, state):
    with gym.make(env, camera=camera, state=state, moving_camera=True, occluder=True, render_mode="rgb_array") as made:
        check_env(made.unwrapped, skip_render_check=True)
        assert made.unwrapped.render().shape == (300, 400, 3)


def test_a_camera_changes_no_physics():
    plain, seeing = gym.make("GraspBullet-v0"), gym.make("GraspBullet-v0", camera="rgb", moving_camera=True)
    plain.reset(seed=0), seeing.reset(seed=0)
    for action in np.random.default_rng(0).uniform(-1, 1, (15, 6)):
        assert (plain.step(action[:4])[0]["observation"] == seeing.step(action)[0]["observation"]).all()


def test_only_the_image_shows_a_hidden_goal_and_a_given_one_is_not_drawn():
    with gym.make("PointBullet-v0", camera_size=64) as env:
        starts = [(env.reset(seed=seed)[0], env.unwrapped.goal) for seed in range(30)]
    assert starts[0][0].keys() == {"observation", "image"}
    places = [
        (*np.argwhere(green).mean(0), *goal[:2]) for each, goal in starts if (green := green_in(each["image"])).any()
    ]
    assert len(places) > 25
    assert np.corrcoef(np.transpose(places))[[0, 1], [2, 3]].min() > 0.95
    assert not green_in(seen_in("PointBullet-v0", state="full")["image"]).any()


def test_depths_are_in_metres():
    depths = seen_in("ReachBullet-v0", camera="depth", camera_size=65)["image"]
    assert depths[32, 32, 0] == pytest.approx(0.7 + 0.06 / np.sin(np.radians(50)), abs=0.015)


def test_turning_the_camera_shows_what_the_occluder_hides():
    hidden = found = 0
    with gym.make("PointBullet-v0", occluder=True, moving_camera=True) as env:
        for seed in range(30):
            if not green_in(env.reset(seed=seed)[0]["image"]).any():
                observation = [env.step([0, 0, 0, 1, 0.5])[0] for _ in range(4)][-1]
                hidden, found = hidden + 1, found + green_in(observation["image"]).any()
    assert observation["camera"] == pytest.approx(np.radians([60, 80]))
    assert hidden >= 6
    assert found >= 0.8 * hidden


def test_pointing_is_judged_when_the_time_is_up():
    with gym.make("PointBullet-v0") as env:
        state = env.reset(seed=0)[0]["observation"]
        for step in range(10):
            observation, reward, terminated, truncated, info = env.step(
                (env.unwrapped.goal - state) / 0.05 + (step == 9)
            )
            state = observation["observation"]
            assert step != 8 or (info["is_success"] and reward > -0.05 and not terminated)
    assert (truncated, info["is_success"]) == (True, False)
    with pytest.raises(canter.CanterError, match="need camera"):
        gym.make("ReachBullet-v0", occluder=True)
