"""Takes secrets and local paths out of an agent's settings and its zip, and keeps a list of what it took out."""

import base64
import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

from canter.common.errors import HIDDEN, CanterError
from canter.common.files import MINARI
from canter.common.reading import Archive, reading
from canter.config.credentials import SECRET, hide_secrets, to_hide
from canter.config.spec import RunSpec
from canter.hub.leaks import A_PATH, Leaks
from canter.hub.pickles import is_pickle, texts_in, without_source_folders
from canter.runs.checkpoint import HEADER
from canter.runs.hub.reference import cached_reference
from canter.runs.trust import pickle_in

REMOVED = "removed"
ENV_ARGUMENTS, CLASS_CALLS = ("env_kwargs", "eval_env_kwargs"), ("env_wrapper", "vec_env_wrapper", "callback")
# Only training reads these files. What the agent needs of them is in its checkpoint.
SOURCES = ("trained_agent", "init_from", "vae_path", "dataset", "skillset", "key_map")
# Of SB3's `data`: what training was in the middle of, which `load` and `learn` make anew.
TRANSIENT = ("tensorboard_log", "_last_obs", "_last_original_obs", "ep_info_buffer", "ep_success_buffer")
POLICY_FIELDS = ("policy_class", "policy_kwargs", "policy")
SPACES = ("observation_space", "action_space")


class Redactor:
    def __init__(self, leaks: Leaks) -> None:
        self.leaks = leaks
        self.removed: dict[str, str] = {}  # for each setting, the kind of leak that it held
        self.withheld: dict[str, Any] = {}  # the arguments that became markers, with their values
        self.pickled_names: set[str] = set()

    def spec(self, spec: RunSpec) -> RunSpec:
        """Return the spec to publish. An env's or a wrapper's argument becomes a marker, as a secret does."""
        return RunSpec.model_validate(self._spec_data(spec.model_dump()))

    def settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Leave out those of a model's settings that leak. Only the policy's own arguments matter for acting."""
        kept = {}
        for name, data in settings.items():
            if not (leak := self.leaks.in_setting(name, data, with_names=name not in POLICY_FIELDS)):
                kept[name] = data
            elif name in POLICY_FIELDS:
                raise _refusal(name, leak)
            else:
                self.removed[name] = leak
        return kept

    def model_zip(self, path: Path, spec: RunSpec) -> bytes:
        """Return a copy of a checkpoint with the same weights, and with `spec` as its spec."""
        with reading(path), Archive(path) as archive:
            members = {name: archive.member(name) for name in archive.namelist()}
            for name, content in members.items():
                if name == "data":
                    members[name] = json.dumps(self._data(json.loads(content)), indent=4).encode()
                elif name == HEADER:
                    header = json.loads(content)
                    notes = {key: value for key, value in header["notes"].items() if key == "scores"}
                    members[name] = json.dumps(header | {"spec": spec.model_dump(), "notes": notes}, indent=2).encode()
                elif name == "system_info.txt":
                    members[name] = re.sub(rb"(?m)^(- )?OS:.*\n", b"", content)  # a kernel's name may have a host's
                elif is_pickle(content):
                    members[name] = without_source_folders(content)
                    if leak := self.leaks.in_pickle(members[name]):
                        raise _refusal(f"pickled code ({name})", leak)
                if leak := self.leaks.in_text(name) or self.leaks.in_bytes(members[name]):
                    raise _refusal(f"file {name}", leak)
        return zip_of(members, zipfile.ZIP_STORED)

    def _spec_data(self, data: dict[str, Any]) -> dict[str, Any]:
        data = data | {"hyperparams": self.settings(data["hyperparams"])}
        for name in data.keys() & ENV_ARGUMENTS:
            data[name] = self._arguments(name, data[name])
        for name in data.keys() & CLASS_CALLS:
            calls = enumerate(data[name])
            data[name] = [call | {"kwargs": self._arguments(f"{name}.{n}", call["kwargs"])} for n, call in calls]
        for name in data.keys() & SOURCES:
            data[name] = self._source(name, data[name])
        if look_ahead := data.get("look_ahead"):
            look_ahead["models"] = self._source("look_ahead.models", look_ahead["models"])
        if skills := data.get("skills"):
            for name, skill in skills["definition"]["skills"].items():
                skill["run"] = self._source(f"skills.{name}.run", skill["run"])
            for agent in skills["agents"].values():
                # A skill acts in the task's env, so nobody has to give the arguments of its own.
                agent["spec"] = Redactor(self.leaks)._spec_data(agent["spec"])
        return data

    def _arguments(self, setting: str, arguments: dict[str, Any]) -> dict[str, Any]:
        public = {}
        for key, data in arguments.items():
            if leak := self.leaks.in_setting(name := f"{setting}.{key}", data):
                self.removed[name] = leak
                data = hide_secrets(to_hide(data), name, self.withheld)
            public[key] = _showing_nothing(data)
        return public

    def _source(self, name: str, source: Any) -> Any:
        """Replace a path, even a relative one. Names on the Hub, in Minari and of shipped skill sets stay."""
        if isinstance(source, list):
            return [self._source(name, part) for part in source]
        if not source or source.startswith(("hf:", MINARI)) or (name == "skillset" and source.isidentifier()):
            return source
        if reference := cached_reference(Path(source)):
            return str(reference)
        if source != REMOVED:
            self.removed[name] = A_PATH
        return REMOVED

    def _data(self, data: dict[str, Any]) -> dict[str, Any]:
        """Clean SB3's `data`. For a field that is left out, `load` keeps the constructor's default."""
        public: dict[str, Any] = {}
        for name, field in data.items():
            if name in TRANSIENT:
                public[name] = None
            elif (content := pickle_in(field)) is None:
                public |= self.settings({name: field})
            elif leak := self._leak_in_field(name, content := without_source_folders(content)):
                if name in (*POLICY_FIELDS, *SPACES):
                    raise _refusal(name, leak)
                self.removed[name] = leak
            else:
                # SB3 also stores a printout of the object's attributes, and never reads it.
                kind = {":type:": field.get(":type:")}
                public[name] = kind | {":serialized:": base64.b64encode(content).decode()}
                self.pickled_names.update(texts_in(content))
        return public

    def _leak_in_field(self, name: str, content: bytes) -> str | None:
        if name in SPACES:  # the keys of a Dict may look like paths, as a robot's topics do
            return self.leaks.in_bytes(content)
        return self.leaks.in_setting(name, "pickled", with_names=False) or self.leaks.in_pickle(content)


def zip_of(members: dict[str, bytes], compression: int) -> bytes:
    """Pack files without their dates, so that the same files give the same zip."""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return content.getvalue()


def _showing_nothing(data: Any) -> Any:
    """The marker of a URL with a password shows the rest of that URL, with its user and host."""
    if isinstance(data, dict):
        return {
            key: part | {"shown": HIDDEN} if key == SECRET else _showing_nothing(part) for key, part in data.items()
        }
    return list(map(_showing_nothing, data)) if isinstance(data, list) else data


def _refusal(what: str, leak: str) -> CanterError:
    return CanterError(f"cannot push this agent: there is {leak} in its {what}, which it needs. Nothing was uploaded.")
