import numpy as np
import pytest
import torch
from torch import nn

from canter.algos.cnn import patches


def scenes(count, shape, sprites):
    """A fixed background, with small squares at random places."""
    random = np.random.default_rng(0)
    images = np.tile(random.integers(256, size=shape, dtype=np.uint8), (count, 1, 1, 1))
    for image in images:
        for row, column in random.integers(min(shape[1:]), size=(sprites, 2)):
            image[-1, row : row + 2, column : column + 2] = random.integers(256)
    return torch.from_numpy(images)


@pytest.mark.parametrize(
    ("count", "shape", "sprites", "shared_layers"),
    [(16, (4, 120, 120), 1, 3), (16, (3, 63, 70), 3, 2), (16, (1, 84, 84), 25, 1), (16, (4, 36, 36), 300, 0)],
)
def test_outputs_and_gradients_are_those_of_torch(count, shape, sprites, shared_layers):
    torch.manual_seed(0)
    layers = [nn.Conv2d(shape[0], 8, 8, 4), nn.Conv2d(8, 6, 4, 2), nn.Conv2d(6, 5, 3)]
    stock = nn.Sequential(*(each for layer in layers for each in (layer, nn.ReLU())))
    images = scenes(count, shape, sprites).contiguous(memory_format=torch.channels_last)
    assert patches._shared_layers(layers, [layer.weight for layer in layers], images)[1] == shared_layers
    results = []
    for output in (patches.convolve_bytes(layers, images), stock(images / 255)):
        weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
        results.append([output, *torch.autograd.grad((output * weights).mean(), stock.parameters())])
    assert all(each.abs().max() > 1e-4 for each in results[1])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-6)


def test_rows_with_one_hash_stay_apart(monkeypatch):
    rows = np.random.default_rng(0).integers(3, size=(200, 2))
    assert len(patches.distinct_rows(rows)[0]) == 9
    monkeypatch.setattr(patches, "_multipliers", lambda count: np.zeros(count, np.uint64))
    distinct, numbers = patches.distinct_rows(rows)
    np.testing.assert_array_equal(distinct[numbers], rows)


def test_one_channel_that_was_transposed_to_the_front_works():
    images = torch.zeros((16, 36, 40, 1), dtype=torch.uint8).permute(0, 3, 1, 2)
    layer = nn.Conv2d(1, 4, 8, 4)
    torch.testing.assert_close(patches.convolve_bytes([layer], images), layer(images.float()).relu())
