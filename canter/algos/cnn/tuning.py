"""Puts faster routes on a model's CNNs and optimisers.

They are attributes and hooks of the instances, so classes, weights and zips stay SB3's. Each route looks at its modules
on every call, and takes the stock one if a hook or a replaced method could tell the difference.
"""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common import policies
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy, BaseModel
from stable_baselines3.common.torch_layers import CombinedExtractor, NatureCNN
from torch import Tensor, nn

from canter.algos.alterations import MODULE_HOOKS, has_global_hooks, is_foreign
from canter.algos.cnn.patches import convolve_bytes
from canter.algos.policies.heads import SmallImageExtractor
from canter.algos.weights import optimizers_of, torch_policy
from canter.common.allocator import keep_freed_memory

# The policies that may have one extractor for the actor and another for the critic.
PAIRED_EXTRACTION = (ActorCriticPolicy.extract_features, MaskableActorCriticPolicy.extract_features)
# These compute the same in any memory layout. Dropout does not, since it draws its mask in memory order.
ANY_LAYOUT = {nn.Conv2d, nn.BatchNorm2d, nn.MaxPool2d, nn.AvgPool2d, nn.Flatten, nn.Linear, nn.LayerNorm, nn.Identity}
ANY_LAYOUT |= {nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Tanh}
SMALL_BATCHES = range(16, 65)


def speed_up_cnns(model: BaseAlgorithm, may_be_pickled: bool) -> None:
    """Tune a model that has convolutions and learns on the CPU. Any other is left as it is.

    :param model: A model on stock SB3, which has just been built.
    :param may_be_pickled: Whether its class may pickle its modules or optimisers, which are then left alone.
    """
    modules = list(torch_policy(model).modules())
    if model.device.type != "cpu" or not any(isinstance(module, nn.Conv2d) for module in modules):
        return
    keep_freed_memory()
    if may_be_pickled:
        return
    has_nature_cnn = any(type(module) is NatureCNN for module in modules)
    for module in modules:
        if type(module) is nn.Sequential and len(module) and type(module[0]) is nn.Conv2d:
            vars(module).setdefault("forward", functools.partial(_with_channels_last, module))
            vars(module).setdefault("__prepare_scriptable__", functools.partial(_without_route, module))
        extraction = getattr(type(module), "extract_features", None)
        if has_nature_cnn and extraction in (BaseModel.extract_features, *PAIRED_EXTRACTION):
            vars(module).setdefault("extract_features", functools.partial(_extract_features, module))
    for optimizer in optimizers_of(model).values():
        if type(optimizer) in (torch.optim.Adam, torch.optim.AdamW):
            _fuse_steps(optimizer)


def _with_channels_last(layers: nn.Sequential, input: Any) -> Any:  # the name is torch's
    """The result is contiguous again, so the caller may `view` it."""
    is_batch = type(input) is Tensor and input.is_cpu and input.dim() == 4
    if is_batch and ANY_LAYOUT.issuperset(map(type, layers)) and _are_unwatched(layers):
        return type(layers).forward(layers, input.contiguous(memory_format=torch.channels_last)).contiguous()
    return type(layers).forward(layers, input)


def _without_route(layers: nn.Sequential) -> nn.Sequential:
    """`torch.jit.script` asks for this, and needs the class's own `forward`."""
    vars(layers).pop("forward", None)
    return layers


def _extract_features(owner: Any, obs: Any, features_extractor: nn.Module | None = None) -> Any:
    """Replace SB3's method, which turns the images into floats before the extractor sees them."""
    stock = type(owner).extract_features
    if stock is BaseModel.extract_features:
        extractors = [features_extractor]
    elif stock not in PAIRED_EXTRACTION or features_extractor is not None:
        extractors = [None]
    elif owner.share_features_extractor:
        extractors = [owner.features_extractor]
    else:
        extractors = [owner.pi_features_extractor, owner.vf_features_extractor]
    is_stock = not (is_foreign(policies.preprocess_obs) or is_foreign(BaseModel.extract_features))
    if is_stock and owner.normalize_images and None not in extractors:
        features = [_features(each, obs, owner.observation_space) for each in extractors]
        return features[0] if len(features) == 1 else tuple(features)
    return stock(owner, obs) if features_extractor is None else stock(owner, obs, features_extractor)


