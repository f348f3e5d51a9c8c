"""Noise, by its statistics; LayerNorm; and prioritised replay."""

from types import SimpleNamespace

import crates
import gymnasium as gym
import numpy as np
import pytest
import torch
import toys
from harness import record_of, small_spec, train_in

import canter
from canter.algos.buffers.prioritized import PrioritizedReplayBuffer
from canter.algos.exploration.noise import explorers_for, parameter_noise_of
from canter.algos.registry import ALGOS
from canter.config.noise import Noise, parse_noise
from canter.skills.selector import SelectorActions
from canter.training.outputs import Outputs
from canter.training.train import train

BOX = gym.spaces.Box(-1, 1, (2,))


@pytest.fixture(autouse=True)
def _seeded():
    np.random.seed(0)


def explorer(text, n_envs, space=BOX):
    (only,) = explorers_for(parse_noise(text), space, n_envs, None)
    return only


def watched(folder, spec, look):
    return train(spec, Outputs(log_folder=folder), [toys.Call(look)])


def test_names_are_matched_whole_and_the_last_action_noise_holds():
    assert parse_noise("none") == Noise()
    assert parse_noise("pepsnorm_0.01_0.2") == Noise("pepsnorm", 0.01, 0.2)
    assert parse_noise("normal_1, adaptive-param_0.3 ,ou_2e-1,none") == Noise("ou", 0.2, 0, 0.3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--noise-type", "xepsnorm_0.1_0.2"], "--noise-type: noise: there is no noise 'xepsnorm'"),
        (["--noise-type", "normal"], "like normal_0.1"),
        (["--noise-type", "normal_0,1"], "there is no noise '1'"),
        (["--noise-type", "ou_-1"], "like ou_0.2"),
        (["--noise-type", "epsnorm_0.1_2"], "is a chance"),
        (["--noise-type", "pepsnorm_0.1_0.2"], "pepsnorm is for skill_ddpg"),
        (["--noise-type", "ou_1", "--algo", "ppo"], "ppo takes no noise"),
        (["-params", "noise:ou_1", "noise_std:1"], "not both"),
        (["--noise-type", "ou_1", "-params", "noise_std:1"], "not both"),
        (["--noise-type", "ou_1", "-params", "action_noise:NormalActionNoise(np.zeros(1), np.ones(1))"], "not both"),
        (["-params", "hand_over_std:0.5"], "hand_over_std is for --init-from"),
        (["-params", "layer_norm:true", "--algo", "ppo"], "ppo has no layer_norm"),
        (["-params", "prioritized_replay:true"], "prioritized_replay is for dqn"),
        (["--eval-env", "MountainCarContinuous-v0"], "eval_env must leave the env's spaces"),
    ],
)
def test_mistakes_are_named(words, message, cli):
    status, _, err = cli("train", "--algo", "td3", "--env", "Pendulum-v1", "--engine", "sb3", "-n", 5, *words)
    assert (status, message in err) == (2, True)


@pytest.mark.parametrize("words", [["--noise-type", "none"], ["-params", "noise:none"]])
def test_noise_replaces_a_presets_noise_type(words, cli):
    cli("train", "--algo", "td3", "--env", "Pendulum-v1", "-n", 1, "--eval-episodes", 1, *words)
    assert record_of("logs/td3/Pendulum-v1_1")["spec"]["noise_type"] is None


def test_the_flag_for_parameter_noise_keeps_a_noise_object(cli):
    noises = "--noise-type", "adaptive-param_0.2", "-params", "action_noise:NormalActionNoise(np.zeros(1), np.ones(1))"
    assert cli("train", "--algo", "td3", "--env", "Pendulum-v1", "-n", 1, "--eval-episodes", 0, *noises)[0] == 0
    spec = record_of("logs/td3/Pendulum-v1_1")["spec"]
    assert (spec["noise"], bool(spec["hyperparams"]["action_noise"])) == ("adaptive-param_0.2", True)


def added_noise(folder, n_envs, steps, **fields):
    """What a run adds to its actor's actions, shaped (steps, envs), and where episodes ended."""
    added, dones = [], []

    def look(callback):
        policy = callback.model.policy
        clean = policy.scale_action(policy.predict(callback.model._last_obs)[0])
        added.append((callback.locals["buffer_actions"] - clean)[:, 0])
        dones.append(callback.locals["dones"])

    fields |= {"n_envs": n_envs, "n_timesteps": n_envs * steps, "eval_freq": -1}
    watched(folder, small_spec({"learning_starts": 0, "gradient_steps": 0}, **fields), look)
    return np.array(added), np.array(dones)


