import pytest
import torch
from stable_baselines3.common.distributions import StateDependentNoiseDistribution


@pytest.fixture(autouse=True)
def same_noise(monkeypatch):
    """Each random number of torch's comes from one uniform one, so that one large draw equals many small ones."""

    def normal(shape, **_):
        return torch.special.ndtri(torch.rand(shape).clamp(1e-6, 1 - 1e-6))

    def choose(probabilities, *_):
        return (probabilities.log() - (-torch.rand(probabilities.shape).log()).log()).argmax(dim=1, keepdim=True)

    def draw_sde_matrices(distribution, log_std, batch_size=1):
        std = distribution.get_std(log_std)
        distribution.exploration_matrices = std * normal((batch_size, *std.shape))
        distribution.exploration_mat = distribution.exploration_matrices[0]

    monkeypatch.setattr(torch, "randn", normal)
    monkeypatch.setattr(torch, "multinomial", choose)
    monkeypatch.setattr(torch.distributions.normal, "_standard_normal", normal)
    monkeypatch.setattr(torch.Tensor, "normal_", lambda x, mean=0, std=1, **_: x.copy_(mean + std * normal(x.shape)))
    monkeypatch.setattr(StateDependentNoiseDistribution, "sample_weights", draw_sde_matrices)
