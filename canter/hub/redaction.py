"""Takes secrets and local paths out of an agent's settings, and keeps a list of what it took out."""

from pathlib import Path
from typing import Any

from canter.common.errors import HIDDEN, CanterError
from canter.common.files import MINARI
from canter.config.credentials import SECRET, hide_secrets, to_hide
from canter.config.spec import RunSpec
from canter.hub.leaks import A_PATH, Leaks
from canter.runs.hub.reference import cached_reference

REMOVED = "removed"
ENV_ARGUMENTS, CLASS_CALLS = ("env_kwargs", "eval_env_kwargs"), ("env_wrapper", "vec_env_wrapper", "callback")
# Only training reads these files. What the agent needs of them is in its checkpoint.
SOURCES = ("trained_agent", "init_from", "vae_path", "dataset", "skillset", "key_map")
POLICY_FIELDS = ("policy_class", "policy_kwargs", "policy")


class Redactor:
    def __init__(self, leaks: Leaks) -> None:
        self.leaks = leaks
        self.removed: dict[str, str] = {}  # for each setting, the kind of leak that it held
        self.withheld: dict[str, Any] = {}  # the arguments that became markers, with their values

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
                raise refusal(name, leak)
            else:
                self.removed[name] = leak
        return kept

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


def _showing_nothing(data: Any) -> Any:
    """The marker of a URL with a password shows the rest of that URL, with its user and host."""
    if isinstance(data, dict):
        return {
            key: part | {"shown": HIDDEN} if key == SECRET else _showing_nothing(part) for key, part in data.items()
        }
    return list(map(_showing_nothing, data)) if isinstance(data, list) else data


def refusal(what: str, leak: str) -> CanterError:
    return CanterError(f"cannot push this agent: there is {leak} in its {what}, which it needs. Nothing was uploaded.")
