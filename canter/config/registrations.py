"""The env ids that a script or a notebook registered, and their way to the workers, which do not run that script."""

import contextlib
import dataclasses
import importlib
import pickle
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from canter.common.errors import CanterError
from canter.config.fingerprints import SCRIPTS, Fingerprint, fingerprint
from canter.config.sources import COMPUTED, parse_source, read_source

ENTRY_POINTS = ("entry_point", "vector_entry_point")


class Packed(NamedTuple):
    content: bytes
    fingerprint: Fingerprint | None  # only for a registration of the script's


_sent: set[str] = set()
_received: dict[str, Packed] = {}
_pending: set[str] = set()


def fingerprint_of(env_id: str) -> Fingerprint | None:
    """Digest a registration that the script or notebook made. Any other is None, since its module stands for it."""
    if env_id in _received:
        return _received[env_id].fingerprint
    if env_id not in gym.registry or not _is_the_scripts(gym.registry[env_id]):
        return None
    return fingerprint(_with_objects(gym.registry[env_id]))


def pack(env_ids: Iterable[str]) -> dict[str, Packed]:
    """Pickle the registrations of those that are ids, and of the ids that they use in turn."""
    packed: dict[str, Packed] = {}
    pending = list(env_ids)
    while pending:
        env_id = pending.pop().rpartition(":")[2]
        if env_id in packed or not (env_id in _received or env_id in gym.registry):
            continue
        if each := _received.get(env_id) or _packed(env_id):
            packed[env_id] = each
            pending += each.fingerprint.env_ids if each.fingerprint else ()
    return packed


def receive(packed: dict[str, Packed]) -> None:
    for env_id in packed.keys() - _sent:  # a spec that comes back must not replace the originals
        _received[env_id] = packed[env_id]
        _pending.add(env_id)


def register_received() -> None:
    """Register the ids that came with a spec: the script's, and any that this process's imports have not given it."""
    while _pending:
        env_id = _pending.pop()
        content, of_the_script = _received[env_id]
        if of_the_script or env_id not in gym.registry:
            registration = pickle.loads(content)
            if isinstance(registration.entry_point, str):  # which may register the id, and would warn if it came later
                with contextlib.suppress(ImportError):
                    importlib.import_module(registration.entry_point.partition(":")[0])
            gym.registry[env_id] = registration


def _packed(env_id: str) -> Packed | None:
    _sent.add(env_id)
    of_the_script = fingerprint_of(env_id)
    try:
        return Packed(cloudpickle.dumps(_with_objects(gym.registry[env_id])), of_the_script)
    except Exception as error:
        if of_the_script:
            raise CanterError(f"cannot send the registration of {env_id} to a worker process: {error}.") from None
        return None  # the worker's imports will have to register it


def _with_objects(registration: EnvSpec) -> EnvSpec:
    """Replace an entry point such as "__main__:MyEnv" by its class."""
    named: dict[str, Any] = {name: getattr(registration, name) for name in ENTRY_POINTS}
    paths = {name: each for name, each in named.items() if isinstance(each, str) and _is_in_the_script(each)}
    found: dict[str, Any] = {name: load_env_creator(path) for name, path in paths.items()}
    return dataclasses.replace(registration, **found)


def _is_in_the_script(creator: Any) -> bool:
    return (creator.partition(":")[0] if isinstance(creator, str) else getattr(creator, "__module__", None)) in SCRIPTS


def _is_the_scripts(registration: EnvSpec) -> bool:
    """Gymnasium does not record who registered an id, so the script's source has to tell."""
    if any(_is_in_the_script(getattr(registration, name)) for name in ENTRY_POINTS):
        return True
    script = vars(sys.modules["__main__"])
    cells = script.get("_ih", ())  # the cells that IPython has run
    ids = {env_id for cell in cells for env_id in parse_source(cell.encode(errors="replace")).registered}
    if Path(script.get("__file__") or "").is_file():
        ids.update(read_source(Path(script["__file__"])).registered)
    if COMPUTED in ids and registration.id not in read_source(Path(gym.envs.__file__)).registered:
        return True
    return registration.id in ids
