"""Networks that are not SB3's MLP, against stock SB3."""

import json

import extractors
import networks
import numpy as np
import pytest
import torch
import toys
from harness import small_spec, train_in
from meddling import Meddler, read_gradients
from parity import ENGINES, InStep, assert_same_training, build, learn, policy
from stable_baselines3 import PPO
from torch import nn

import canter

DENSE = policy(features_extractor_class=networks.Dense)
RESIDUAL = policy(features_extractor_class=extractors.Residual)
IDLE = policy(
    features_extractor_class=extractors.PartlyIdle,
    optimizer_class=torch.optim.AdamW,
    optimizer_kwargs={"weight_decay": 1},
)
CASES = {
    "ppo with every layer and a shared extractor": ("ppo", {"policy_class": networks.Mixed, **DENSE}),
    "a2c with an extractor for each key, one for the actor and one for the critic": (
        "a2c",
        {
            "env": "AimInDict-v0",
            **policy(features_extractor_class=networks.DenseForEachKey, share_features_extractor=False),
        },
    ),
    "dqn with an extractor": ("dqn", {"target_update_interval": 20, **DENSE}),
    "sac with extractors": ("sac", DENSE),
    "ppo with a residual extractor": ("ppo", RESIDUAL),
    "ppo with attention and an mlp_extractor of the user's": (
        "ppo",
        {"policy_class": extractors.TwoHeadsPolicy, **policy(features_extractor_class=extractors.Attention)},
    ),
    "a2c with an encoder for each key": (
        "a2c",
        {"env": "AimInDict-v0", **policy(features_extractor_class=extractors.PerKey)},
    ),
    "dqn with parameters that get no gradient": ("dqn", {"target_update_interval": 20, **IDLE}),
    # Not sac, whose actions this one saturates. log(1 - a^2) then magnifies the last bit of tanh ten thousand times.
    "td3 with an activation that learns": ("td3", policy(activation_fn=extractors.Snake)),
}


# Each compiles programs of its own.
SLOW = {
    "trpo with a residual extractor": ("trpo", {"env": "Pick-v0", **RESIDUAL}),
    "trpo with parameters that get no gradient": ("trpo", {"env": "Pick-v0", **IDLE}),
    "trpo with an mlp_extractor of the user's": ("trpo", {"env": "Pick-v0", "policy_class": extractors.TwoHeadsPolicy}),
    "ppo with parameters that get no gradient": ("ppo", IDLE),
    "ppo_lstm with a residual extractor": ("ppo_lstm", RESIDUAL),
    "qrdqn with a residual extractor": ("qrdqn", RESIDUAL),
    "sac with residual extractors": ("sac", RESIDUAL),
    "ppo with Discrete observations": ("ppo", {"env": "FrozenLake-v1", **RESIDUAL}),
}


@pytest.mark.parametrize("case", [*CASES, *(pytest.param(case, marks=pytest.mark.slow) for case in SLOW)])
def test_a_covered_network_learns_as_on_sb3(case):
    algo, kwargs = (CASES | SLOW)[case]
    assert_same_training(*(learn(engine, algo, **kwargs) for engine in ENGINES))


def test_a_callback_finds_sb3s_gradients_in_unlike_critics_with_extractors():
    kwargs = {"policy_class": networks.UnlikeCritics, "steps": 50, **DENSE}
    meddlers = [Meddler((read_gradients, "step", 41), (read_gradients, "step", 42)) for _ in ENGINES]
    assert_same_training(
        *(learn(engine, "td3", each, **kwargs) for engine, each in zip(ENGINES, meddlers, strict=True))
    )
    torch.testing.assert_close(*(each.seen for each in meddlers), rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("algo", "kwargs", "reason"),
    [
        ("ppo", {"policy_class": networks.Doubling}, "Doubling, which overrides forward"),
        ("sac", policy(activation_fn=nn.Softshrink), "Softshrink, which uses the operation softshrink"),
    ],
)
def test_any_other_network_is_left_to_sb3(algo, kwargs, reason):
    ours, stock = (learn(engine, algo, steps=48, falls_back=True, **kwargs) for engine in ENGINES)
    assert ours.engine.fallback_reason == reason
    assert_same_training(ours, stock)


def test_a_callback_that_gives_the_users_class_a_forward_is_noticed(monkeypatch):
    def patch(call):
        monkeypatch.setattr(networks.Dense, "forward", lambda self, x: nn.Sequential.forward(self, -x))

    model = learn("jax", "ppo", toys.Call(patch), steps=24, falls_back=True, **DENSE)
    assert model.engine.fallback_reason == "a replaced Dense.forward"


