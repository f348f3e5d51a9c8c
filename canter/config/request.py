"""Merges a preset and the user's overrides into a RunSpec, remembering where each setting came from."""

import contextlib
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pydantic

from canter.common.errors import CanterError, SettingError, describe_validation_error, did_you_mean
from canter.config.argument_checks import refuse_numbers_for_text, without_needless_exact_tags
from canter.config.callback_objects import is_callback_object
from canter.config.credentials import hide_secrets
from canter.config.env_forms import name_of_env, preset_key
from canter.config.env_lookup import FAMILIES, family_of, find_env
from canter.config.own_algos import HER_HINT, base_algo_of, find_algo_class, fit_preset, is_own_algo, name_of_algo
from canter.config.presets import NO_PRESET, Entry, Presets, is_shipped_config, read_presets
from canter.config.settings import Settings
from canter.config.settings_data import CLASS_CALL_SETTINGS, ENV_ARGUMENTS, Exact, parse_setting, setting_to_data
from canter.config.spec import RunSpec
from canter.config.values import as_list, assign
from canter.config.zoo_presets import is_zoo_config, zoo_presets

KEEP_PRESET = "keep_preset"
SYNONYMS = {"workers": "n_envs"}
# Forms of one setting. Whichever is given later replaces the others.
ALTERNATIVES = {
    "noise": ("noise_type", "noise_std", "action_noise"),
    "noise_type": ("noise", "action_noise"),
    "action_noise": ("noise", "noise_type", "noise_std"),
    "target_entropy": ("entropy_per_action",),
    "entropy_per_action": ("target_entropy",),
}


