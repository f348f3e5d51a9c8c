"""Finds an env's entry in a preset file, Canter's or the user's."""

from pathlib import Path
from typing import Any, NamedTuple

from canter.config.python_values import read_python_config
from canter.config.spec import Settings, without_module
from canter.config.yaml_file import read_yaml
from canter.errors import CanterError, did_you_mean

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the presets inside the package; a checkout keeps them beside it.
PRESETS = _PACKAGE / "hyperparams" if (_PACKAGE / "hyperparams").is_dir() else _PACKAGE.parent / "hyperparams"
FOR_ENCODERS = "+vae"  # ends the name of an entry that only runs with an encoder take


class Entry(NamedTuple):
    origin: str  # the file and the key, for messages
    settings: dict[str, Any]


class Presets(NamedTuple):
    name: str
    entries: Any

    def entry(self, env: str, family: str | None, is_encoded: bool = False) -> Entry:
        """The env's own entry, or else its family's, or else `default`. As in RL Zoo, they are not merged."""
        name, entries = self
        env_id = without_module(env)
        if not entries or not isinstance(entries, dict):
            raise CanterError(f"{name} holds no settings. Write '{env_id}:' with its settings indented below it.")
        keys = is_encoded and env_id + FOR_ENCODERS, env, env_id, family, "default"
        key = next((key for key in keys if key and key in entries), None)
        if entries.keys() & Settings.model_fields:
            if key:
                stray = next(setting for setting in entries if setting in Settings.model_fields)
                raise CanterError(f"{name}: '{stray}' stands beside '{key}'. Indent it below.")
            return Entry(name, entries)  # settings with no env above them, as in a run's config.yml
        if key is None:
            raise CanterError(
                f"{name} has no entry for {env_id}, and no 'default'.{did_you_mean(env_id, map(str, entries))}"
            )
        if not isinstance(entries[key], dict):
            raise CanterError(
                f"{name}, {key}: expected 'name: value' settings indented below it, not {entries[key]!r}."
            )
        return Entry(f"{name}, {key}", entries[key])


def preset_algos() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yml"))


def find_config(name: Path) -> Path:
    """A config that Canter ships goes by its name."""
    shipped = {path.stem: path for path in (PRESETS / "configs").glob("*.yml")}
    return name if name.exists() else shipped.get(str(name), name)


def read_presets(algo: str, conf_file: Path | None) -> Presets:
    if conf_file is None:
        return Presets(f"hyperparams/{algo}.yml", read_yaml(PRESETS / f"{algo}.yml"))
    return Presets(str(conf_file), read_yaml(conf_file) if is_yaml(conf_file) else read_python_config(conf_file))


def is_yaml(conf_file: Path) -> bool:
    """Any other config is Python."""
    return conf_file.suffix.lower() in (".yml", ".yaml")
