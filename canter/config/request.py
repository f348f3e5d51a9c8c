"""Merges a preset and the user's overrides into a RunSpec, remembering where each setting came from."""

import contextlib
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pydantic

from canter.config.presets import preset_algos, read_entry
from canter.config.spec import RunSpec, Settings
from canter.config.values import assign, parse_value
from canter.errors import CanterError, SettingError, did_you_mean, first_problem

# Their values are names, whatever they look like.
TEXT_SETTINGS = ("policy",)


@dataclass
class Request:
    """A run that is being described: a preset first, then overrides."""

    algo: str
    env: str
    conf_file: Path | None = None
    _settings: dict[str, Any] = field(init=False, default_factory=dict)
    _origins: dict[str, str] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        known = preset_algos()
        if self.algo not in known:
            hint = did_you_mean(self.algo, known) or f" Choose from {', '.join(known)}."
            raise CanterError(f"there is no algorithm '{self.algo}'.{hint}")
        self._entry_origin, entry = read_entry(self.algo, self.env, self.conf_file)
        self.override(self._entry_origin, entry)

    def override(self, origin: str, assignments: Mapping[str, Any]) -> None:
        for name, value in assignments.items():
            try:
                # RL Zoo's files hold mappings as text: "dict(net_arch=[64])".
                is_source_text = isinstance(value, str) and "." not in name and name not in TEXT_SETTINGS
                self._settings = assign(self._settings, {name: parse_value(value) if is_source_text else value})
            except CanterError as error:
                raise CanterError(f"{origin}: {name}: {error}") from None
            self._origins = {known: source for known, source in self._origins.items() if not _within(known, name)}
            self._origins[name] = origin

    def spec(self, seed: int | None = None, **run_options: Any) -> RunSpec:
        """Without a seed, one is drawn."""
        ours = {name: value for name, value in self._settings.items() if name in Settings.model_fields}
        theirs = {name: value for name, value in self._settings.items() if name not in ours}
        with self.naming_origins():
            if "n_timesteps" not in ours:
                hint = did_you_mean("n_timesteps", theirs).replace("Did you mean", "Is it misspelt as")
                raise SettingError("n_timesteps", f"n_timesteps is missing.{hint or ' Add it, or pass -n.'}")
            try:
                seed = secrets.randbelow(2**32) if seed is None else seed
                return RunSpec(algo=self.algo, env=self.env, seed=seed, hyperparams=theirs, **ours, **run_options)
            except pydantic.ValidationError as error:
                raise SettingError(".".join(map(str, error.errors()[0]["loc"])), first_problem(error)) from None

    @contextlib.contextmanager
    def naming_origins(self) -> Iterator[None]:
        """Start the message of a SettingError with the file or flag that gave the setting."""
        try:
            yield
        except SettingError as error:
            setting = error.setting.removeprefix("hyperparams.")
            related = [name for name in self._origins if _within(name, setting) or _within(setting, name)]
            origin = self._origins[related[-1]] if related else self._entry_origin
            raise CanterError(f"{origin}: {error}") from None


def _within(name: str, outer: str) -> bool:
    return f"{name}.".startswith(f"{outer}.")
