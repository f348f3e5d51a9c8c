"""Schedules and SB3's noise objects, from how they are written to what a run applies."""

import json
import math
import sys

import numpy as np
import pytest
import recipes
import torch
from harness import plain_python, small_spec, train_in
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise, VectorizedActionNoise
from stable_baselines3.common.utils import ConstantSchedule, FloatSchedule, LinearSchedule

import canter
from canter import CanterError
from canter.algos.arguments import constructor_arguments
from canter.algos.registry import ALGOS
from canter.config import objects
from canter.config.request import Request
from canter.config.settings_data import Exact, setting_to_data
from canter.config.typed_values import from_data
from canter.runs.checkpoint import read_checkpoint
from canter.tuning.space import apply, read_space

QUIET = {"eval_episodes": 0, "verbose": 0, "seed": 0, "policy_kwargs": {"net_arch": [4]}}
PPO = QUIET | {"n_steps": 8, "batch_size": 8, "n_epochs": 1, "n_envs": 1, "normalize": False}
TD3 = QUIET | {"learning_starts": 0, "batch_size": 4, "buffer_size": 100, "train_freq": 8, "gradient_steps": 2}
TD3 |= {"n_envs": 1, "normalize": False}


def spec_with(algo="td3", **settings):
    request = Request(algo, "toys:Aim-v0")
    request.override("the test", Exact(settings))
    return request.spec(0)


@pytest.fixture
def applied(monkeypatch):
    """The learning rates that torch's optimisers and the engine's bursts were given, without repeats."""
    from canter.algos.jax import off_policy_schedule, on_policy_updates

    rates = []

    def note(rate):
        rates.extend([] if rates[-1:] == [rate] else [rate])

    def burst(algorithm, states, hyperparams, *rest, run=on_policy_updates.run_burst):
        note(hyperparams.learning_rate)
        return run(algorithm, states, hyperparams, *rest)

    monkeypatch.setattr(on_policy_updates, "run_burst", burst)
    monkeypatch.setattr(off_policy_schedule, "run_burst", burst)
    step = sys.modules["torch.optim.adam"].adam
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "adam", lambda *a, lr, **k: note(lr) or step(*a, lr=lr, **k))
    return rates


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("lin_8", [8, 6, 4, 2, 0]),
        ("lin_8_to_4", [8, 7, 6, 5, 4]),
        ("lin_0_to_4", [0, 1, 2, 3, 4]),
        ("cos_8", [8, 6.828427, 4, 1.171573, 0]),
        ("cos_8e0_to_4.", [8, 7.414214, 6, 4.585786, 4]),
        ("8_warmup_0.5", [0, 4, 8, 8, 8]),
        ("8_warmup_50", [0, 4, 8, 8, 8]),
        ("8_warmup_200", [0, 1, 2, 3, 4]),
        ("lin_8_to_2_warmup_0.25", [0, 8, 6, 4, 2]),
        ("cos_8_warmup_0.25", [0, 8, 6, 2, 0]),
    ],
)
def test_a_schedule_has_these_values_at_each_quarter_and_holds_the_last(text, values):
    for algo, name in [("ppo", "learning_rate"), ("ppo", "clip_range"), ("ppo", "clip_range_vf"), ("ars", "delta_std")]:
        schedule = constructor_arguments(spec_with(algo, n_timesteps=100, **{name: text}))[name]
        got = [schedule(left) for left in (1, 0.75, 0.5, 0.25, 0, -0.5)]
        assert got == pytest.approx([*values, values[-1]], abs=2e-6)
        assert {type(value) for value in got} == {float}


def test_a_cosine_is_as_near_as_the_docs_say():
    schedule, left = constructor_arguments(spec_with(learning_rate="cos_1"))["learning_rate"], np.linspace(0, 1, 7919)
    assert np.abs(list(map(schedule, left)) - (1 - np.cos(np.pi * left)) / 2).max() < 2e-7


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("lin_-1", "not negative"),
        ("cos_1_to_-1", "not negative"),
        ("cos_0", "not all 0"),
        ("cos_1e999", "finite"),
        ("1_warmup_1.5", "fraction of the run"),
        ("warmup_0.1", "is not a schedule"),
        ("1_to_2", "is not a schedule"),
        ("recipes.fallin", "Did you mean 'falling'"),
        ("recipes.too_steep", r"too_steep\(0\) should be a number from 0 upwards, and is -0.5"),
        ("recipes.make_schedule", "is a function"),
        ("recipes.two_arguments", "should take one argument"),
        (recipes.Push, "is a class"),
        (LinearSchedule(1, -1, 1), "is -1"),
        ("LinearSchedule(1, 0, 0)", "end_fraction should be above 0"),
        ("LinearSchedule(1, 0)", "takes start, end, end_fraction"),
    ],
)
def test_a_bad_schedule_is_refused(value, message):
    with pytest.raises(CanterError, match=f"learning_rate: .*{message}"):
        constructor_arguments(spec_with(learning_rate=value))


