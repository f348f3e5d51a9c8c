"""From what a user asked for, on the command line or in Python, to a new or a resumed run.

torch is imported late, so that a mistake in the settings does not wait for it.
"""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from canter.common.errors import CanterError
from canter.common.files import absolute_dataset_name, expand_home
from canter.config.env_forms import name_of_env
from canter.config.features import load_files
from canter.config.own_algos import find_algo_class, inherited_algo, is_own_algo, name_of_algo
from canter.config.presets import NO_PRESET, Entry, find_config, is_yaml
from canter.config.python_config import add_cwd_to_path
from canter.config.request import Request
from canter.config.settings_data import ENV_ARGUMENTS
from canter.config.spec import RunSpec
from canter.config.zoo_presets import is_zoo_config
from canter.runs.trust import check_imports
from canter.training.given_again import KEEPS, callback_objects_again, config_again, objects_again, secrets_again
from canter.training.outputs import Outputs

if TYPE_CHECKING:
    from canter.training.train import Outcome

PathLike = str | os.PathLike[str]
# The options that are not settings of a preset: some are fields of the spec, and the others of `Outputs`.
SPEC_OPTIONS: tuple[str, ...] = ("engine", "device", "num_threads", "vec_env", "teleop", "key_map")
SPEC_OPTIONS += ("save_replay_buffer", "truncate_last_trajectory", "replace_layers")
INTERNAL_OUTPUTS = {"python_config", "run_folder", "resumable", "tests_final_model", "observer"}
OUTPUT_OPTIONS = tuple({field.name for field in dataclasses.fields(Outputs)} - INTERNAL_OUTPUTS)
# What a resume may change. None of it makes the stored state wrong.
CHANGEABLE = {"n_timesteps", "eval_freq", "save_freq", "engine", "device", "num_threads", "gym_packages"}
CHANGEABLE |= {"teleop", "key_map", "dataset", "learners"}
OUTPUTS_OF_A_RESUME = {"verbose", "progress", "resume_interval", "record_folder", "record", "flatten_actions", "ray"}
FOLDER_OPTIONS = ("log_folder", "tensorboard_log", "record_folder")
OTHER_ALGO_HINT = "-i keeps the algorithm. Only those with PPO's network can change it, with --init-from."
DEFAULT_ALGO, DEFAULT_ENV = "ppo", "CartPole-v1"  # as in RL Zoo


class RunPlan(NamedTuple):
    """A run that is ready to start."""

    request: Request  # knows where each setting came from, for errors
    spec: RunSpec
    outputs: Outputs
    trust: bool


