import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from harness import small_spec

import canter
from canter.agent.evaluation import evaluate
from canter.agent.heuristics import Heuristic
from canter.envs.sensor.env import greedy, visible_greedy
from canter.envs.sensor.orbits import EARTH_RADIUS, MU, propagate, sample_orbits
from canter.envs.sensor.site import Site

ENV = "SensorTasking-v0"


def play(policy, seed=0, steps=480, **arguments):
    env = gym.make(ENV, **arguments)
    env.reset(seed=seed)
    for _ in range(steps):
        _, reward, terminated, truncated, info = env.step(policy(None, env))
        yield env.unwrapped, reward, terminated, info
        if terminated or truncated:
            return


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize(("count", "observation", "width"), [(10, "state", 120), (20, "aer", 80), (40, "state", 480)])
def test_it_is_a_gymnasium_env(count, observation, width):
    env = gym.make(ENV, rso_count=count, observation=observation).unwrapped
    check_env(env, skip_render_check=True)
    assert (env.observation_space.shape, env.action_space.n) == ((width,), count)


def test_orbits_keep_their_energy_and_angular_momentum_and_clear_the_earth():
    def energies(states):
        return np.square(states[:, 3:]).sum(1) / 2 - MU / np.linalg.norm(states[:, :3], axis=1)

    first = states = sample_orbits(np.random.default_rng(0), 300)
    for _ in range(480):
        states = propagate(states, 20)
        assert np.linalg.norm(states[:, :3], axis=1).min() > EARTH_RADIUS + 299
    np.testing.assert_allclose(energies(states), energies(first), rtol=1e-6)
    np.testing.assert_allclose(*(np.cross(each[:, :3], each[:, 3:]) for each in (states, first)), atol=0.05)


def test_a_circular_orbit_closes_after_keplers_period():
    start = np.array([7000, 0, 0, 0, math.sqrt(MU / 7000), 0])
    np.testing.assert_allclose(propagate(start, math.tau * math.sqrt(7000**3 / MU)), start, atol=0.01)


def test_the_site_sees_what_is_overhead_and_to_the_north():
    site = Site(1234.0)
    assert site.measure(site.position[None] * 2)[0, 1:] == pytest.approx([math.pi / 2, EARTH_RADIUS + 0.02])
    pole_star = site.measure(np.array([[0, 0, 1e12]]))
    assert np.degrees(pole_star[0, :2]) == pytest.approx([0, 38.83], abs=1e-4)


@pytest.mark.parametrize("step", [5, 30, 100])
def test_the_filters_errors_are_as_large_as_they_believe(step):
    """A consistent filter's squared, normalised error averages its six dimensions."""
    errors = []
    for seed in range(20):
        *_, (env, *_) = play(greedy, seed, step, reward="trinary")
        miss = (env.filters.means - env.truth)[..., None]
        errors += list((miss.mT @ np.linalg.solve(env.filters.covariances, miss)).flat)
    assert 5 < np.mean(errors) < 7  # four standard errors of 200 chi-squared values


def test_the_three_rewards():
    jones, shaped, trinary = (list(play(greedy, reward=name)) for name in ("jones", "shaped", "trinary"))
    assert [reward for _, reward, *_ in jones] == [0] * (len(jones) - 1) + [1]
    assert jones[-1][3]["largest_error"] < 30 <= jones[-2][3]["largest_error"]
    assert [reward for _, reward, *_ in shaped] == pytest.approx(
        [1 / 480] * (len(jones) - 1) + [1 - (len(jones) - 1) / 480]
    )
    assert (len(trinary), trinary[0][1], trinary[-1][1]) == (480, pytest.approx(0.55), 1)

    *before, (_, last, terminated, info) = play(lambda *_: 0, reward="shaped")
    assert (before[5][1], info["is_success"], terminated, last) == (
        -1 / 480,
        False,
        info["largest_error"] > 5000,
        0 if terminated else -1 / 480,
    )


def test_an_object_below_the_mask_is_not_measured():
    env = gym.make(ENV, obs_limit=15, rso_count=40).unwrapped
    env.reset(seed=0)
    masks = env.action_masks()
    hidden, visible = masks.argmin(), visible_greedy(None, env)
    assert (masks[hidden], masks[visible]) == (False, True)
    env.step(visible)
    env.step(hidden)
    assert env.filters.position_variances[visible] < 1000 < 30_000 < env.filters.position_variances[hidden]


def test_greedy_beats_its_noisy_self_which_beats_random():
    spec = small_spec(env=ENV)
    players = Heuristic(spec, "greedy"), Heuristic(spec, "greedy", 0.25), Heuristic(spec, "random")
    best, noisy, random = (np.mean(evaluate(each, [each.make_env()], 30, seed=0).lengths) for each in players)
    assert best < noisy < random / 1.5


def test_the_sky_plot_changes_and_enjoy_records_it(cli, tmp_path):
    first, *_, last = (env.render() for env, *_ in play(greedy, render_mode="rgb_array"))
    assert (first.dtype, first.shape[2], (first != last).mean() > 0.001) == (np.uint8, 3, True)
    assert cli("enjoy", "--env", ENV, "--policy", "greedy", "--gif", "sky.gif", "-n", 5)[0] == 0
    assert (tmp_path / "sky.gif").stat().st_size > 1000


@pytest.mark.parametrize("arguments", [{"rso_count": 0}, {"reward": "jonse"}, {"obs_limit": 90}, {"rso_cuont": 5}])
def test_bad_arguments_are_named(arguments):
    with pytest.raises(canter.CanterError, match=next(iter(arguments))):
        gym.make(ENV, **arguments)
