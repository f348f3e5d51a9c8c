from pathlib import Path

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
import torch
from gymnasium import spaces
from harness import record_of, small_spec, train_in

import canter
from canter.algos.jax.torch_random import TorchRandom
from canter.algos.policies.beta import BetaDistribution
from canter.engine.distributions import Beta
from canter.runs.checkpoint import read_checkpoint

SPACE = spaces.Box(np.float32([-2, 10]), np.float32([6, 10.5]))
OUTPUT = np.float32([[0, 3, 1, -2], [-40, 25, 4, 0.5]])
ACTIONS = np.float32([[-1.5, 10.4], [0.3, 10.45]])
ALPHA, BETA = np.split(1 + np.logaddexp(OUTPUT.astype(float), 0), 2, axis=1)
SCIPY = scipy.stats.beta(ALPHA, BETA, loc=SPACE.low, scale=SPACE.high - SPACE.low)
MODE = SPACE.low + (SPACE.high - SPACE.low) * (ALPHA - 1) / (ALPHA + BETA - 2)


def in_torch(output=OUTPUT):
    return BetaDistribution(SPACE).proba_distribution(torch.tensor(output))


def on_the_engine(output=OUTPUT):
    return Beta(output, SPACE.low, SPACE.high - SPACE.low)


def test_log_probability_and_entropy_are_scipys():
    expected = SCIPY.logpdf(ACTIONS).sum(1), SCIPY.entropy().sum(1)
    np.testing.assert_allclose((in_torch().log_prob(torch.tensor(ACTIONS)), in_torch().entropy()), expected, atol=1e-4)
    for array in (np.asarray, jnp.asarray):
        ours = on_the_engine(array(OUTPUT))
        np.testing.assert_allclose((ours.log_prob(array(ACTIONS)), ours.entropy(None)), expected, atol=1e-4)


def test_alpha_and_beta_stay_above_1_and_the_mode_is_played():
    assert (in_torch().unit.concentration1 > 1).all()
    np.testing.assert_allclose(in_torch().get_actions(deterministic=True), MODE, atol=1e-4)
    assert in_torch(np.full((1, 4), -200, np.float32)).mode().tolist() == [[2, 10.25]]


def test_draws_follow_it_and_even_a_bound_has_a_finite_log_probability():
    torch.manual_seed(0), np.random.seed(0)
    many = OUTPUT[:1].repeat(3000, axis=0)
    for draws in (in_torch(many).sample().numpy(), on_the_engine(many).sample(TorchRandom())):
        assert scipy.stats.kstest(SCIPY.cdf(draws[:, None])[:, 0], "uniform").pvalue.min() > 0.01
    bounds = np.array([SPACE.low, SPACE.high])
    assert np.isfinite([in_torch().log_prob(torch.tensor(bounds)), on_the_engine().log_prob(bounds)]).all()


@pytest.mark.parametrize("engine", ["sb3", "jax"])
def test_the_choice_is_saved_and_replaces_a_presets_gsde(engine, cli):
    flags = "-n", 64, "--engine", engine, "--eval-episodes", 1, "-params", "policy:BetaPolicy", "n_steps:16"
    status, out, _ = cli("train", "--algo", "ppo", "--env", "Pendulum-v1", *flags)
    assert (status, "use_sde is off" in out) == (0, True)
    run = "logs/ppo/Pendulum-v1_1"
    assert (record_of(run)["engine"], record_of(run)["spec"]["policy"]) == (engine, "BetaPolicy")
    assert "log_std" not in read_checkpoint(Path(run, "best_model.zip")).weights
    agent = canter.load(run)
    draws = np.array([agent.act(np.ones(3), deterministic=False) for _ in range(200)])
    assert 1 < draws.max() < 2
    assert -2 < draws.min() < -1
    assert cli("train", "--algo", "a2c", "--init-from", run, "-n", 10, "--engine", "sb3")[0] == 0


@pytest.mark.parametrize(
    ("space", "why"),
    [
        (spaces.Box(-np.inf, 1, (1,)), "are unbounded"),
        (spaces.Box(0, np.finfo(np.float32).max, (1,)), "are unbounded"),
        (spaces.Box(0, 3, (1,), int), "not a Box of real numbers"),
        (spaces.Discrete(3), "not a Box of real numbers"),
    ],
)
def test_other_actions_are_refused(space, why, tmp_path, monkeypatch):
    def make():
        (env := gym.make("toys:Aim-v0")).action_space = space
        return env

    monkeypatch.setitem(gym.registry, "Odd-v0", gym.envs.registration.EnvSpec("Odd-v0", make))
    with pytest.raises(canter.CanterError, match=f"BetaPolicy needs bounded actions.*{why}"):
        train_in(tmp_path, small_spec(algo="ppo", env="Odd-v0", policy="BetaPolicy"))
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["sb3", "jax"])
@pytest.mark.parametrize(("algo", "n_steps"), [("ppo", 64), ("a2c", 8)])
def test_it_learns_a_known_optimum(algo, n_steps, engine, tmp_path):
    fields = {"algo": algo, "engine": engine, "policy": "BetaPolicy", "normalize": {"norm_reward": False}}
    spec = small_spec(
        {"n_steps": n_steps, "gamma": 0.5, "learning_rate": 5e-3}, n_timesteps=8000, eval_episodes=20, **fields
    )
    assert train_in(tmp_path, spec).test.mean_return > -2.5  # -5 for the best constant action