@pytest.mark.parametrize(
    "forms",
    [
        ("lin_0.001", "linear_schedule(1e-3)", "lin_1e-3_to_0", LinearSchedule(1e-3, 0, 1)),
        ("lin_1e-3_to_1e-5", "LinearSchedule(1e-3, 1e-5, 1)", LinearSchedule(1e-3, 1e-5, 1.0)),
        ("cos_1e-3_warmup_1e3", "cos_0.001_to_0_warmup_1_000"),
        ("recipes.falling", "recipes:falling", recipes.falling),
        ("ConstantSchedule(val=0.5)", ConstantSchedule(0.5)),
    ],
)
def test_equal_schedules_are_stored_alike(forms):
    assert len({spec_with(learning_rate=form).model_dump_json() for form in forms}) == 1


def gaussian(sigma=0.5):
    return NormalActionNoise(np.zeros(1), np.full(1, sigma))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("learning_rate", LinearSchedule(1.0, 0.25, 0.5)),
        ("learning_rate", FloatSchedule(LinearSchedule(1.0, 0.25, 0.5))),
        ("learning_rate", FloatSchedule(0.5)),
        ("action_noise", NormalActionNoise(np.zeros(2, np.float32), np.array([0.1, 0.2]), np.float64)),
        ("action_noise", OrnsteinUhlenbeckActionNoise(np.zeros(2), np.ones(2), 0.3, 0.1, np.ones(2))),
        ("action_noise", VectorizedActionNoise(gaussian(), 2)),
    ],
)
def test_sb3s_objects_are_plain_data_that_config_yml_holds(name, value, tmp_path):
    from canter.runs.folder import RunFolder
    from canter.runs.zoo.side_files import write_settings

    spec = spec_with(**{name: value})
    assert objects.local_names_in(spec.hyperparams) == []
    copy = from_data(json.loads(spec.model_dump_json())["hyperparams"][name])
    assert (type(copy), repr(vars(copy))) == (type(value), repr(vars(value)))
    write_settings(run := RunFolder(tmp_path, "Aim-v0"), spec, "")
    assert Request("td3", spec.env, run.settings / "config.yml").spec(0) == spec


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("ppo", PPO | {"engine": "sb3"}),
        ("ppo", PPO | {"engine": "jax"}),
        ("td3", TD3 | {"engine": "sb3", "overlap": False}),
        ("td3", TD3 | {"engine": "jax", "overlap": False}),
        ("td3", TD3 | {"engine": "jax", "overlap": True}),
    ],
)
def test_each_update_has_its_rate_and_a_resume_goes_on_with_it(algo, settings, applied, cli):
    run = canter.train(algo, "toys:Aim-v0", 32, learning_rate="cos_0.08_warmup_16", **settings)
    assert applied == pytest.approx([0.04, 0.08, 0.04, 0], abs=1e-7)
    applied.clear()
    canter.resume(run, 64, verbose=0)
    assert applied == pytest.approx([0.04 + 0.04 * math.cos(math.pi * n / 6) for n in (3, 4, 5, 6)], abs=1e-7)


@pytest.mark.parametrize("engine", ["sb3", "jax"])
def test_a_users_schedule_is_not_asked_past_the_end(engine, applied, cli):
    canter.train("ppo", "toys:Aim-v0", 20, learning_rate=lambda left: 0.01 * left, engine=engine, **PPO)
    assert applied == pytest.approx([0.006, 0.002, 0])


