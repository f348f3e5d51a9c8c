"""The entries for torch's modules and SB3's features extractors."""

from typing import Any

from stable_baselines3.common.torch_layers import (
    CombinedExtractor,
    FlattenExtractor,
)
from torch import nn

from canter.algos.policies.asymmetric import ActorExtractor
from canter.algos.policies.scaled import ScaledExtractor
from canter.algos.translate.translator import Entries, Translator
from canter.engine import layers
from canter.engine.layers import Activation, Layer, chain


def _layer_norm(t: Translator, norm: nn.LayerNorm) -> Layer | None:
    if len(norm.normalized_shape) > 1 or norm.bias is None:
        return None
    return layers.LayerNorm(t.name(norm.weight), t.name(norm.bias), norm.eps)


def _lstm(t: Translator, lstm: Any) -> Layer | None:
    if lstm.bidirectional or lstm.proj_size or lstm.dropout:
        return None
    return chain(*(layers.LSTM(tuple(map(t.name, weights))) for weights in lstm.all_weights))


MODULES: Entries = {
    nn.Linear: lambda t, m: layers.Linear(t.name(m.weight), None if m.bias is None else t.name(m.bias)),
    nn.LayerNorm: _layer_norm,
    nn.LSTM: _lstm,
    nn.ReLU: lambda t, m: Activation("relu"),
    nn.Tanh: lambda t, m: Activation("tanh"),
    nn.ELU: lambda t, m: Activation("elu", (m.alpha,)),
    nn.LeakyReLU: lambda t, m: Activation("leaky_relu", (m.negative_slope,)) if m.negative_slope <= 1 else None,
    nn.SiLU: lambda t, m: Activation("silu"),
    nn.GELU: lambda t, m: Activation("gelu", (False,)) if m.approximate == "none" else None,
    nn.Hardtanh: lambda t, m: layers.Hardtanh(m.min_val, m.max_val),
    nn.Identity: lambda t, m: chain(),
    nn.Flatten: lambda t, m: layers.Flatten() if (m.start_dim, m.end_dim) == (1, -1) else None,
    nn.Sequential: lambda t, m: t.chain(*m),
    FlattenExtractor: lambda t, m: t.layer(m.flatten),
    ScaledExtractor: lambda t, m: chain(t.layer(m.stock), layers.Scale(m.features_dim**-0.5)),
    ActorExtractor: lambda t, m: chain(layers.FirstEntries(m.seen, m.frame_size), t.layer(m.inner)),
    CombinedExtractor: lambda t, m: layers.ByKey(
        tuple((key, t.layer(part)) for key, part in m.extractors.items()), concatenates=True
    ),
}
