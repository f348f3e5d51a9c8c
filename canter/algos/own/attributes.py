"""Finds the state that a model or a replay buffer keeps in its attributes, and puts it back into one built anew.

Networks, optimisers, tensors, arrays and plain values are stored so that torch's `weights_only` reads them, also from
inside helper objects. What is left, such as an object that training created, can only be pickled.
"""

import enum
import inspect
import random
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch

from canter.common.errors import CanterError
from canter.config.fingerprints import fingerprint

Path = tuple[Any, ...]  # an attribute, and then attributes, keys and indices
# A resume draws new random numbers, and a space holds a generator too.
RANDOM_SOURCES = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator, gym.Space)
SCALARS = (type(None), bool, int, float, str, bytes)


class Layout(NamedTuple):
    """An object's attributes as its constructor left them."""

    structure: dict[Path, Any]  # what must be the same for a value to have its place in a new object
    values: dict[Path, str]  # the fingerprints of the plain values


def layout_of(owner: object, others: Collection[str]) -> Layout:
    """`others`, here and below, names the attributes that are stored in another way, or not at all."""
    parts = parts_of(owner, others)
    return Layout(_structure(parts), {path: fingerprint(part).digest for path, part in parts.items() if _is_data(part)})


def capture(owner: object, as_built: Layout, others: Collection[str]) -> tuple[dict[Path, Any], list[str]]:
    """Return the state that needs no pickle, by path, and the names of the attributes that need one."""
    parts = parts_of(owner, others)
    now = _structure(parts)
    changed = {path[0] for path in {*now, *as_built.structure} if now.get(path) != as_built.structure.get(path)}
    state = {}
    for path, part in parts.items():
        if path[0] in changed:
            continue
        if _has_state_dict(part):
            state[path] = part.state_dict()
        elif isinstance(part, torch.Tensor):
            state[path] = part.detach()
        # An unchanged array may be a random draw. Any other value is left to the constructor, which may be edited.
        elif _is_data(part) and (type(part) is np.ndarray or fingerprint(part).digest != as_built.values.get(path)):
            state[path] = _encoded(part)
    return state, sorted(changed & vars(owner).keys())


def restore(owner: Any, state: dict[Path, Any], others: Collection[str]) -> None:
    """Put back what `capture` returned, but for the parts of attributes that the class no longer has."""
    parts = {(): owner} | parts_of(owner, others)
    for path, saved in state.items():
        if path[0] in others or path[:-1] not in parts:
            continue
        holder, part = parts[path[:-1]], parts.get(path)
        if _has_state_dict(part):
            load_part(part, saved, ".".join(map(str, path)))
        elif isinstance(part, torch.Tensor) and part.shape == saved.shape:
            part.data.copy_(saved)  # in place, since an optimiser may hold it
        elif not isinstance(saved, dict) and not isinstance(holder, tuple):
            value = saved.to(owner.device) if isinstance(saved, torch.Tensor) else _decoded(saved)
            if isinstance(part, defaultdict):
                value = defaultdict(part.default_factory, value)
            (holder if isinstance(holder, dict | list) else vars(holder))[path[-1]] = value


def parts_of(owner: object, others: Collection[str]) -> dict[Path, Any]:
    return dict(_walk(owner, others))


def load_part(part: Any, saved: Any, name: str) -> None:
    """Load a network or an optimiser, or say which one the settings or the code have changed."""
    try:
        part.load_state_dict(saved)
    except (RuntimeError, ValueError) as error:
        reason = " ".join(str(error).splitlines()[-1].split())[:300]
        raise CanterError(f"the stored {name} does not fit the one that the class now builds: {reason}") from None


def _walk(owner: object, others: Collection[str]) -> Iterator[tuple[Path, Any]]:
    seen = {id(owner), *(id(value) for name, value in vars(owner).items() if name in others)}
    pending: list[tuple[Path, Any]] = [((name,), value) for name, value in vars(owner).items() if name not in others]
    while pending:
        path, part = pending.pop()
        if _is_data(part):
            yield path, part
        elif id(part) not in seen and not isinstance(part, RANDOM_SOURCES):
            seen.add(id(part))
            yield path, part
            pending += [((*path, key), inner) for key, inner in (_contents(part) or {}).items()]


def _contents(part: Any) -> dict[Any, Any] | None:
    """The parts of a container or a helper object, or None for anything that is stored, or compared, whole."""
    if isinstance(part, list | tuple):
        return dict(enumerate(part))
    if isinstance(part, dict):
        return part if all(type(key) in SCALARS for key in part) else None
    is_whole = isinstance(part, torch.Tensor | deque | set) or _has_state_dict(part) or _is_code(part)
    return None if is_whole else getattr(part, "__dict__", None)


def _structure(parts: dict[Path, Any]) -> dict[Path, Any]:
    structure: dict[Path, Any] = {}
    for path, part in parts.items():
        if _is_data(part) or (isinstance(part, torch.Tensor) and not (part.is_leaf and part.requires_grad)):
            continue
        if _is_code(part):
            structure[path] = part
        elif _contents(part) is not None or _has_state_dict(part) or isinstance(part, torch.Tensor):
            structure[path] = type(part), len(part) if isinstance(part, list | tuple) else None
        else:
            structure[path] = fingerprint(part).digest
    return structure


def _is_code(part: Any) -> bool:
    return isinstance(part, type | enum.Enum) or inspect.isroutine(part) or inspect.ismodule(part)


def _has_state_dict(part: Any) -> bool:
    return isinstance(part, torch.nn.Module | torch.optim.Optimizer | torch.optim.lr_scheduler.LRScheduler)


def _is_data(part: Any, depth: int = 0) -> bool:
    kind = type(part)
    if kind is np.ndarray or isinstance(part, np.generic):
        return bool(part.dtype.kind in "biuf")
    if kind is dict or (kind is defaultdict and depth == 0):
        return all(_is_data(each, depth + 1) for each in part.items())
    if kind in (list, tuple, set, deque):
        return depth < 32 and all(_is_data(each, depth + 1) for each in part)  # a list may hold itself
    return kind in SCALARS


def _encoded(data: Any) -> tuple[Any, ...]:
    if isinstance(data, np.ndarray | np.generic):
        return "array" if isinstance(data, np.ndarray) else "number", torch.from_numpy(np.array(data))
    if type(data) in SCALARS:
        return "plain", data
    if isinstance(data, dict):
        return "dict", list(map(_encoded, data.items()))
    return type(data).__name__, list(map(_encoded, data)), *([data.maxlen] if isinstance(data, deque) else [])


def _decoded(saved: tuple[Any, ...]) -> Any:
    kind, content, *rest = saved
    if kind in ("array", "number"):
        return content.numpy() if kind == "array" else content.numpy()[()]
    containers: dict[str, Any] = {each.__name__: each for each in (dict, list, tuple, set, deque)}
    return content if kind == "plain" else containers[kind](map(_decoded, content), *rest)
