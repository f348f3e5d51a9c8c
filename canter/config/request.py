"""Merges a preset and the user's overrides into a RunSpec, remembering where each setting came from."""

import contextlib
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pydantic

from canter.common.errors import CanterError, SettingError, did_you_mean, first_problem
from canter.config.credentials import hide
from canter.config.marks import refuse_numbers_for_text, without_needless_marks
from canter.config.presets import Entry, preset_algos, read_presets
from canter.config.settings_data import CALLS, ENV_ARGUMENTS, Exact, setting_to_data
from canter.config.spec import RunSpec, Settings
from canter.config.values import assign, parse_value
from canter.envs.lookup import FAMILIES, family_of, find_env

HER_HINT = " HER is a replay buffer: use an off-policy algorithm with replay_buffer_class: HerReplayBuffer."
NEVER_PARSED = ("vae_path", "dataset", "skillset", "noise", "eval_env")
SYNONYMS = {"workers": "n_envs"}
# Two ways to say one thing. The later replaces the earlier.
RIVALS = {"noise": ("noise_type", "noise_std"), "noise_type": ("noise",)}


@dataclass
class Request:
    """A run that is being described: a preset first, then overrides."""

    algo: str
    env: str
    conf_file: Path | None = None
    gym_packages: Sequence[str] = ()
    entry: Entry | None = None  # in place of a file's
    is_encoded: bool = False  # by an override that is to come
    # Callback objects, which a spec cannot hold. They are passed to `train` beside it.
    live_callbacks: list[Any] = field(init=False, default_factory=list)
    _settings: dict[str, Any] = field(init=False, default_factory=dict)
    _origins: dict[str, str] = field(init=False, default_factory=dict)
    _users: set[str] = field(init=False, default_factory=set)

    def __post_init__(self) -> None:
        known = preset_algos()
        if self.algo not in known:
            hint = did_you_mean(self.algo, known) or f" Choose from {', '.join(known)}."
            raise CanterError(f"there is no algorithm '{self.algo}'.{HER_HINT if self.algo == 'her' else hint}")
        presets = read_presets(self.algo, self.conf_file)  # first, since a Python config may register the env
        family = family_of(find_env(self.env, self.gym_packages))
        self.entry_origin, entry = self.entry or presets.entry(self.env, family.preset, self.is_encoded)
        if not self.entry:
            presets.refuse_near_miss(self.env, family.preset, self.is_encoded)
        self.override(self.entry_origin, entry, is_users=bool(self.entry or self.conf_file))

    @property
    def settings(self) -> Mapping[str, Any]:
        return self._settings

    @property
    def user_settings(self) -> frozenset[str]:
        return frozenset(self._users)

    def override(self, origin: str, assignments: Mapping[str, Any], is_users: bool = True) -> None:
        """Without `is_users`, they are a preset's or an earlier run's."""
        exact = assignments.kinds if isinstance(assignments, Exact) else ()
        for name, value in assignments.items():
            name = SYNONYMS.get(name, str(name))
            if name == "look_ahead" and value is True and self._settings.get(name):
                continue  # the flag leaves a config's own settings for it
            for rival in (rival for rival in RIVALS.get(name, ()) if rival not in assignments):
                self._settings.pop(rival, None)
            try:
                # RL Zoo's files hold mappings as text: "dict(net_arch=[64])".
                is_parsed = type(value) is str and "." not in name and name not in NEVER_PARSED
                value = parse_value(value) if is_parsed else value
                value = self._without_live_callbacks(value) if name == "callback" else value
                self._settings = assign(self._settings, {name: setting_to_data(name, value, exact)})
            except CanterError as error:
                raise CanterError(f"{origin}: {name}: {error}") from None
            self._origins = {known: source for known, source in self._origins.items() if not _within(known, name)}
            self._origins[name] = origin
            (self._users.add if is_users else self._users.discard)(name.partition(".")[0])

    def spec(self, seed: int | None = None, **run_options: Any) -> RunSpec:
        """Without a seed, one is drawn."""
        ours = {name: value for name, value in self._settings.items() if name in Settings.model_fields}
        theirs = {name: value for name, value in self._settings.items() if name not in ours}
        with self.naming_origins():
            if "n_timesteps" not in ours:
                hint = did_you_mean("n_timesteps", theirs).replace("Did you mean", "Is it misspelt as")
                raise SettingError("n_timesteps", f"n_timesteps is missing.{hint or ' Add it, or pass -n.'}")
            if "model_class" in theirs:
                raise SettingError("model_class", f"model_class is from RL Zoo's obsolete her.yml.{HER_HINT}")
            run = {"algo": self.algo, "env": self.env, "gym_packages": list(self.gym_packages), **run_options}
            run["user_settings"] = self.user_settings
            try:
                spec = RunSpec(
                    seed=secrets.randbelow(2**32) if seed is None else seed, hyperparams=theirs, **ours, **run
                )
            except pydantic.ValidationError as error:
                raise SettingError(".".join(map(str, error.errors()[0]["loc"])), first_problem(error)) from None
            _refuse_secrets_in(theirs | {name: ours[name] for name in ours.keys() - {*ENV_ARGUMENTS, *CALLS}})
            refuse_numbers_for_text(spec)
        return without_needless_marks(spec)

    def _without_live_callbacks(self, value: Any) -> list[Any]:
        self.live_callbacks, described = _split_callbacks(value)
        return described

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
    """Runs the config. Its env is not looked up, since the name may come from a run that is not yet vetted."""
    presets = read_presets("", python_config)
    shared = next((family.preset for family in FAMILIES if re.fullmatch(family.ids, spec.env_id)), None)
    return _split_callbacks(presets.entry(spec.env, shared, spec.is_encoded).settings.get("callback"))[0]


def _refuse_secrets_in(settings: Mapping[str, Any]) -> None:
    """SB3 pickles a model's arguments into every zip."""
    found: dict[str, Any] = {}
    for name, data in settings.items():
        hide(data, name, found)
    for name in found:
        raise SettingError(
            name,
            f"{name} looks like a secret, and every checkpoint would hold it. "
            "Only an env, a wrapper or a callback can be given one. Elsewhere, read it from os.environ.",
        )


def _split_callbacks(value: Any) -> tuple[list[Any], list[Any]]:
    """Objects, and descriptions."""
    items = [] if value is None else value if isinstance(value, list | tuple) else [value]
    objects = [item for item in items if hasattr(item, "on_step") and not isinstance(item, type)]
    return objects, [item for item in items if not any(item is each for each in objects)]


def _within(name: str, outer: str) -> bool:
    return f"{name}.".startswith(f"{outer}.")