def plan_run(
    algo: str | type | None,
    env: Any,
    overrides: Sequence[tuple[str, Mapping[str, Any]]],
    seed: int | None = None,
    conf_file: PathLike | None = None,
    gym_packages: str | Sequence[str] = (),
    trained_agent: PathLike | None = None,
    trust: bool = False,
    entry: Entry | None = None,
    init_from: PathLike | None = None,
    preset: Entry = NO_PRESET,
    **options: Any,
) -> RunPlan:
    """Merge the preset, the settings of any agent to start from, and the user's overrides, in that order.

    :param overrides: Groups of settings, each with the name of its origin, such as a flag.
    :param entry: Settings to use in place of a preset, such as a trial's.
    :param preset: An earlier version of the preset, to take in place of today's.
    :param options: Those of `SPEC_OPTIONS` and `OUTPUT_OPTIONS`. The other parameters are flags of `canter train`.
    """
    add_cwd_to_path()
    env = env if env is None else name_of_env(env)
    packages = [gym_packages] if isinstance(gym_packages, str) else list(gym_packages)
    spec_options = {name: value for name in SPEC_OPTIONS if (value := options.pop(name, None)) is not None}
    if trained_agent and init_from:
        raise CanterError("a run starts from one agent. Give -i or --init-from, not both.")
    source = None
    if source_path := trained_agent or init_from:
        from canter.runs.search import open_to_start_from

        if not isinstance(source_path, str | os.PathLike):
            kind = type(source_path).__name__
            raise CanterError(f"a run starts from a Run, a run's folder or a zip, and this is of the class {kind}.")
        named = name_of_algo(algo) if algo and trained_agent else None
        source = open_to_start_from(expand_home(source_path), named, env, packages, trust)
        env, packages = env or source.spec.env, source.spec.gym_packages
        spec_options |= {"layer_order": source.spec.layer_order, "secrets": source.spec.secrets}
    if source and trained_agent:
        algo, spec_options["trained_agent"] = name_of_algo(algo or source.spec.algo), str(source.path)
        if algo != source.spec.algo and _stock_algo(algo) != (_stock_algo(source.spec.algo) or ""):
            raise CanterError(f"{source.path} was trained with {source.spec.algo}, not {algo}. {OTHER_ALGO_HINT}")

    config = find_config(expand_home(conf_file)) if conf_file else None
    is_encoded = any(settings.get("vae_path") or settings.get("random_features") for _, settings in overrides)
    is_encoded |= bool(source and source.spec.encoder)
    request = Request(algo or DEFAULT_ALGO, env or DEFAULT_ENV, config, packages, entry, is_encoded, preset)
    if source and trained_agent:
        from canter.training.warm_start import inherit_settings

        inherit_settings(request, source)
    if source and init_from:
        from canter.training.warm_start import inherit_network

        inherit_network(request, source, not (config or entry), any(part.get("dataset") for _, part in overrides))
        spec_options |= {"init_from": str(source.path), "evaluation_seed": source.spec.seeds.evaluation}
    for origin, settings in overrides:
        request.override(origin, settings)
    spec = request.spec(seed, **spec_options)
    with request.naming_origins():
        spec = load_files(spec, source.spec if source else None)
    options |= {name: expand_home(options[name]) for name in FOLDER_OPTIONS if options.get(name)}
    options["python_config"] = str(config) if config and not (is_yaml(config) or is_zoo_config(config)) else None
    return RunPlan(request, spec, Outputs(**options), trust)


def _stock_algo(algo: str) -> str | None:
    """A subclass may start from an agent of its base, and the other way round."""
    return inherited_algo(find_algo_class(algo)) if is_own_algo(algo) else algo


def start_run(run: RunPlan) -> "Outcome":
    from canter.training.train import train

    with run.request.naming_origins():
        return train(run.spec, run.outputs, run.request.callback_objects, run.trust, run.request.entry_origin)


def resume_run(
    path: PathLike, conf_file: PathLike | None = None, callback: Any = None, trust: bool = False, **options: Any
) -> "Outcome":
    """Resume the run at `path`. `options` are those of `CHANGEABLE` and `OUTPUTS_OF_A_RESUME`, or `given_again`'s."""
    from canter.training.resume import open_to_resume, resume

    add_cwd_to_path()
    run, record = open_to_resume(expand_home(path))
    changes = {name: value for name in CHANGEABLE if (value := options.pop(name, None)) is not None}
    if secrets := secrets_again(record.spec, {name: options.pop(name, None) or {} for name in ENV_ARGUMENTS}):
        changes["secrets"] = secrets
    if moved := changes.get("dataset"):
        changes["dataset"] = list(map(absolute_dataset_name, moved if isinstance(moved, list | tuple) else [moved]))
    config = expand_home(conf_file) if conf_file else None
    from_config = config_again(record, config)
    check_imports(record.spec.model_dump(), run.path, trust)
    changes |= objects_again(record.spec, options, from_config)
    if fixed := sorted(options.keys() - OUTPUTS_OF_A_RESUME):
        raise CanterError(KEEPS.format(fixed[0]))
    options |= {name: expand_home(options[name]) for name in FOLDER_OPTIONS if options.get(name)}
    callbacks = callback_objects_again(record, callback, from_config)
    return resume(run, changes, Outputs(**options, python_config=str(config) if config else None), callbacks, trust)