@pytest.mark.parametrize(("noise", "noise_type"), [("normal_0.1", "normal"), ("ou_0.1", "ornstein-uhlenbeck")])
def test_both_forms_give_the_same_noise(noise, noise_type, tmp_path):
    forms = {"noise": noise}, {"noise_type": noise_type, "noise_std": 0.1}
    ours, zoos = (added_noise(tmp_path, 2, 10, **form)[0] for form in forms)
    assert ours.all()
    np.testing.assert_array_equal(ours, zoos)


def test_normal_noise_is_each_envs_own(tmp_path):
    added, _ = added_noise(tmp_path, 4, 600, noise="normal_0.1")
    np.testing.assert_allclose(np.cov(added.T), 0.01 * np.eye(4), atol=2e-3)


@pytest.mark.parametrize("engine", ["sb3", "jax"])
@pytest.mark.parametrize("form", [{"noise": "fading_0.2"}, {"noise_type": "fading", "noise_std": 0.2}])
def test_fading_noise_falls_to_zero_over_the_run(engine, form, tmp_path):
    added, _ = added_noise(tmp_path, 8, 200, engine=engine, **form)
    assert np.reshape(added, (4, -1)).std(axis=1) == pytest.approx([0.176, 0.126, 0.076, 0.029], rel=0.12)


@pytest.mark.parametrize(("remaining", "std"), [(1, 0.4), (0.5, 1.2), (0, 2), (-0.1, 2)])
def test_smooth_noise_has_its_scale_from_the_first_step(remaining, std):
    noise, model = explorer("smooth_0.4_2", 2000), SimpleNamespace(_current_progress_remaining=remaining)
    first, *_, last = (noise.act(model, np.ones((2000, 2))) for _ in range(20))
    assert (first.std(), last.std(), last.mean()) == pytest.approx((std, std, 1), rel=0.08)


def test_smooth_noise_lasts_until_its_own_episode_ends():
    noise, model = explorer("smooth_1_1", 4000), SimpleNamespace(_current_progress_remaining=1)
    before = noise.act(model, np.zeros((4000, 2)))
    noise.after_step(model, np.arange(4000) < 2000)
    products = before * noise.act(model, np.zeros((4000, 2)))
    assert (products[:2000].mean(), products[2000:].mean()) == pytest.approx((0, 0.85), abs=0.06)


def test_ou_noise_wanders_and_starts_from_zero_with_its_own_episode(tmp_path):
    added, dones = added_noise(
        tmp_path, 16, 150, noise="ou_0.2", env="Pendulum-v1", env_kwargs={"max_episode_steps": 25}
    )
    assert added[dones].std() == pytest.approx(0.02 * np.sqrt(np.sum(0.9985 ** (2 * np.arange(25)))), rel=0.2)
    assert added[1:][dones[:-1]].std() == pytest.approx(0.02, rel=0.2)
    assert (added[1:] - 0.9985 * added[:-1])[~dones[:-1]].std() == pytest.approx(0.02, rel=0.05)


def test_epsnorm_replaces_whole_actions():
    actions = explorer("epsnorm_0.01_0.2", 1).act(None, np.full((20_000, 2), 5.0))
    is_random = actions < 2
    assert (is_random[:, 0] == is_random[:, 1]).all()
    figures = is_random.mean(), actions[~is_random].std(), actions[is_random].std()
    assert figures == pytest.approx((0.2, 0.01, 3**-0.5), rel=0.05)


def test_pepsnorm_keeps_the_selector_one_hot():
    noise = explorer("pepsnorm_0.01_0.2", 1, SelectorActions(crates.Throw().action_space))
    actions = noise.act(None, np.tile([1.0, 0, 5, 5], (20_000, 1)))
    is_random = actions[:, 2] < 2
    assert {tuple(row) for row in actions[~is_random, :2]} == {(1, 0)}
    assert {tuple(row) for row in actions[is_random, :2]} == {(1, 0), (0, 1)}
    figures = (
        is_random.mean(),
        actions[is_random, 1].mean(),
        actions[~is_random, 2:].std(),
        actions[is_random, 2:].std(),
    )
    assert figures == pytest.approx((0.2, 0.5, 0.01, 3**-0.5), rel=0.05)


@pytest.mark.parametrize("engine", ["sb3", "jax"])
def test_parameter_noise_holds_for_an_episode_and_combines_with_action_noise(engine, tmp_path):
    steps, fields = [], {"engine": engine, "n_envs": 2, "n_timesteps": 600, "layer_norm": True}
    spec = small_spec({"learning_starts": 0, "gradient_steps": 0}, noise="adaptive-param_0.1,normal_0.01", **fields)

    def look(callback):
        copies, seen = parameter_noise_of(callback.model)._copies, callback.model._last_obs
        actor = dict(callback.model.actor.state_dict())
        shifts = [
            {name: part - actor[name] for name, part in each._policy.actor.state_dict().items()} for each in copies
        ]
        added = callback.locals["buffer_actions"][0] - copies[0].act(seen[:1])[0]
        steps.append((shifts, added, callback.locals["dones"][0]))

    watched(tmp_path, spec, look)
    first, second = (np.array([shifts[env]["mu.0.weight"].ravel() for shifts, *_ in steps]) for env in (0, 1))
    assert (first[1:] != first[:-1]).any(axis=1).tolist() == [ended for *_, ended in steps[:-1]]
    assert (first.std(), np.corrcoef(first.ravel(), second.ravel())[0, 1]) == pytest.approx((0.1, 0), abs=0.05)
    assert not any(shifts[0][name].any() for shifts, *_ in steps for name in ("mu.1.weight", "mu.1.bias"))  # LayerNorm
    assert np.std([added for _, added, _ in steps]) == pytest.approx(0.01, rel=0.2)


