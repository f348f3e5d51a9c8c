"""Copies a checkpoint's zip for publishing. Its weights stay as they are, and none of its pickles is run."""

import base64
import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import torch

from canter.algos.own.storage import STATE
from canter.common.errors import is_secret_name
from canter.common.reading import Archive, reading
from canter.config.spec import RunSpec
from canter.hub.leaks import A_SECRET
from canter.hub.pickles import is_pickle, texts_in, without_source_folders
from canter.hub.redaction import POLICY_FIELDS, Redactor, refusal
from canter.runs.checkpoint import HEADER
from canter.runs.trust import pickle_in

# Of SB3's `data`: what training was in the middle of, which `load` and `learn` make anew.
TRANSIENT = ("tensorboard_log", "_last_obs", "_last_original_obs", "ep_info_buffer", "ep_success_buffer")
SPACES = ("observation_space", "action_space")


class ModelZip:
    """`content` is the copy, with `spec` as its spec. `pickled_names` has the modules and classes of its pickles."""

    def __init__(self, path: Path, spec: RunSpec, redactor: Redactor) -> None:
        self._spec, self._redactor, self._leaks = spec, redactor, redactor.leaks
        self.pickled_names: set[str] = set()
        with reading(path), Archive(path) as archive:
            members = {name: self._member(name, archive.nested(name).getvalue()) for name in archive.namelist()}
        self.content = zip_of(members, zipfile.ZIP_STORED)

    def _member(self, name: str, content: bytes) -> bytes:
        leak = None
        if name == "data":
            content = json.dumps(self._data(json.loads(content)), indent=4).encode()
        elif name == HEADER:
            header = json.loads(content)
            notes = {key: value for key, value in header["notes"].items() if key == "scores"}
            content = json.dumps(header | {"spec": self._spec.model_dump(), "notes": notes}, indent=2).encode()
        elif name == "system_info.txt":
            content = re.sub(rb"(?m)^(- )?OS:.*\n", b"", content)  # a kernel's name may have a host's
        elif name == STATE:
            content = self._attributes(content)
        elif is_pickle(content):
            leak = self._leaks.in_pickle(content := without_source_folders(content))
        elif inner := _members_of(content):
            content, leak = self._inner_zip(content, inner)
        else:
            leak = self._leaks.in_file(content)
        if leak := leak or self._leaks.in_text(name) or self._leaks.in_bytes(content):
            raise refusal(f"file {name}", leak)
        return content

    def _inner_zip(self, content: bytes, members: dict[str, bytes]) -> tuple[bytes, str | None]:
        """The files of torch and NumPy are only checked. A model that a class's own `save` wrote is cleaned."""
        if "data" in members:
            return zip_of({name: self._member(name, data) for name, data in members.items()}, zipfile.ZIP_STORED), None
        pickles = (data for name, data in members.items() if name.endswith(".pkl") and is_pickle(data))
        return content, next(filter(None, map(self._leaks.in_pickle, pickles)), None)

    def _data(self, data: dict[str, Any]) -> dict[str, Any]:
        """Clean SB3's `data`. For a field that is left out, `load` keeps the constructor's default."""
        public: dict[str, Any] = {}
        for name, field in data.items():
            if name in TRANSIENT:
                public[name] = None
            elif (content := pickle_in(field)) is None:
                public |= self._redactor.settings({name: field})
            elif leak := self._leak_in_field(name, content := without_source_folders(content)):
                if name in (*POLICY_FIELDS, *SPACES):
                    raise refusal(name, leak)
                self._redactor.removed[name] = leak
            else:
                # SB3 also stores a printout of the object's attributes, and never reads it.
                public[name] = {":type:": field.get(":type:"), ":serialized:": base64.b64encode(content).decode()}
                self.pickled_names.update(texts_in(content))
        return public

    def _leak_in_field(self, name: str, content: bytes) -> str | None:
        if name in SPACES:  # the keys of a Dict may look like paths, as a robot's topics do
            return self._leaks.in_bytes(content)
        return A_SECRET if is_secret_name(name) else self._leaks.in_pickle(content)

    def _attributes(self, content: bytes) -> bytes:
        """Clean the attributes of the user's own class. One that is left out keeps what the constructor gives it."""
        state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        for path, saved in list(state.items()):
            name = ".".join(map(str, path))
            if isinstance(saved, tuple) and (leak := self._leaks.in_setting(name, saved)):
                self._redactor.removed[name] = leak
                del state[path]
        torch.save(state, file := io.BytesIO())
        return file.getvalue()


def zip_of(members: dict[str, bytes], compression: int) -> bytes:
    """Pack files without their dates, so that the same files give the same zip."""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return content.getvalue()


def _members_of(content: bytes) -> dict[str, bytes]:
    if not (content.startswith(b"PK") and zipfile.is_zipfile(file := io.BytesIO(content))):
        return {}
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
