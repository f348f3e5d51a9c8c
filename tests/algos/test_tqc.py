"""tqc's own settings in torch. tests/algos/jax has the engine's `policy_delay`."""

import gymnasium as gym
import pytest
import sb3_contrib
import torch

from canter.algos.tqc import TQC
from canter.common.errors import SettingError


def ready(model_class, **settings):
    """A model with a full buffer that has not learned yet."""
    small = {"learning_starts": 40, "policy_kwargs": {"net_arch": [8], "n_quantiles": 5}, "learning_rate": 0.01}
    return model_class("MlpPolicy", "Pendulum-v1", seed=0, device="cpu", **small, **settings).learn(40)


def learned(model):
    return {"actor": model.actor.state_dict(), "log_ent_coef": model.log_ent_coef.detach()}


def test_an_update_that_is_due_is_the_stock_one():
    ours = ready(TQC, policy_delay=3)
    ours._n_updates = 2
    ours.train(1, 16)
    stock = ready(sb3_contrib.TQC)
    stock.train(1, 16)
    torch.testing.assert_close(ours.policy.state_dict(), stock.policy.state_dict())
    torch.testing.assert_close(learned(ours), learned(stock))
    assert ours.logger.name_to_value == pytest.approx(stock.logger.name_to_value | {"train/n_updates": 3}, rel=1e-5)


def test_the_delay_counts_across_rollouts_and_spares_the_critics():
    model, steps = ready(TQC, policy_delay=3), []
    for _ in range(4):
        model.train(2, 16)
        optimizers = model.actor.optimizer, model.ent_coef_optimizer, model.critic.optimizer
        steps.append([int(next(iter(each.state.values()), {"step": 0})["step"]) for each in optimizers])
    assert steps == [[0, 0, 2], [1, 1, 4], [2, 2, 6], [2, 2, 8]]


def test_its_zip_opens_in_sb3_contrib(tmp_path):
    model = ready(TQC, policy_delay=2)
    model.train(2, 16)
    model.save(tmp_path / "model.zip")
    torch.testing.assert_close(learned(sb3_contrib.TQC.load(tmp_path / "model.zip")), learned(model))


def test_a_target_update_interval_that_it_would_ignore_is_refused():
    with pytest.raises(SettingError, match="moves its targets at every update"):
        ready(TQC, policy_delay=2, target_update_interval=2)


@pytest.mark.parametrize(
    ("settings", "target"),
    [({}, -4), ({"entropy_per_action": -0.5}, -2), ({"entropy_per_action": -0.5, "target_entropy": -3}, -3)],
)
def test_the_target_entropy_follows_the_number_of_actions(settings, target):
    env = gym.make("Pendulum-v1")
    env.action_space = gym.spaces.Box(-1, 1, (4,))
    assert TQC("MlpPolicy", env, buffer_size=1, **settings).target_entropy == target
