"""A study's definition, which is stored in the study. Trials are comparable only under one definition."""

from typing import Any

from canter.config.features import load_files
from canter.config.own_code import Digests
from canter.config.presets import Entry
from canter.config.spec import RunSpec
from canter.config.types import Count, Frozen
from canter.tuning.options import Direction, sign_of
from canter.tuning.space import Space, apply

FORMAT_VERSION = 5  # 2 to 5 only added fields
BUILT_IN_OBJECTIVES = ("return", "success_rate", "auc", "speed")
# These settings may differ between the machines that share a study.
LOCAL_FIELDS = {"seed", "device", "num_threads", "vec_env", "env_processes", "gym_packages"}


class Definition(Frozen):
    format_version: int = FORMAT_VERSION
    preset: RunSpec  # its seed is the study's
    space: Space
    objective: str  # one of BUILT_IN_OBJECTIVES, or a key of the env's `info`, or else one that `objectives` knows
    direction: Direction = "maximize"
    n_seeds: Count
    n_evaluations: Count
    code: Digests | None = None  # of the user's own modules that any trial may use; unknown before format 3
    entry: Entry | None = None  # Canter's preset, before the user's flags; unknown before format 5

    @property
    def sign(self) -> int:
        return sign_of(self.direction)

    def differences(self, other: "Definition") -> list[str]:
        """The names of the settings and fields that differ. `code` and `entry` are not compared."""
        ours, theirs = self._compared_fields(), other._compared_fields()
        return sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name))

    def _compared_fields(self) -> dict[str, Any]:
        preset = self.preset.model_dump(exclude=LOCAL_FIELDS)
        preset["vec_env"] = self.preset.vec_env == "native"  # which is another env, and not only another place
        own = self.model_dump(exclude={"preset", "format_version", "code", "entry"})
        return own | preset.pop("hyperparams") | preset

    def settings(self, values: dict[str, Any], origin: str = "the search space") -> RunSpec:
        """The preset with a trial's sampled values, as a user would train it. Errors name `origin`."""
        spec = apply(self.preset, self.space, values, origin)
        files, presets_files = _named_files(spec), _named_files(self.preset)
        return load_files(spec, only=[name for name in files if files[name] != presets_files[name]])

    def trial_spec(self, values: dict[str, Any], seed_index: int) -> RunSpec:
        """The spec that a trial trains with. All trials share their seeds, so that luck does not separate them."""
        spec = self.settings(values)
        update: dict[str, Any] = {"seed": spec.seed + seed_index}
        update |= {"stuck_after": None, "stuck_tolerance": None}  # stopping early would avoid later penalties
        update["eval_freq"] = -(-spec.n_timesteps // (self.n_evaluations * spec.total_envs)) * spec.total_envs
        if self.objective not in BUILT_IN_OBJECTIVES:
            keys = [*spec.monitor_kwargs.info_keywords, self.objective]
            update["monitor_kwargs"] = spec.monitor_kwargs.model_copy(update={"info_keywords": keys})
        return spec.model_copy(update=update)


def _named_files(spec: RunSpec) -> dict[str, object]:
    """The settings that name files. The preset has read its own, so a trial reads only those that differ."""
    models = (spec.look_ahead.models or "its own") if spec.look_ahead else None
    return {"dataset": spec.dataset, "skillset": spec.skillset, "look_ahead": models, "vae_path": spec.vae_path}
