import pytest
import sb3_contrib
import torch
import toys

from canter.algos.ars import ARS


@pytest.mark.parametrize(
    ("policy", "env", "kwargs", "needs_torch"),
    [
        ("MlpPolicy", "Aim-v0", {"alive_bonus_offset": -1, "n_eval_episodes": 2}, False),
        ("LinearPolicy", "Aim-v0", {}, False),
        ("LinearPolicy", "CartPole-v1", {"zero_policy": False}, False),
        ("MlpPolicy", "Aim-v0", {"policy_kwargs": {"activation_fn": torch.nn.Softplus}}, False),
        ("MlpPolicy", "Aim-v0", {"policy_kwargs": {"activation_fn": torch.nn.Softshrink}}, True),
    ],
)
def test_it_learns_the_weights_that_stock_ars_does(policy, env, kwargs, needs_torch, monkeypatch):
    def learn(model_class):
        seen = []
        model = model_class(policy, env, n_delta=2, seed=1, device="cpu", **kwargs)
        model.learn(150, toys.Call(lambda callback: seen.append(callback.num_timesteps)))
        return model.weights, seen, [episode["l"] for episode in model.ep_info_buffer]

    stock = learn(sb3_contrib.ARS)
    if not needs_torch:
        monkeypatch.delattr(sb3_contrib.ars.policies.ARSPolicy, "forward")
    ours = learn(ARS)
    assert ours[0].any()
    torch.testing.assert_close(ours[0], stock[0], rtol=1e-3, atol=1e-4)
    assert ours[1:] == stock[1:]
