"""The flags of `train` and `tune`, some of which `benchmark` shares, and the settings that they override."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from canter.cli import parsing
from canter.cli.parsing import Integer, Parser, add_assignments, algo_name, assignments, boolean, path, positive
from canter.config.request import ALTERNATIVES
from canter.config.settings_data import Exact
from canter.tuning.options import STUDY_OPTIONS, as_optuna_spells

# Flags that override the preset's setting of the same name.
EVALUATION_FLAGS = ("eval_freq", "eval_episodes", "n_eval_envs", "eval_env", "stuck_after", "stuck_tolerance")
FEATURE_FLAGS = ("vae_path", "random_features", "dataset", "actions_normalized", "skillset", "commit_for")
SETTING_FLAGS = ("n_timesteps", "save_freq", "noise", "workers", "learners", *EVALUATION_FLAGS, *FEATURE_FLAGS)
TUNING_FLAGS = tuple(name for name in STUDY_OPTIONS if name not in ("storage", "study_name"))
TUNING_FLAGS += ("space", "n_jobs", "gpus_per_job")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = (group := parser.add_argument_group("what to train")).add_argument
    add("--algo", type=algo_name, help="the algorithm, such as td3, or your own as module:Class (default: ppo)")
    add("--env", help="a Gymnasium id, such as AidaBullet-v0, module:Id or module:factory (default: CartPole-v1)")
    add("--gym-packages", nargs="+", default=[], metavar="MODULE", help="modules to import, which register your envs")
    add("-n", "--n-timesteps", type=Integer(1, unset=True), help="env steps to train for (default: the preset's)")
    add("--seed", type=Integer(0, unset=True), metavar="SEED", help="the run's seed (default: random, and recorded)")
    about = "train a run for each of several seeds: their number, from 0 on, or a list of them. See --n-jobs"
    add("--seeds", nargs="+", type=Integer(0), help=about)
    add("-c", "-conf", "--conf-file", type=path, metavar="FILE", help="a YAML or Python config in place of the presets")
    add_assignments(group, "-params", "--hyperparams", help="settings that override the preset, such as gamma:0.9")
    add_assignments(group, "--env-kwargs", help="keyword arguments for the env, such as area:uneven")
    add("-i", "--trained-agent", metavar="RUN", help="start a new run from this run's or zip's weights and statistics")
    about = "with -i or --init-from, keep the layers whose sizes fit, and start the others anew"
    add("--replace-layers", action="store_true", help=about)
    about = "with -i, whether to end the unfinished episodes in a loaded HER buffer (default: true)"
    add("--truncate-last-trajectory", type=boolean, default=True, metavar="BOOL", help=about)
    add("-vae", "--vae-path", metavar="FILE", help="encode the env's images with this VAE, and learn from the codes")
    add("--random-features", action="store_true", default=None, help="encode the images with an untrained encoder")
    add("--resume", nargs="?", type=path, const=True, metavar="RUN", help="continue a run (default: newest unfinished)")
    parsing.add_trust(group)

    add = (group := parser.add_argument_group("recorded data")).add_argument
    about = "for bc and marwil: files or folders of JSON lines or Parquet, or minari:ID"
    add("--dataset", nargs="+", metavar="DATA", help=about)
    parsing.add_actions_normalized(group)
    add("--init-from", metavar="RUN", help="start from this run's actor, critic and statistics, even of another algo")
    add("--record", metavar="DIR", help="add the training episodes to this dataset")
    parsing.add_flatten_actions(group)

    add = parser.add_argument_group("exploration and skills").add_argument
    about = "exploration noise, such as ou_0.2, or adaptive-param_0.2,epsnorm_0.01_0.2"
    add("--noise-type", dest="noise", metavar="NOISE", help=about)
    add("--skillset", metavar="NAME", help="use these skills as the actions: a skill set's YAML file, or pick_place")
    add("--commit-for", type=Integer(1), metavar="K", help="the most env steps that a skill runs (default: the set's)")
    add("--look-ahead", action="store_true", help="use the skills only to explore, by planning with their models")

    add = (group := parser.add_argument_group("teleoperation")).add_argument
    add("--teleop", action=argparse.BooleanOptionalAction, help="train in a window. Taking over counts as a crash")
    parsing.add_teleop_arguments(group)

    add = (group := parser.add_argument_group("evaluating and saving")).add_argument
    add("-f", "--log-folder", type=path, default=Path("logs"), metavar="DIR", help="where run folders are made")
    add("-uuid", "--uuid", action="store_true", help="add a unique suffix to the name of the run's folder")
    add("--eval-freq", type=Integer(-1), help="env steps between evaluations; -1 to evaluate only at the end")
    add("--eval-env", metavar="ENV", help="evaluate on this env, which must have the same spaces")
    add("--eval-episodes", type=Integer(0), help="episodes in each evaluation; 0 for no evaluation")
    add("--n-eval-envs", type=Integer(1), help="copies of the env that share an evaluation's episodes")
    add_assignments(group, "--eval-env-kwargs", help="overrides --env-kwargs during evaluation")
    parsing.add_stuck_arguments(group)
    add("--save-freq", type=Integer(-1), help="env steps between numbered checkpoints (default: none are saved)")
    add("--save-replay-buffer", action="store_true", help="write replay_buffer.pkl at the end, which -i then loads")
    about = "the time between the checkpoints that --resume continues from (default: 120, or more if saving is slow)"
    add("--resume-interval", type=positive, metavar="SECONDS", help=about)

    add = (group := parser.add_argument_group("computing")).add_argument
    add_engine_arguments(group)
    add("--workers", type=Integer(1), help="sets n_envs, which for a3c and ars is the number of processes")
    about = "processes that learn one model, each with its own envs and batches; with --ray, on a cluster"
    add("--learners", type=Integer(1), metavar="N", help=about)
    add("--num-threads", type=Integer(1, unset=True), help="CPU threads for updates (default: by the update's size)")
    about = "run the envs in this process, split among the cores, in one process each, on Ray, or in their own "
    about += "vector form. auto times the env"
    add("--vec-env", choices=("auto", "dummy", "split", "subproc", "ray", "native"), default="auto", help=about)

    add = parser.add_argument_group("reporting").add_argument
    add("--verbose", type=Integer(0), default=1, help="0 prints nothing, 1 prints progress, and 2 SB3's tables too")
    add("-P", "--progress", action="store_true", help="show a progress bar even with --verbose 0")
    add("--log-interval", type=Integer(-2), default=-1, help="SB3's log_interval; -1 for its default, -2 for never")
    add("-tb", "--tensorboard-log", metavar="DIR", help="write TensorBoard logs here")
    add("--track", action="store_true", help="log to Weights & Biases (W&B)")
    add("--wandb-project-name", default="sb3", metavar="NAME", help="the W&B project")
    add("--wandb-entity", metavar="NAME", help="the W&B user or team")
    add("--wandb-group", metavar="NAME", help="the run's W&B group")
    add("-tags", "--wandb-tags", nargs="+", default=[], metavar="TAG", help="the run's W&B tags")
    _add_tuning_arguments(parser)
    add_worker_arguments(parser)


def add_engine_arguments(parser: argparse._ActionsContainer) -> None:
    about = "run the updates on Canter's JAX engine or on stock SB3 (default: auto, which chooses and says why)"
    parser.add_argument("--engine", choices=("auto", "jax", "sb3"), default="auto", help=about)
    parser.add_argument("--device", default="auto", help="the device, such as cpu or cuda (default: auto)")


def _add_tuning_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("tuning").add_argument
    add("-optimize", "--optimize-hyperparameters", action="store_true", help="search for better settings with Optuna")
    add("--space", type=path, metavar="FILE", help="the search space (default: hyperparams/spaces/<algo>.yml)")
    about = "a trial's score: return, success_rate, speed, auc, steps, length, a key of info, or a logged metric"
    add("--objective", default="return", help=about)
    about = "whether a higher or a lower score is better (default: that of a named study, or else maximize)"
    add("--direction", type=as_optuna_spells, choices=("maximize", "minimize"), help=about)
    add("--n-trials", type=Integer(0), default=500, help="trials for this command to run")
    add("--max-total-trials", type=Integer(1), help="in place of --n-trials: run until the whole study has N trials")
    add("--sampler", type=_sampler, choices=("tpe", "random", "gp"), default="tpe", help="Optuna's sampler")
    add("--pruner", choices=("median", "halving", "hyperband", "none"), default="median", help="Optuna's pruner")
    add("--n-startup-trials", type=Integer(0), default=10, help="the first N trials are random, and are not pruned")
    add("--n-evaluations", type=Integer(1), default=4, help="evaluations in each trial, at which it may be pruned")
    add("--n-seeds", type=Integer(1), default=1, help="seeds to train each trial on. Its score is their mean")
    add("--n-finalists", type=Integer(0), default=3, help="the best N trials are trained again to choose the winner")
    add("--n-final-seeds", type=Integer(1), default=2, help="fresh seeds to train each finalist on")
    add("--storage", metavar="URL", help="a database's URL, or a .db or .log file (default: in the study's folder)")
    add("--study-name", metavar="NAME", help="the study to create or continue (default: <algo>-<env>-<n>)")
    add("--trial-id", type=Integer(0), metavar="K", help="without -optimize: train this trial of a study again")
    add("--optimization-log-path", type=path, metavar="DIR", help="keep each trial's run in DIR/trial_<k>")
    add("--accept-code-changes", action="store_true", help="continue a study although your modules have changed")
    add("--no-optim-plots", action="store_true", help="do not plot the study's history and importances")


def _sampler(name: str) -> str:
    return "tpe" if name == "auto" else name  # RL Zoo has a sampler named auto


def add_worker_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("workers").add_argument
    add("--n-jobs", type=Integer(-1), help="runs at a time; -1 for one per core (default: 1; on Ray, all that fit)")
    add("--ray", metavar="ADDRESS", help="the address of the Ray cluster to use, or 'local' to start one")
    add("--gpus-per-job", type=positive, metavar="SHARE", help="GPUs to ask Ray for, such as 0.5. CPUs: --num-threads")


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that differ from their flags' defaults."""
    add_arguments(defaults := Parser())
    return {name: value for name, value in options.items() if value != defaults.get_default(name)}


def take_overrides(options: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Remove the settings from `options`, and return them in groups, each with the flag that gave it."""
    params = assignments("-params", options.pop("hyperparams"))
    overrides: list[tuple[str, dict[str, Any]]] = [("-params", Exact(params))]
    for name in ("env_kwargs", "eval_env_kwargs"):
        arguments = assignments(flag(name), options.pop(name, []))
        overrides.append((flag(name), Exact({f"{name}.{key}": value for key, value in arguments.items()})))
    if options.pop("look_ahead", False):  # it goes first, so that -params can set its parts
        overrides.insert(0, ("--look-ahead", {"look_ahead": True}))
    if trial := options.pop("trial", None):  # of RL Zoo's: every flag overrides its values
        overrides.insert(0, trial)
    values = {name: options.pop(name, None) for name in SETTING_FLAGS}
    for name, value in values.items():
        if value is not None:  # a flag replaces a preset's other form of its setting, but not one in -params
            others = {other: params[other] for other in ALTERNATIVES.get(name, ()) if other in params}
            overrides.append((flag(name), Exact(others | {name: value}) if others else {name: value}))
    return overrides


def flag(name: str) -> str:
    return "--noise-type" if name == "noise" else "--" + name.replace("_", "-")
