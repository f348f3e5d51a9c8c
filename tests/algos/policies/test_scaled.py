import pytest
import torch
from gymnasium import spaces

from canter.algos.policies.scaled import ScaledExtractor

PAIR = spaces.Box(-9, 9, (2,))


@pytest.mark.parametrize(
    ("space", "observations"),
    [
        (spaces.Box(-9, 9, (2, 2)), torch.tensor([[[2.0, 4], [6, -8]]])),
        (spaces.Dict(a=PAIR, b=PAIR), {"a": torch.tensor([[2.0, 4]]), "b": torch.tensor([[6.0, -8]])}),
    ],
)
def test_four_features_are_halved(space, observations):
    extractor = ScaledExtractor(space)
    assert extractor.features_dim == 4
    assert extractor(observations).tolist() == [[1, 2, 3, -4]]