def test_the_engine_moves_the_weights_as_sb3_does(cli):
    schedules = {"learning_rate": "cos_0.02_to_0.001_warmup_0.4", "clip_range": "lin_0.1_to_0.001"}
    # The usual offset saturates tanh, where Adam makes whole steps of rounding errors, with any learning rate.
    settings = PPO | schedules | {"n_epochs": 4, "env_kwargs": {"offset": 0.0}}
    runs = [canter.train("ppo", "toys:Aim-v0", 32, engine=engine, **settings) for engine in ("sb3", "jax")]
    stock, engine = (read_checkpoint(run.path / "Aim-v0.zip").weights for run in runs)
    torch.testing.assert_close(engine, stock, atol=1e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("algo", sorted(set(ALGOS) - {"skill_ddpg", "skill_dqn"}))
def test_every_algorithm_learns_with_a_closure(algo, tmp_path):
    env = "toys:Pick-v0" if algo.endswith(("dqn", "mask")) else "toys:Aim-v0"
    rate = setting_to_data("learning_rate", lambda left: 1e-3 * math.sqrt(left))  # which fails past the end
    fields = {"env_kwargs": {"masked": True}} if ALGOS[algo].masked else {}
    policy = ALGOS[algo].policy_for("Mlp")
    spec = small_spec({"learning_rate": rate}, algo=algo, env=env, n_timesteps=70, policy=policy, **fields)
    assert train_in(tmp_path, spec).record.status == "finished"


def test_plain_sb3_has_the_same_schedules_without_canter(cli):
    schedules = {"learning_rate": "cos_0.08_warmup_0.5", "clip_range": "lin_0.3_to_0.1"}
    run = canter.train("ppo", "toys:Aim-v0", 8, engine="jax", **schedules, **PPO)
    script = """
import sys
sys.modules["canter"] = None
from stable_baselines3 import PPO
model = PPO.load(sys.argv[1])
print([round(each(left), 6) for each in (model.lr_schedule, model.clip_range) for left in (0.75, 0.25, -1)])
"""
    assert plain_python("-c", script, run.path / "Aim-v0.zip").stdout == "[0.04, 0.04, 0.0, 0.25, 0.15, 0.1]\n"


def stored_actions(run):
    from stable_baselines3.common.save_util import load_from_pkl

    buffer = load_from_pkl(run.path / "replay_buffer.pkl")
    return buffer.actions[: buffer.pos, :, 0]


@pytest.mark.parametrize("engine", ["sb3", "jax"])
def test_a_noise_object_replaces_the_presets_noise_in_each_env(engine, cli):
    noise = VectorizedActionNoise(gaussian(), 2)
    noise.noises = [NormalActionNoise(np.full(1, mean), np.zeros(1)) for mean in (-5, 5)]
    settings = TD3 | {"n_envs": 2, "engine": engine, "save_replay_buffer": True}
    assert (
        stored_actions(canter.train("td3", "toys:Aim-v0", 16, action_noise=noise, **settings)).tolist() == [[-1, 1]] * 8
    )
    run = canter.train("td3", "toys:Aim-v0", 16, action_noise=recipes.Push(5), **settings)
    assert stored_actions(run).tolist() == [[1, 1]] * 8


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"action_noise": NormalActionNoise(np.zeros(2), np.ones(2))}, r"the actions' shape \(1,\)"),
        ({"action_noise": NormalActionNoise(0, 1)}, r"the actions' shape \(1,\)"),
        ({"action_noise": gaussian(-1)}, "sigma from 0 upwards"),
        ({"action_noise": VectorizedActionNoise(gaussian(), 3)}, "for 3 envs, and n_envs is 1"),
        ({"action_noise": "VectorizedActionNoise(NormalActionNoise(np.zeros(1), 1), 10**9)"}, "too many copies"),
        ({"action_noise": gaussian(), "noise": "ou_0.1"}, "action_noise or noise, not both"),
        ({"action_noise": 0.1}, "one of SB3's noise objects"),
    ],
)
def test_a_noise_object_that_does_not_fit_is_refused(settings, message, cli):
    with pytest.raises(CanterError, match=message):
        canter.train("td3", "toys:Aim-v0", 8, engine="sb3", **TD3, **settings)


def test_an_agent_plays_and_exports_without_its_schedule_and_noise(cli, monkeypatch):
    own = {"learning_rate": lambda left: 1e-3, "action_noise": recipes.Push(1)}
    run = canter.train("td3", "toys:Aim-v0", 8, engine="sb3", **own, **TD3)
    monkeypatch.setattr(objects, "_held", {})
    assert cli("eval", run.path, "--episodes", 1)[0] == 0
    assert cli("export", run.path, "-o", "policy.onnx")[0] == 0


def test_a_study_searches_a_schedules_height_or_chooses_among_schedules(tmp_path):
    def sampled(spec, description, value):
        (tmp_path / "space.yml").write_text(f"learning_rate: {description}")
        space = read_space(tmp_path / "space.yml", spec)[1]
        value = space["learning_rate"].choices[value] if type(value) is int else value
        return apply(spec, space, {"learning_rate": value}, "the space").hyperparams["learning_rate"]

    spec = spec_with(learning_rate="cos_0.5_to_0.125_warmup_0.1")
    assert sampled(spec, "{low: 0.1, high: 1}", 0.25) == "cos_0.25_to_0.0625_warmup_0.1"
    choices = "[1e-3, 1e-3_warmup_0.1, recipes.falling, linear_schedule(0.5)]"
    expected = [0.001, "0.001_warmup_0.1", "recipes.falling", "lin_0.5"]
    assert [sampled(spec, choices, index) for index in range(4)] == expected
    shipped = read_space(None, spec_with(learning_rate=recipes.falling, action_noise=gaussian()))[1]
    assert shipped.keys() & {"learning_rate", "noise_type", "noise_std", "gamma"} == {"gamma"}
