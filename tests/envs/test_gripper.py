import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import canter
from canter.agent.evaluation import evaluate
from canter.agent.skills import SkillRunner
from canter.config.spec import RunSpec
from canter.skills.look_ahead import LearnedWorld
from canter.skills.planner import plan
from canter.skills.sets import SHIPPED, with_skills
from canter.skills.states import States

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
        return after(env, *[[0, 0, 1, fingers]] * 6, *[[1, -1, 0, fingers], [-1, 1, 0, fingers]] * 2)["achieved_goal"][
            2
        ]

    assert height_after(-1) > 0.27
    assert max(height_after(1), height_after(-1, friction=0.02)) < 0.03


def test_the_cube_starts_on_the_table_and_random_actions_seldom_succeed():
    env, successes = make(), 0
    env.action_space.seed(0)
    for seed in range(60):
        assert env.reset(seed=seed)[0]["achieved_goal"][2] == pytest.approx(0.02)
        successes += any(env.step(env.action_space.sample())[4]["is_success"] for _ in range(50))
    assert successes < 3


def test_the_picture_shows_the_cube_move():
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
    states, runner = States(env.observation_space), SkillRunner(packed, None, env.action_space)
    world = LearnedWorld(packed, states, successor)
    for seed in range(15):
        observation, has_won, is_over = env.reset(seed=seed)[0], False, False
        runner.call_off()
        while not (has_won or is_over):
            if not runner.goes_on(observation) and (option := plan(world, states.row(observation), 3, 5, 0.5)):
                runner.start(*option, observation)
            observation, _, has_won, is_over, _ = env.step(runner.act(observation) if runner.active else np.zeros(4))
        successes += has_won
    assert successes >= 11
