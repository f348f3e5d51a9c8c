"""Finds the layers of a trained agent that do not fit another policy, or another env's spaces."""

from collections.abc import Collection, Mapping
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from torch import nn

from canter.algos.policies.vision import StateAndImages, is_image_like
from canter.common.spaces import Leaf, RawSpaces, leaves_of
from canter.training.fine_tuning.layers import VALUE_FUNCTION, matching, trained_layers_of

Shapes = dict[str, tuple[int, ...]]
# In SB3's policies, the last layer of each of these has an output for each action.
ACTION_HEADS = "action_net", "actor.mu", "q_net.q_net", "quantile_net.quantile_net"
EXPLORES_ANEW = "the changed actor must explore again"


def shapes_of(weights: Mapping[str, Any]) -> Shapes:
    return {name: tuple(each.shape) for name, each in weights.items() if torch.is_tensor(each)}


def layout_of(space: spaces.Space[Any], with_image_sizes: bool = True) -> dict[str, Any]:
    """Describe what the entries of an observation or an action stand for, as far as its space can tell."""

    def kind(leaf: Leaf) -> Any:
        if not isinstance(leaf.space, spaces.Box):
            return type(leaf.space), leaf.counts.tolist()
        return leaf.space.shape if with_image_sizes or not is_image_like(leaf.space) else "image"

    return {leaf.name: kind(leaf) for leaf in leaves_of(space)}


def reasons_to_replace(policy: nn.Module, theirs: Shapes, before: RawSpaces, now: RawSpaces) -> dict[str, str]:
    """Return the layers that must start anew, each with the reason. A layer's weight, bias and statistics go together.

    :param theirs: The shapes of the agent's tensors.
    :param before: The spaces that the agent was trained on.
    :param now: The spaces that `policy` is for.
    """
    ours, layers, reasons = shapes_of(policy.state_dict()), trained_layers_of(policy), {}
    for layer, names in layers.items():
        their_names = {name for name in theirs if layer in (name, name.rpartition(".")[0])}
        if not their_names:
            reasons[layer] = "it is new"
        elif their_names != set(names):
            reasons[layer] = "it is another kind of layer"
        elif name := next((name for name in names if theirs[name] != ours[name]), None):
            reasons[layer] = f"{theirs[name]} is now {ours[name]}"
    # Sizes can agree by chance, as when the observation gains an entry that the action loses.
    if layout_of(before.observation, False) != layout_of(now.observation, False):
        for layer in _reading_observations(policy, list(layers)):
            reasons.setdefault(layer, "it was for other observations")
    if layout_of(before.action) != layout_of(now.action):
        heads = [layer for head in ACTION_HEADS for layer in matching(head, layers)[-1:]]
        for layer in (*heads, *matching("*log_std", layers), *_first_of_each_critic(policy, list(layers))):
            reasons.setdefault(layer, "it was for other actions")
    if changes_the_actor(reasons):
        for layer, names in layers.items():
            if names[0].endswith("log_std"):  # a plain parameter. SAC's is a layer, which its entropy bonus corrects.
                reasons.setdefault(layer, EXPLORES_ANEW)
    return {layer: reasons[layer] for layer in layers if layer in reasons}


def changes_the_actor(replaced: Collection[str]) -> bool:
    """An actor with a new layer no longer acts as it learned to, and a trained agent's noise is too small for it."""
    return bool(set(replaced) - {layer for part in VALUE_FUNCTION for layer in matching(part, replaced)})


def _reading_observations(policy: nn.Module, layers: list[str]) -> list[str]:
    """Return the first layers after an extractor that passes the observation's numbers on as they are."""
    modules = dict(policy.named_modules())
    if not any(isinstance(each, FlattenExtractor | CombinedExtractor | StateAndImages) for each in modules.values()):
        return []
    if embedding := matching("*features_extractor.linear", layers):  # a3c's
        return embedding
    if hasattr(policy, "lstm_actor"):
        return [layer for layer in layers if layer in ("lstm_actor", "lstm_critic", "critic")]
    # An actor or a value function may have no hidden layers, and then its last is its first.
    networks: list[tuple[str, ...]] = [
        ("mlp_extractor.policy_net", "action_net"),
        ("mlp_extractor.value_net", "value_net"),
    ]
    networks += [("actor.latent_pi", "actor.mu"), *((head,) for head in ACTION_HEADS[2:])]
    first = [layer for parts in networks for layer in _up_to_a_linear(policy, layers, *parts)]
    return first + _first_of_each_critic(policy, layers)


def _first_of_each_critic(policy: nn.Module, layers: list[str]) -> list[str]:
    """Return the layers that take an observation and an action side by side."""
    count = len(getattr(getattr(policy, "critic", None), "q_networks", ()))
    return [layer for index in range(count) for layer in _up_to_a_linear(policy, layers, f"critic.qf{index}")]


def _up_to_a_linear(policy: nn.Module, layers: list[str], *parts: str) -> list[str]:
    """Return the first Linear in these modules, with any batch norm before it, as CrossQ has."""
    modules, found = dict(policy.named_modules()), []
    for layer in (layer for part in parts for layer in matching(part, layers)):
        found.append(layer)
        if isinstance(modules.get(layer), nn.Linear):
            break
    return found
