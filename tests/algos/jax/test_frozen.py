"""With `freeze`, the engine learns what stock SB3 learns once those weights have `requires_grad=False`."""

import contextlib
import copy

import pytest
import torch
from harness import small_spec
from parity import InStep, assert_same_training, build, policy

from canter.training.context import RunContext
from canter.training.fine_tuning.freezing import freeze_layers
from canter.training.outputs import Outputs

ADAMW = policy(optimizer_class=torch.optim.AdamW, optimizer_kwargs={"weight_decay": 0.3})
# Each clipping threshold is below the gradient's norm, so a frozen weight that counted in it would show.
CASES = {
    "ppo": (["mlp_extractor.value_net", "log_std"], {"max_grad_norm": 0.05, **ADAMW}),
    "a2c": (["value_net", "mlp_extractor.policy_net.0"], {"env": "Pick-v0", "max_grad_norm": 0.05}),
    "dqn": (["q_net.q_net.4"], {"target_update_interval": 7, "max_grad_norm": 0.01, "tau": 0.5, "train_freq": 3}),
    "td3": (["actor.mu.0", "critic.qf1"], {"train_freq": 3, "tau": 0.1, **ADAMW}),
    "sac": (["actor", "critic.qf0.2"], {"train_freq": 4, "gradient_steps": 2}),
}


@pytest.mark.parametrize("algo", CASES)
def test_weights_and_moments_are_those_of_sb3(algo):
    freeze, settings = CASES[algo]
    trained = build("sb3", algo, **settings).learn(48, log_interval=None)  # its moments would move a frozen weight
    before = {name: each.clone() for name, each in trained.policy.state_dict().items()}
    frozen = [name for name in before if name.startswith(tuple(freeze))]

    def start(engine):
        model = build(engine, algo, **settings)
        with getattr(model, "borrowing_torch", contextlib.nullcontext)():
            model.set_parameters(copy.deepcopy(trained.get_parameters()))
        return model

    stock = start("sb3")
    for name in frozen:
        stock.policy.get_parameter(name).requires_grad = False
    stock.learn(72, InStep(), log_interval=None)

    context = RunContext(small_spec(algo=algo, engine="jax", freeze=freeze), Outputs(), contextlib.ExitStack())
    ours = context.model = start("jax")
    ours.engine.has_callbacks = ours.engine.schedule.may_start_early = False
    freeze_layers(context)
    ours.learn(72, InStep(), log_interval=None)

    assert (ours.engine.fallback_reason, ours.engine.weights.is_shared) == (None, False)
    assert_same_training(ours, stock)
    assert all(torch.equal(ours.policy.get_parameter(name), before[name]) for name in frozen)