def set_temperature(call):
    call.model.policy.features_extractor.temperature = 0.5


def scale_buffer(call):
    call.model.policy.features_extractor.scale.data.mul_(0.5)


def freeze_a_block(call):
    call.model.policy.features_extractor.blocks[0].requires_grad_(False)


@pytest.mark.parametrize(
    ("meddle", "reason"),
    [
        (set_temperature, "a changed Residual.temperature"),
        (scale_buffer, "a changed Residual.scale"),
        (freeze_a_block, None),
    ],
)
def test_a_callback_changes_a_traced_extractor_as_on_sb3(meddle, reason):
    ours, stock = (
        learn(engine, "ppo", Meddler((meddle, "step", 30)), falls_back=bool(reason), **RESIDUAL) for engine in ENGINES
    )
    assert ours.engine.fallback_reason == reason
    assert_same_training(ours, stock)


GAIN = 1.0


class Amplified(extractors.Residual):
    def forward(self, observations):
        return GAIN * super().forward(observations)


def anneal_gain(progress):
    global GAIN
    GAIN *= 0.5
    return 1e-3


def test_a_global_that_the_env_changes_is_noticed_at_that_step(monkeypatch):
    def trained(engine):
        monkeypatch.setitem(globals(), "GAIN", 1.0)
        model = build(engine, "ppo", **policy(features_extractor_class=Amplified))
        env, step = model.env.envs[0], model.env.envs[0].step
        env.step = lambda action: globals().update(GAIN=1.0 if model.num_timesteps < 30 else 0.2) or step(action)
        if engine == "jax":
            model.engine.has_callbacks = False
        return model.learn(72, InStep(), log_interval=None)

    ours, stock = map(trained, ENGINES)
    assert ours.engine.fallback_reason == "a changed GAIN"
    assert_same_training(ours, stock)


@pytest.mark.parametrize(
    ("schedule", "reason"),
    [(anneal_gain, "a lr_schedule that may change what Amplified reads"), (lambda progress: 1e-3 * progress, None)],
)
def test_only_a_schedule_that_changes_nothing_stays_on_the_engine(monkeypatch, schedule, reason):
    monkeypatch.setitem(globals(), "GAIN", 1.0)
    kwargs = {"learning_rate": schedule, **policy(features_extractor_class=Amplified)}
    assert learn("jax", "ppo", steps=24, falls_back=bool(reason), **kwargs).engine.fallback_reason == reason


class Projection(extractors.Residual):
    def __init__(self, observation_space):
        super().__init__(observation_space)
        self.matrix = torch.rand(8, 8)  # not a buffer, so a target network gets another

    def forward(self, observations):
        return super().forward(observations) @ self.matrix


def test_a_target_network_with_other_constants_is_left_to_sb3():
    model = learn("jax", "dqn", steps=1, falls_back=True, **policy(features_extractor_class=Projection))
    assert model.engine.fallback_reason == "a q_net_target that is built unlike its q_net"


@pytest.mark.parametrize("engines", [ENGINES, ENGINES[::-1]], ids=" to ".join)
def test_a_run_resumes_on_the_other_engine_and_opens_in_plain_sb3(engines, tmp_path):
    own = {"policy_kwargs": {"features_extractor_class": "extractors.PartlyIdle", "net_arch": [8]}}
    spec = small_spec(
        own, algo="ppo", engine=engines[0], n_timesteps=160, callback={"faults.SignalAt": {"steps": [70]}}
    )
    outcome = train_in(tmp_path, spec)
    assert outcome.record.status == "interrupted"
    run = canter.resume(outcome.run.path, engine=engines[1])
    assert json.loads((run.path / "run.json").read_text()).get("fallbacks", []) == []
    stock = PPO.load(run.path / "Aim-v0.zip", device="cpu")
    extractor, state = stock.policy.features_extractor, stock.policy.optimizer.state
    assert state[extractor.first.weight]["step"] == state[stock.policy.log_std]["step"] > 0
    assert not any(layer.weight in state for layer in (extractor.unused, extractor.detached, extractor.fixed))
    observation = np.ones(stock.observation_space.shape, np.float32)
    expected = stock.predict(observation, deterministic=True)[0]
    np.testing.assert_allclose(canter.load(run.path / "Aim-v0.zip").act(observation), expected, atol=1e-6)
