"""What a study is, as stored in it. Trials are comparable only under one definition."""

import statistics
from typing import TYPE_CHECKING, Any

from canter.common.errors import CanterError
from canter.config.features import load_files
from canter.config.own_code import Digests
from canter.config.spec import RunSpec
from canter.config.types import Count, Frozen
from canter.tuning.space import Space, apply

if TYPE_CHECKING:
    from canter.agent.evaluation import Evaluation

FORMAT_VERSION = 3  # 2 and 3 only added fields
BUILT_IN_OBJECTIVES = ("return", "success_rate", "auc", "speed")
# They may differ between the machines that share a study.
LOCAL_FIELDS = {"seed", "device", "num_threads", "vec_env", "env_processes", "gym_packages"}


class Definition(Frozen):
    format_version: int = FORMAT_VERSION
    preset: RunSpec  # its seed is the study's
    space: Space
    objective: str  # or a key of `info`
    n_seeds: Count
    n_evaluations: Count
    code: Digests | None = None  # the user's own modules, of every choice. Unknown before format 3.

    def differences(self, other: "Definition") -> list[str]:
        """In all but the code."""

        def terms(definition: Definition) -> dict[str, Any]:
            preset = definition.preset.model_dump(exclude=LOCAL_FIELDS)
            return (
                definition.model_dump(exclude={"preset", "format_version", "code"}) | preset.pop("hyperparams") | preset
            )

        ours, theirs = terms(self), terms(other)
        return sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name))

    def settings(self, values: dict[str, Any], origin: str = "the search space") -> RunSpec:
        """What a user would train with."""
        spec = apply(self.preset, self.space, values, origin)
        files, presets_files = _named_files(spec), _named_files(self.preset)
        return load_files(spec, only=[name for name in files if files[name] != presets_files[name]])

    def trial_spec(self, values: dict[str, Any], seed_index: int) -> RunSpec:
        """Every trial has the same seeds, so that luck does not tell them apart."""
        spec = self.settings(values)
        update: dict[str, Any] = {"seed": spec.seed + seed_index}
        update |= {"stuck_after": None, "stuck_tolerance": None}  # a trial could win by cutting its costs short
        update["eval_freq"] = -(-spec.n_timesteps // (self.n_evaluations * spec.n_envs)) * spec.n_envs
        if self.objective not in BUILT_IN_OBJECTIVES:
            keys = [*spec.monitor_kwargs.info_keywords, self.objective]
            update["monitor_kwargs"] = spec.monitor_kwargs.model_copy(update={"info_keywords": keys})
        return spec.model_copy(update=update)


def _named_files(spec: RunSpec) -> dict[str, object]:
    """The settings that name files. The preset has read its own, so a trial reads only those that differ."""
    models = (spec.look_ahead.models or "its own") if spec.look_ahead else None
    return {"dataset": spec.dataset, "skillset": spec.skillset, "look_ahead": models, "vae_path": spec.vae_path}


def measure(objective: str, result: "Evaluation") -> float:
    """Of one evaluation."""
    values = result.mean_metrics | {"return": result.mean_return, "auc": result.mean_return}
    if result.success_rate is not None:
        values["success_rate"] = result.success_rate
        # A failure counts 0, so that failing early is no way to win.
        values.setdefault("speed", statistics.fmean(bool(each.success) / each.length for each in result.episodes))
    if objective not in values:
        key = "is_success" if objective == "success_rate" else objective
        raise CanterError(f"--objective: the env's last info of an episode has no number '{key}'.")
    return values[objective]
