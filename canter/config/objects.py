"""Names for the Python objects that a user gives, so that a spec stays plain data.

What can be imported is named by its path, such as `my_module:MySAC`. Two kinds of object cannot be imported by another
process: those of a script or a notebook (`__main__:MySAC`), and those without a path, such as a lambda or an env
(`object:PendulumEnv#1a2b3c4d`). This module holds them, and a pickled spec takes copies along to its worker.
"""

import functools
import pickle
import re
import sys
from typing import Any, NamedTuple

import cloudpickle

from canter.common.errors import CanterError
from canter.common.text import strings_in
from canter.config import registrations
from canter.config.fingerprints import Fingerprint, fingerprint, import_path

LOCAL_NAME = re.compile(r"__main__[.:]\w+(\.\w+)*|object:\w+#[0-9a-f]{16}")


class MissingObjectError(CanterError):
    """A run names an object that only the Python process that started it had."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name

    def __str__(self) -> str:
        return f"{label_of(self.name)} was given in a script or a notebook, and this process does not have it."


class Packed(NamedTuple):
    """An object on its way to a worker."""

    content: bytes  # of all that travel together, by name, so that they still share their variables
    fingerprint: Fingerprint  # of the original, since pickling may change a detail


class Parcel(NamedTuple):
    objects: dict[str, Packed]
    registrations: dict[str, registrations.Packed]


_held: dict[str, Any] = {}
_sent: set[str] = set()
_received: dict[str, Packed] = {}
_unpacked: dict[str, Any] = {}


def name_for(value: object) -> str:
    """Return the name by which `find_object` or an import finds this object again."""
    if path := import_path(value) or next((key for key, each in _unpacked.items() if each is value), None):
        return path
    inner = value.func if isinstance(value, functools.partial) else getattr(value, "unwrapped", value)
    label = re.sub(r"\W", "", getattr(inner, "__name__", type(inner).__name__))
    _held[name := f"object:{label}#{fingerprint(value).digest}"] = value
    return name


def is_local(name: str) -> bool:
    """Whether `find_object`, and not an import, finds the object of this name."""
    return bool(LOCAL_NAME.fullmatch(name))


def label_of(name: str) -> str:
    """Return the part of a name that suits a message or a folder, such as `MySAC` or `lambda`."""
    return name.rpartition(":")[2].removeprefix("__main__.").partition("#")[0]


def find_object(name: str) -> Any:
    """Return the object of a local name, or raise `MissingObjectError`."""
    key = _key(name)
    if key in _received:  # a worker's own `__main__` has not run the script's guarded part
        if key not in _unpacked:
            _unpack(key)
        return _unpacked[key]
    if key.startswith("__main__:"):
        found: Any = sys.modules["__main__"]
        for part in label_of(key).split("."):
            found = getattr(found, part, None)
        if found is not None:
            return found
    if key not in _held:
        raise MissingObjectError(name)
    return _held[key]


def has_object(name: str) -> bool:
    """Whether `find_object` would find it. Nothing is unpickled."""
    try:
        return _key(name) in _received or find_object(name) is not None
    except MissingObjectError:
        return False


def hold(name: str, value: object) -> None:
    """Let an object stand for a name that a stored run has, as when the user gives it again."""
    _held[_key(name)] = value


def local_names_in(settings: object) -> list[str]:
    return sorted({text for text in strings_in(settings) if is_local(text)})


def fingerprint_of(name: str) -> Fingerprint:
    packed = _received.get(_key(name))
    return packed.fingerprint if packed else fingerprint(find_object(name))


def pack(settings: object) -> Parcel:
    """Pickle the objects and the env ids that the settings name, for a worker. What this process lacks is left out."""
    keys = list(map(_key, filter(has_object, local_names_in(settings))))
    _sent.update(originals := [key for key in keys if key not in _received])
    content = _pickled(originals) if originals else b""
    packed = {key: _received.get(key) or Packed(content, fingerprint_of(key)) for key in keys}
    used = (env_id for each in packed.values() for env_id in each.fingerprint.env_ids)
    return Parcel(packed, registrations.pack([*strings_in(settings), *used]))


def receive(parcel: Parcel) -> None:
    """Take in what `pack` gave. Each arrival gives new copies, so that no job sees what an earlier one changed."""
    registrations.receive(parcel.registrations)
    for key in parcel.objects.keys() - _sent:  # a spec that comes back must not replace the originals
        _received[key] = parcel.objects[key]
        _unpacked.pop(key, None)


def _pickled(names: list[str]) -> bytes:
    try:
        return bytes(cloudpickle.dumps({name: find_object(name) for name in names}))
    except Exception as error:
        for name in names if len(names) > 1 else ():
            _pickled([name])  # which names the one at fault
        raise CanterError(f"cannot send {label_of(names[0])} to a worker process: {error}.") from None


def _unpack(key: str) -> None:
    content = _received[key].content
    try:
        copies = pickle.loads(content)
    except Exception as error:
        raise CanterError(f"{label_of(key)} did not survive the way to a worker process: {error}.") from error
    _unpacked.update({name: each for name, each in copies.items() if name in _received and name not in _unpacked})


def _key(name: str) -> str:
    return name.replace("__main__.", "__main__:", 1)
