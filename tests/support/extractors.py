"""Features extractors of the kinds that people write, all of which are traced."""

import math

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from torch.nn import functional as F  # noqa: N812


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.net = nn.Sequential(nn.Linear(width, 2 * width), nn.SiLU(inplace=True), nn.Linear(2 * width, width))

    def forward(self, x):
        out = self.net(self.norm(x))
        out += x
        return out


class Residual(BaseFeaturesExtractor):
    def __init__(self, observation_space, features_dim=8):
        super().__init__(observation_space, features_dim)
        self.embed = nn.Linear(spaces.flatdim(observation_space), features_dim)
        self.blocks = nn.ModuleList(Block(features_dim) for _ in range(2))
        self.register_buffer("scale", torch.linspace(0.5, 1, features_dim))
        self.temperature = 2.0

    def forward(self, observations):
        x = self.embed(observations.view(observations.size(0), -1)) * self.scale
        for block in self.blocks:
            x = block(x)
        return torch.tanh(x / self.temperature)


class PerKey(BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 4 * len(observation_space.spaces))
        self.encoders = nn.ModuleDict(
            {
                key: nn.Sequential(nn.Flatten(), nn.Linear(spaces.flatdim(part), 4), nn.Mish())
                for key, part in observation_space.spaces.items()
            }
        )

    def forward(self, observations):
        return torch.cat([encoder(observations[key]) for key, encoder in self.encoders.items()], dim=1)


class Attention(BaseFeaturesExtractor):
    """Each number of the observation is a token."""

    def __init__(self, observation_space, width=4, heads=2):
        super().__init__(observation_space, width)
        self.heads, self.embed, self.qkv = heads, nn.Linear(1, width), nn.Linear(width, 3 * width, bias=False)
        self.position = nn.Parameter(torch.rand(1, observation_space.shape[0], width))
        self.summary = nn.Parameter(torch.rand(1, 1, width))

    def forward(self, observations):
        x = self.embed(observations.unsqueeze(-1)) + self.position
        x = torch.cat([self.summary.expand(len(x), -1, -1), x], dim=1)
        batch, tokens, width = x.shape
        q, k, v = (each.view(batch, tokens, self.heads, -1).transpose(1, 2) for each in self.qkv(x).chunk(3, dim=-1))
        weights = F.softmax(q @ k.transpose(-2, -1) / math.sqrt(q.size(-1)), dim=-1)
        return (x + (weights @ v).transpose(1, 2).contiguous().view(batch, tokens, width))[:, 0]


class Transformer(BaseFeaturesExtractor):
    """For a list of entities, of which those whose first number is not positive are absent."""

    def __init__(self, observation_space, dropout=0.0):
        super().__init__(observation_space, 8)
        self.embed = nn.Linear(observation_space.shape[1], 8)
        layer = nn.TransformerEncoderLayer(8, 2, 16, dropout, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.pool = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, observations):
        is_absent = observations[..., 0] <= 0
        is_absent[:, 0] = False
        x = self.encoder(self.embed(observations), src_key_padding_mask=is_absent)
        pooled, _ = self.pool(x[:, :1], x, x, key_padding_mask=is_absent)
        return pooled.squeeze(1)


class DeepSets(BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 5)
        self.each = nn.Sequential(nn.Linear(observation_space.shape[1], 6), nn.ReLU(), nn.Linear(6, 6))
        self.whole = nn.Linear(12, 5)

    def forward(self, observations):
        is_there = (observations.abs().sum(-1, keepdim=True) > 1e-6).float()
        x = self.each(observations.reshape(-1, observations.shape[-1])).reshape(*observations.shape[:2], -1)
        mean = (x * is_there).sum(1) / is_there.sum(1).clamp(min=1)
        return self.whole(torch.cat([mean, x.max(dim=1).values], -1))


class Recurrent(BaseFeaturesExtractor):
    """For a window of past observations."""

    def __init__(self, observation_space):
        super().__init__(observation_space, 4)
        self.cell = nn.GRUCell(observation_space.shape[1], 4)

    def forward(self, observations):
        state = torch.zeros(observations.size(0), 4, device=observations.device)
        for step in range(observations.size(1)):
            state = self.cell(observations[:, step], state)
        return state


class Tiles(BaseFeaturesExtractor):
    """For a grid of tile numbers."""

    def __init__(self, observation_space, tiles=5):
        super().__init__(observation_space, 6)
        self.table = nn.Embedding(tiles, 3, padding_idx=0)
        self.linear = nn.Linear(3 * spaces.flatdim(observation_space), 6)

    def forward(self, observations):
        return self.linear(self.table(observations.long()).flatten(1))


class PartlyIdle(BaseFeaturesExtractor):
    """Of its layers, one is unused, one is detached, one runs without gradients, and two share a weight."""

    def __init__(self, observation_space):
        super().__init__(observation_space, 4)
        layers = (nn.Linear(observation_space.shape[0], 4) for _ in range(5))
        self.unused, self.detached, self.fixed, self.first, self.second = layers
        self.second.weight = self.first.weight

    def forward(self, x):
        with torch.no_grad():
            fixed = self.fixed(x).tanh()
        return self.first(x) * self.detached(x).detach() + self.second(x).sin() * fixed


class Snake(nn.Module):
    """An activation with a parameter."""

    def __init__(self):
        super().__init__()
        self.frequency = nn.Parameter(torch.tensor(1.5))

    def forward(self, x):
        return x + torch.sin(self.frequency * x) ** 2 / self.frequency


class TwoHeads(nn.Module):
    """An `mlp_extractor` with a trunk that both halves use."""

    latent_dim_pi, latent_dim_vf = 5, 3

    def __init__(self, width):
        super().__init__()
        self.trunk, self.policy_net, self.value_net = nn.Linear(width, 6), nn.Linear(6, 5), nn.Linear(6, 3)

    def forward(self, features):
        return self.forward_actor(features), self.forward_critic(features)

    def forward_actor(self, features):
        return self.policy_net(self.trunk(features).tanh())

    def forward_critic(self, features):
        return F.elu(self.value_net(self.trunk(features).tanh()))


class TwoHeadsPolicy(ActorCriticPolicy):
    def _build_mlp_extractor(self):
        self.mlp_extractor = TwoHeads(self.features_dim)
