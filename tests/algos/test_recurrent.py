import pytest
import sb3_contrib
import torch

from canter.algos.recurrent import RecurrentPPO
from canter.common.errors import SettingError


def build(model_class, **policy_kwargs):
    policy_kwargs |= {"lstm_hidden_size": 8, "net_arch": [8]}
    small = {"n_steps": 64, "batch_size": 32, "n_epochs": 2, "policy_kwargs": policy_kwargs}
    return model_class("MlpLstmPolicy", "CartPole-v1", seed=0, device="cpu", **small)


@pytest.mark.parametrize("policy_kwargs", [{}, {"n_lstm_layers": 2, "shared_lstm": True, "enable_critic_lstm": False}])
def test_it_learns_the_stock_weights_with_one_call_for_each_batch(policy_kwargs, monkeypatch):
    called, forward = [], torch.nn.LSTM.forward

    def noting(lstm, *inputs):  # a hook would turn the short cut off
        called.append(torch.is_grad_enabled() and lstm)
        return forward(lstm, *inputs)

    monkeypatch.setattr(torch.nn.LSTM, "forward", noting)

    def learn(model_class):
        model = build(model_class, **policy_kwargs).learn(192)
        return model.policy.state_dict(), called.count(model.policy.lstm_actor)

    (ours, our_calls), (stock, stock_calls) = learn(RecurrentPPO), learn(sb3_contrib.RecurrentPPO)
    torch.testing.assert_close(ours, stock, rtol=1e-4, atol=1e-5)
    assert our_calls == 3 * 2 * 2 < stock_calls


def test_an_episode_that_starts_within_a_sequence_still_clears_the_memory():
    ours, stock = build(RecurrentPPO).policy, build(sb3_contrib.RecurrentPPO).policy
    inputs = torch.rand(6, 4), (torch.rand(1, 2, 8), torch.rand(1, 2, 8)), torch.tensor([1.0, 0, 0, 0, 1, 0])
    torch.testing.assert_close(ours.predict_values(*inputs), stock.predict_values(*inputs))


def test_a_minibatch_of_one_step_is_refused_where_it_would_make_the_weights_nan():
    with pytest.raises(SettingError, match="minibatch of one step"):
        RecurrentPPO("MlpLstmPolicy", "CartPole-v1", n_steps=33, batch_size=32)
    model = RecurrentPPO("MlpLstmPolicy", "CartPole-v1", n_steps=3, batch_size=2, normalize_advantage=False).learn(3)
    assert all(each.isfinite().all() for each in model.policy.parameters())