def test_parameter_noise_adapts_to_its_distance(tmp_path):
    settings, scales, models = {"learning_rate": 0, "gradient_steps": 50, "batch_size": 16}, [], []
    fields = {"engine": "jax", "normalize": True, "layer_norm": True, "n_timesteps": 400}

    def look(callback):
        scales.append(parameter_noise_of(callback.model).scale)
        models.append(callback.model)

    watched(tmp_path, small_spec(settings, noise="adaptive-param_0.05", **fields), look)
    assert (scales[0], set(np.round(np.diff(np.log(scales)) / np.log(1.01)))) == (0.05, {-1, 0, 1})
    distances = [parameter_noise_of(models[0]).measure_distance(models[0]) for _ in range(200)]
    assert scales[-1] < 0.025
    assert np.median(distances) == pytest.approx(0.05, rel=0.2)


@pytest.mark.parametrize("algo", ["ddpg", "sac"])
def test_layer_norm_is_in_the_actor_and_the_critics_of_every_form_of_the_agent(algo, tmp_path, cli):
    run = train_in(tmp_path, small_spec({"policy_kwargs": {"net_arch": [8, 6]}}, algo=algo, layer_norm=True)).run
    stock = ALGOS[algo].model_class.load(run.final_model)
    for network in (stock.actor, stock.critic.q_networks[0], stock.critic_target.q_networks[0]):
        assert [each.normalized_shape for each in network.modules() if isinstance(each, torch.nn.LayerNorm)] == [
            (8,),
            (6,),
        ]
    seen = np.float32([51, 0])
    assert canter.load(run.final_model).act(seen) == pytest.approx(stock.predict(seen, deterministic=True)[0], abs=1e-5)
    assert cli("export", run.path)[0] == 0


def test_transitions_are_drawn_by_their_priorities_and_weighted_against_them():
    buffer = PrioritizedReplayBuffer(20, BOX, gym.spaces.Discrete(2), n_envs=2, alpha=0.5, eps=1e-9)

    def add(step):
        rewards = np.array([2 * step, 2 * step + 1])
        buffer.add(np.zeros((2, 2)), np.zeros((2, 2)), np.zeros(2), rewards, np.zeros(2), [{}, {}])

    add(0), add(1)
    buffer.prioritize(np.arange(4), np.array([1, -4, 16, 0]))
    add(2)  # at the highest priority
    numbers, weights = buffer.draw(30_000, beta=0.5)
    np.testing.assert_allclose(np.bincount(numbers) / 30_000, np.array([1, 2, 4, 0, 4, 4]) / 15, atol=0.01)
    assert [weights[numbers == number][0] / weights[numbers == 0][0] for number in (1, 2)] == pytest.approx(
        [2**-0.5, 0.5]
    )
    assert (buffer.transitions(numbers, None).rewards.numpy() == numbers).all()


def test_prioritised_dqn_learns_and_its_buffer_carries_over(tmp_path):
    settings = {"gamma": 0, "learning_rate": 0.02, "train_freq": 1, "exploration_fraction": 1}
    fields = {"algo": "dqn", "env": "toys:Pick-v0", "prioritized_replay": True, "save_replay_buffer": True}
    outcome, seen = train_in(tmp_path, small_spec(settings, n_timesteps=200, **fields)), []
    assert outcome.test.mean_return == 10
    spec = small_spec(settings, n_timesteps=1, trained_agent=str(outcome.run.final_model), **fields)
    watched(tmp_path, spec, lambda callback: seen.append(np.count_nonzero(callback.model.replay_buffer.priorities)))
    assert seen == [200]


def test_another_env_gives_the_scores(cli):
    words = ["--algo", "a2c", "--env", "toys:Pick-v0", "--eval-env", "toys:Recall-v0", "-n", 10, "--eval-episodes", 20]
    cli("train", *words)
    returns = np.load("logs/a2c/Pick-v0_1/evaluations.npz")["results"][0]
    assert set(returns) <= {0, 1, 9, 10}  # one blind action nine times over
    assert f"return {returns.mean():.1f}" in (out := cli("eval", "--seed", "evaluation")[1])
    assert "on Recall-v0" in out
