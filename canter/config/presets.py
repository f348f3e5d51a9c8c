"""Finds an env's entry in a preset file, Canter's or the user's."""

from pathlib import Path
from typing import Any, NamedTuple

from canter.config.yaml_file import read_yaml
from canter.errors import CanterError, did_you_mean

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the presets inside the package; a checkout keeps them beside it.
PRESETS = _PACKAGE / "hyperparams" if (_PACKAGE / "hyperparams").is_dir() else _PACKAGE.parent / "hyperparams"


class Entry(NamedTuple):
    origin: str  # the file and the key, for messages
    settings: dict[str, Any]


def preset_algos() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yml"))


def read_entry(algo: str, env: str, conf_file: Path | None) -> Entry:
    """The env's own entry, or else `default`. As in RL Zoo, the two are not merged."""
    name = conf_file or f"hyperparams/{algo}.yml"
    entries = read_yaml(conf_file or PRESETS / f"{algo}.yml")
    env_id = env.rpartition(":")[2]
    if not entries or not isinstance(entries, dict):
        raise CanterError(f"{name} holds no settings. Write '{env_id}:' with its settings indented below it.")
    key = next((key for key in (env, env_id, "default") if key in entries), None)
    if key is None:
        hint = did_you_mean(env_id, map(str, entries))
        raise CanterError(f"{name} has no entry for {env_id}, and no 'default'.{hint}")
    settings = entries[key]
    if not isinstance(settings, dict):
        raise CanterError(f"{name}, {key}: expected 'name: value' settings indented below it, not {settings!r}.")
    return Entry(f"{name}, {key}", {str(setting): value for setting, value in settings.items()})
