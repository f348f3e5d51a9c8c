"""Finds an env's entry in a preset file, Canter's or the user's."""

import difflib
import re
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from canter.common.errors import CanterError, did_you_mean
from canter.config.env_lookup import nearest_version
from canter.config.python_config import read_python_config
from canter.config.settings import Settings
from canter.config.settings_data import Exact, FromYaml
from canter.config.spec import without_module
from canter.config.variables import with_variables
from canter.config.yaml_file import Document, read_document, read_yaml

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the presets inside the package; a checkout keeps them beside it.
PRESETS = _PACKAGE / "hyperparams" if (_PACKAGE / "hyperparams").is_dir() else _PACKAGE.parent / "hyperparams"
ENCODER_SUFFIX = "+vae"  # the suffix of an entry for runs with an encoder
TYPO_SIMILARITY = 0.87  # the similarity of two ids that differ in one letter of eight


class Entry(NamedTuple):
    origin: str  # the file and the key, for messages
    settings: dict[str, Any]


NO_PRESET = Entry("", {})  # what a study or a benchmark records for a config of the user's


class Presets(NamedTuple):
    """The entries of a preset file or a config, by env id."""

    name: str
    entries: Any
    document: Document | None = None  # of a user's YAML file
    is_shipped: bool = False

    def entry(self, env: str, family: str | None, is_encoded: bool = False) -> Entry:
        """Return the env's entry, or else its family's, or else `default`. As in RL Zoo, they are not merged.

        :param family: The entry that the env's family shares, such as `atari`.
        :param is_encoded: Whether the run has an encoder, and so prefers the entry `<env>+vae`.
        """
        key = self._key(env, family, is_encoded)
        if self.document:
            self.document.refuse_repeats(key)
        if key is None:
            return Entry(self.name, self._with_source_type(self.entries))
        if not self.is_shipped:
            self._refuse_unindented(key)
        if not isinstance(self.entries[key], dict):
            found = self.entries[key]
            raise CanterError(f"{self.name}, {key}: expected 'name: value' settings indented below it, not {found!r}.")
        return Entry(f"{self.name}, {key}", self._with_source_type(self.entries[key]))

    def refuse_near_miss(self, env: str, family: str | None, is_encoded: bool = False) -> None:
        """Refuse a misspelt env id that would leave the run to `default`. The env must already be registered."""
        key = self._key(env, family, is_encoded)
        env_id = without_module(env)
        if self.is_shipped or key not in (family, "default") or key is None:
            return
        for other in map(str, self.entries):
            meant = without_module(other)
            if other == key or other.endswith(ENCODER_SUFFIX) or (meant in gym.registry and meant != env_id):
                continue
            for wanted in filter(None, (env_id, family)):
                if _is_typo_of(meant, wanted):
                    raise CanterError(
                        f"{self._where(other)}: '{other}' is not '{wanted}', so '{key}' would be used. "
                        "Correct it, or remove it."
                    )

    def _key(self, env: str, family: str | None, is_encoded: bool) -> str | None:
        """Return the key of the env's entry, or None if the settings are at the top level, as in a run's config.yml."""
        entries, env_id = self.entries, without_module(env)
        if not entries or not isinstance(entries, dict):
            raise CanterError(f"{self.name} holds no settings. Write '{env_id}:' with its settings indented below it.")
        ids = [env_id + ENCODER_SUFFIX, env_id]
        encoded, plain = [nearest_version(name, entries) for name in ids] if self.is_shipped else ids
        keys = encoded if is_encoded else None, env, plain, family, "default"
        key = next((key for key in keys if key and key in entries), None)
        if key is None and not entries.keys() & Settings.model_fields:
            hint = did_you_mean(env_id, map(str, entries))
            raise CanterError(f"{self.name} has no entry for {env_id}, and no 'default'.{hint}")
        return key

    def _refuse_unindented(self, key: str) -> None:
        """Refuse settings that have lost their indent. A value with a YAML anchor is allowed, since entries use it."""
        anchored = self.document.anchored if self.document else set()
        for name, value in self.entries.items():
            is_setting = name in Settings.model_fields or str(name).endswith("_kwargs")
            is_entry = isinstance(value, dict) or (value is None and not str(name).islower())
            if name != key and name not in anchored and (is_setting or not is_entry):
                raise CanterError(f"{self._where(name)}: '{name}' is at the same level as '{key}'. Indent it.")

    def _where(self, key: str) -> str:
        line = self.document.lines.get(str(key)) if self.document else None
        return f"{self.name}, line {line}" if line else self.name

    def _with_source_type(self, settings: dict[str, Any]) -> dict[str, Any]:
        if self.is_shipped:
            return settings
        return FromYaml(with_variables(settings, self.name)) if self.document else Exact(settings)


def _is_typo_of(typed: str, wanted: str) -> bool:
    """Whether two ids differ only in case, punctuation, version or a typo. Other numbers mean other envs."""
    one, other = (re.sub(r"[\W_]", "", re.sub(r"(?i)[-_ ]?v\d+\s*$", "", name).casefold()) for name in (typed, wanted))
    has_same_numbers = re.findall(r"\d+", one) == re.findall(r"\d+", other)
    return has_same_numbers and difflib.SequenceMatcher(None, one, other).ratio() >= TYPO_SIMILARITY


def preset_algos() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yml"))


def find_config(name: Path) -> Path:
    """Return the path of a config, which may be given by the name of one in hyperparams/configs/."""
    return name if name.exists() else _shipped_configs().get(str(name), name)


def _shipped_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted((PRESETS / "configs").glob("*.yml"))}


def read_presets(algo: str, conf_file: Path | None) -> Presets:
    """Read the user's `conf_file`, or without one, Canter's presets for `algo`."""
    if conf_file is None:
        return Presets(f"hyperparams/{algo}.yml", read_yaml(PRESETS / f"{algo}.yml"), is_shipped=True)
    if not is_yaml(conf_file):
        hint = f" Canter's own configs are {', '.join(_shipped_configs())} and zoo."
        return Presets(str(conf_file), read_python_config(conf_file, hint))
    document = read_document(conf_file)
    name = f"hyperparams/configs/{conf_file.name}" if is_shipped_config(conf_file) else str(conf_file)
    return Presets(name, document.content, document)


def is_shipped_config(conf_file: Path) -> bool:
    return conf_file.parent == PRESETS / "configs"


def is_yaml(conf_file: Path) -> bool:
    """Whether a config is YAML. Any other config is Python."""
    return conf_file.suffix.lower() in (".yml", ".yaml")