def _features(extractor: Any, obs: Any, space: Any) -> Any:
    is_combined = type(extractor) in (CombinedExtractor, SmallImageExtractor) and isinstance(space, spaces.Dict)
    if is_combined and _are_unwatched([extractor]):
        return torch.cat([_features(part, obs[key], space[key]) for key, part in extractor.extractors.items()], dim=1)
    if _are_image_bytes(obs, space) and _is_plain_nature_cnn(extractor):
        return _last_layer(extractor.linear, convolve_bytes(list(extractor.cnn)[:-1:2], obs))
    return extractor(policies.preprocess_obs(obs, space))


def _last_layer(layers: Any, maps: Tensor) -> Any:
    """With a small batch, MKL is faster when the large weight is the product's left side."""
    is_plain = type(layers) is nn.Sequential and list(map(type, layers)) == [nn.Linear, nn.ReLU]
    if len(maps) in SMALL_BATCHES and is_plain and layers[0].bias is not None and _are_unwatched([layers, *layers]):
        columns = maps.permute(1, 2, 3, 0).contiguous().view(-1, len(maps))
        return torch.addmm(layers[0].bias[:, None], layers[0].weight, columns).T.contiguous().relu()
    return layers(maps.flatten(1))


def _are_image_bytes(obs: Any, space: Any) -> bool:
    """The bounds are those that SB3's `is_image_space` asks for, which is too slow to call for each action."""
    is_batch = type(obs) is Tensor and obs.dtype == torch.uint8 and obs.is_cpu and obs.dim() == 4
    return is_batch and space.dtype == np.uint8 and bool(space.high.min() == 255 and space.low.max() == 0)


def _is_plain_nature_cnn(extractor: Any) -> bool:
    if type(extractor) is not NatureCNN or type(extractor.cnn) is not nn.Sequential:
        return False
    layers = list(extractor.cnn)
    if list(map(type, layers)) != [nn.Conv2d, nn.ReLU] * 3 + [nn.Flatten]:
        return False
    is_plain = all((each.padding, each.dilation, each.groups) == ((0, 0), (1, 1), 1) for each in layers[:-1:2])
    return is_plain and _are_unwatched([extractor, extractor.cnn, *layers])


def _are_unwatched(modules: Iterable[nn.Module]) -> bool:
    """Tell whether no hook, replaced `forward` or tracer would see how these modules compute."""
    for module in modules:
        own = vars(module)
        if any(own[kind] for kind in MODULE_HOOKS) or is_foreign(type(module).forward):
            return False
        if "forward" in own and getattr(own["forward"], "func", None) is not _with_channels_last:
            return False
    return not (has_global_hooks() or torch.jit.is_tracing() or torch.compiler.is_compiling())


def _fuse_steps(optimizer: torch.optim.Optimizer) -> None:
    """Use torch's fused kernel, which passes over the weights once. A zip would keep the option if it stayed on."""
    fused: list[dict[str, Any]] = []

    def turn_on(*_: Any) -> None:
        fused.extend(group for group in optimizer.param_groups if _can_fuse(optimizer, group))
        for group in fused:
            group["fused"] = True

    def turn_off(*_: Any) -> None:
        while fused:
            fused.pop()["fused"] = None

    optimizer.register_step_pre_hook(turn_on)
    optimizer.register_step_post_hook(turn_off)


def _can_fuse(optimizer: torch.optim.Optimizer, group: dict[str, Any]) -> bool:
    """The kernel takes a weight, its gradient and its moments to have one layout, and does not check that."""
    if group["fused"] is not None or group["foreach"] is not None or group["differentiable"] or group["capturable"]:
        return False
    return all(
        tensor.is_cpu and tensor.dtype == torch.float32 and not tensor.is_sparse and tensor.is_contiguous()
        for weight in group["params"]
        if weight.grad is not None
        for tensor in (weight, weight.grad, *optimizer.state.get(weight, {}).values())
        if torch.is_tensor(tensor)
    )
