"""A features extractor for states that have many more numbers than the action."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor

from canter.algos.policies.heads import stock_extractor


class ScaledExtractor(BaseFeaturesExtractor):
    """SB3's features, divided by the square root of their number, so that normalised ones have a length of about 1.

    A critic reads them beside the action, which a hundred features of unit size would drown.
    """

    def __init__(self, observation_space: spaces.Space[Any]) -> None:
        stock = stock_extractor(observation_space)(observation_space)
        super().__init__(observation_space, int(stock.features_dim))
        self.stock = stock

    def forward(self, observations: Any) -> Tensor:
        features: Tensor = self.stock(observations) * self.features_dim**-0.5
        return features