@dataclass
class Request:
    """Builds a RunSpec: it starts from a preset, takes overrides, and ends with `spec()`.

    :param algo: A stock name, a class, or `module:Class`. It becomes the name that the spec has.
    :param conf_file: The user's config, in place of Canter's presets.
    :param gym_packages: Modules to import, which register envs.
    :param entry: Settings to start from, in place of a file's entry.
    :param is_encoded: Whether an override will add an encoder, which decides the preset.
    :param preset: An earlier version of Canter's entry, to take in place of today's. It becomes the entry that was
        taken, in the form that studies and benchmarks record.
    """

    algo: Any
    env: str
    conf_file: Path | None = None
    gym_packages: Sequence[str] = ()
    entry: Entry | None = None
    is_encoded: bool = False
    preset: Entry = NO_PRESET
    # Callback objects, which a spec cannot hold. They are passed to `train` beside it.
    callback_objects: list[Any] = field(init=False, default_factory=list)
    user_settings: set[str] = field(init=False, default_factory=set)
    _settings: dict[str, Any] = field(init=False, default_factory=dict)
    _origins: dict[str, str] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        # The config comes first, since a Python one may register the env, or define the algorithm.
        config = None if (is_zoo := is_zoo_config(self.conf_file)) else self.conf_file
        presets = read_presets("", config) if config else None
        changes = self._changes_to_the_preset(presets) if presets and not self.entry else None
        if changes:
            config = presets = None
        self.algo = name_of_algo(self.algo)
        own_class = find_algo_class(self.algo) if is_own_algo(self.algo) else None
        self.base_algo = own_class and base_algo_of(own_class)
        if is_zoo:
            presets = zoo_presets(self.base_algo or self.algo)
        if presets is None and own_class and not self.base_algo:
            presets = Presets(f"the defaults of {own_class.__name__}", {"default": {}}, is_shipped=True)
        presets = presets or read_presets(self.base_algo or self.algo, None)
        family = family_of(find_env(self.env, self.gym_packages))
        key = preset_key(self.env, presets.entries)
        self.entry_origin, entry = self.entry or presets.entry(key, family.preset, self.is_encoded)
        if not self.entry:
            presets.refuse_near_miss(key, family.preset, self.is_encoded)
        if self.preset != NO_PRESET:
            self.entry_origin, entry = self.preset
        if own_class and not (self.entry or config):
            entry, left_out = fit_preset(own_class, entry)
            self.entry_origin = self.entry_origin if self.base_algo else presets.name
            self.entry_origin += f" (without {', '.join(left_out)})" if left_out else ""
        self.override(self.entry_origin, entry, is_users=bool(self.entry or config))
        if not self.entry and (not config or is_shipped_config(config)):
            hidden = {name: hide_secrets(data, name, {}) for name, data in self._settings.items()}
            self.preset = Entry(self.entry_origin, hidden)
        if changes:
            self.override(*changes)
            self.entry_origin += f", changed by {changes.origin}"

    def _changes_to_the_preset(self, presets: Presets) -> Entry | None:
        """Return the config's entry if it has `keep_preset`, and so changes Canter's preset instead of replacing it."""
        entries = presets.entries.values() if isinstance(presets.entries, dict) else ()
        if not any(isinstance(entry, dict) and KEEP_PRESET in entry for entry in entries):
            return None
        lookup = preset_key(self.env, presets.entries), family_of(find_env(self.env, self.gym_packages)).preset
        origin, entry = presets.entry(*lookup, self.is_encoded)
        presets.refuse_near_miss(*lookup, self.is_encoded)
        if KEEP_PRESET not in entry:
            return None
        if entry.pop(KEEP_PRESET) is not True:
            raise CanterError(f"{origin}: {KEEP_PRESET} can only be true. To replace the preset, leave it out.")
        return Entry(origin, entry)

    @property
    def settings(self) -> Mapping[str, Any]:
        return self._settings

    def override(self, origin: str, assignments: Mapping[str, Any], is_users: bool = True) -> None:
        """Set settings, whose names may be dotted, as in `policy_kwargs.net_arch`.

        :param origin: The flag or file that gives them, for error messages.
        :param is_users: False for values of a preset or an earlier run, which Canter may change if they cannot apply.
        """
        exact = assignments.kinds if isinstance(assignments, Exact) else ()
        for name, value in assignments.items():
            name = SYNONYMS.get(name, str(name))
            if name == "look_ahead" and value is True and self._settings.get(name):
                continue  # --look-ahead keeps the look_ahead settings of a config
            for other in ALTERNATIVES.get(name, ()):
                if other not in assignments:
                    self._settings.pop(other, None)
            try:
                value = parse_setting(name, value, exact)
                if name == "eval_env" and value is not None:
                    value = name_of_env(value, name)
                if name == "callback":
                    self.callback_objects, value = split_callbacks(value)
                self._settings = assign(self._settings, {name: setting_to_data(name, value, exact)})
            except CanterError as error:
                raise CanterError(f"{origin}: {name}: {error}") from None
            self._origins = {known: source for known, source in self._origins.items() if not _within(known, name)}
            self._origins[name] = origin
            if is_users:
                self.user_settings.add(name.partition(".")[0])
            else:
                self.user_settings.discard(name.partition(".")[0])

    def spec(self, seed: int | None = None, **run_options: Any) -> RunSpec:
        """Validate the settings. `run_options` are further fields of RunSpec. Without a seed, a random one is taken."""
        settings = {name: value for name, value in self._settings.items() if name in Settings.model_fields}
        hyperparams = {name: value for name, value in self._settings.items() if name not in settings}
        with self.naming_origins():
            if "n_timesteps" not in settings:
                hint = did_you_mean("n_timesteps", hyperparams).replace("Did you mean", "Is it misspelt as")
                raise SettingError("n_timesteps", f"n_timesteps is missing.{hint or ' Add it, or pass -n.'}")
            if "model_class" in hyperparams:
                raise SettingError("model_class", f"model_class is from RL Zoo's obsolete her.yml.{HER_HINT}")
            seed = secrets.randbelow(2**32) if seed is None else seed
            run = {"algo": self.algo, "env": self.env, "gym_packages": list(self.gym_packages), **run_options}
            run |= {"base_algo": self.base_algo, "user_settings": frozenset(self.user_settings)}
            try:
                spec = RunSpec(seed=seed, hyperparams=hyperparams, **settings, **run)
            except pydantic.ValidationError as error:
                raise SettingError(
                    ".".join(map(str, error.errors()[0]["loc"])), describe_validation_error(error)
                ) from None
            _refuse_secrets_in(hyperparams | settings)
            refuse_numbers_for_text(spec)
        return without_needless_exact_tags(spec)

    @contextlib.contextmanager
    def naming_origins(self) -> Iterator[None]:
        """Start the message of a SettingError with the file or flag that gave the setting."""
        try:
            yield
        except SettingError as error:
            setting = error.setting.removeprefix("hyperparams.")
            related = [name for name in self._origins if _within(name, setting) or _within(setting, name)]
            origin = self._origins[related[-1]] if related else self.entry_origin
            raise CanterError(f"{origin}: {error}") from None


def callback_objects_in(python_config: Path, spec: RunSpec) -> list[Any]:
    return split_callbacks(settings_in(python_config, spec).get("callback"))[0]


def settings_in(python_config: Path, spec: RunSpec) -> dict[str, Any]:
    """Run a config for its settings of a stored run. The env is not imported, since the run may not be trusted yet."""
    presets = read_presets("", python_config)
    shared = next((family.preset for family in FAMILIES if re.fullmatch(family.ids, spec.env_id)), None)
    return presets.entry(preset_key(spec.env, presets.entries), shared, spec.is_encoded).settings


def _refuse_secrets_in(settings: Mapping[str, Any]) -> None:
    """Refuse a secret among the model's arguments, which SB3 pickles into every zip."""
    found: dict[str, Any] = {}
    for name, data in settings.items():
        if name not in (*ENV_ARGUMENTS, *CLASS_CALL_SETTINGS):
            hide_secrets(data, name, found)
    if found:
        name = next(iter(found))
        raise SettingError(
            name,
            f"{name} looks like a secret, and every checkpoint would hold it. "
            "Only an env, a wrapper or a callback can be given one. Elsewhere, read it from os.environ.",
        )


def split_callbacks(value: Any) -> tuple[list[Any], list[Any]]:
    """Split the `callback` setting into callback objects and descriptions of callbacks."""
    items = as_list(value)
    objects = [item for item in items if is_callback_object(item)]
    return objects, [item for item in items if not any(item is each for each in objects)]


def _within(name: str, outer: str) -> bool:
    return f"{name}.".startswith(f"{outer}.")
