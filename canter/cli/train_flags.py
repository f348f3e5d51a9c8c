"""The flags of `train` and `tune`, and the settings that they override."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from canter.cli.parsing import (
    Parser,
    add_actions_normalized,
    add_assignments,
    add_flatten_actions,
    add_stuck_arguments,
    add_teleop_arguments,
    add_trust,
    assignments,
    integer,
    path,
    positive,
    truth,
)
from canter.cli.workers import add_worker_arguments
from canter.config.settings_data import Exact

# Flags that set the preset's key of the same name.
SETTING_FLAGS = (
    "n_timesteps",
    "eval_freq",
    "eval_episodes",
    "n_eval_envs",
    "save_freq",
    "vae_path",
    "random_features",
    "dataset",
    "actions_normalized",
    "noise",
    "eval_env",
    "skillset",
    "commit_for",
    "stuck_after",
    "stuck_tolerance",
    "workers",
)
SEARCH_FLAGS = ("n_trials", "max_total_trials", "sampler", "pruner", "n_startup_trials", "n_finalists", "n_final_seeds")
TUNING_FLAGS = (
    *SEARCH_FLAGS,
    "space",
    "objective",
    "n_seeds",
    "n_evaluations",
    "optimization_log_path",
    "no_optim_plots",
    "n_jobs",
    "gpus_per_job",
    "accept_code_changes",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = (group := parser.add_argument_group("what to train")).add_argument
    add("--algo", type=str.lower, help="the algorithm, such as td3 (default: ppo)")
    add("--env", help="a Gymnasium id, such as AidaBullet-v0, or module:Id (default: CartPole-v1)")
    add("--gym-packages", nargs="+", default=[], metavar="MODULE", help="modules that register your envs")
    add("-n", "--n-timesteps", type=integer(1, unset=True), metavar="N", help="steps to train (default: the preset's)")
    add("--seed", type=integer(0, unset=True), help="of all that is random (default: drawn, and recorded)")
    add("-c", "-conf", "--conf-file", type=path, metavar="FILE", help="a YAML or Python config in place of the presets")
    add_assignments(group, "-params", "--hyperparams", help="settings laid over the preset, such as gamma:0.9")
    add_assignments(group, "--env-kwargs", help="arguments for the env, such as area:uneven")
    add("-i", "--trained-agent", metavar="RUN", help="start a new run from this run's or zip's weights and statistics")
    add(
        "--truncate-last-trajectory",
        type=truth,
        default=True,
        metavar="BOOL",
        help="end a loaded buffer's open episodes",
    )
    add("-vae", "--vae-path", metavar="FILE", help="learn from this encoder's codes of the env's images")
    add("--random-features", action="store_true", default=None, help="the same with an untrained encoder")
    add("--resume", nargs="?", type=path, const=True, metavar="RUN", help="continue a run (default: newest unfinished)")
    add_trust(group)

    add = (group := parser.add_argument_group("recorded data")).add_argument
    add("--dataset", nargs="+", metavar="DATA", help="for bc and marwil: folders or files of JSON lines, or minari:ID")
    add_actions_normalized(group)
    add(
        "--init-from",
        metavar="RUN",
        help="start from this run's actor, critic and statistics, in another algorithm too",
    )
    add("--record", metavar="DIR", help="add the training episodes to this dataset")
    add_flatten_actions(group)

    add = parser.add_argument_group("exploring").add_argument
    add("--noise-type", dest="noise", metavar="NOISE", help="such as ou_0.2, or adaptive-param_0.2,epsnorm_0.01_0.2")
    add("--skillset", metavar="NAME", help="act by these skills: a skill set's YAML file, or pick_place")
    add("--commit-for", type=integer(1), metavar="K", help="the most steps that a skill runs (default: the set's)")
    add("--look-ahead", action="store_true", help="use the skills only to explore, by planning over their models")

    add = (group := parser.add_argument_group("with a person at the wheel")).add_argument
    add("--teleop", action=argparse.BooleanOptionalAction, help="train in a window, where a takeover counts as a crash")
    add_teleop_arguments(group)

    add = (group := parser.add_argument_group("evaluating and saving")).add_argument
    add("-f", "--log-folder", type=path, default=Path("logs"), metavar="DIR", help="where runs go (default: logs)")
    add("-uuid", "--uuid", action="store_true", help="add a unique suffix to the run's name")
    add("--eval-freq", type=integer(-1), metavar="N", help="steps between evaluations; -1 for one at the end only")
    add("--eval-env", metavar="ENV", help="evaluate on this env, which has the same spaces")
    add("--eval-episodes", type=integer(0), metavar="N", help="episodes in each evaluation; 0 for no evaluation")
    add("--n-eval-envs", type=integer(1), metavar="N", help="env instances that those episodes are spread over")
    add_assignments(group, "--eval-env-kwargs", help="arguments for the evaluation's env, laid over --env-kwargs")
    add_stuck_arguments(group)
    add("--save-freq", type=integer(-1), metavar="N", help="steps between numbered checkpoints (default: none)")
    add("--save-replay-buffer", action="store_true", help="write replay_buffer.pkl at the end, for -i")
    add("--resume-interval", type=positive, metavar="SECONDS", help="between resume checkpoints (default: 120 or more)")

    add = parser.add_argument_group("computing").add_argument
    add("--engine", choices=("auto", "jax", "sb3"), default="auto", help="what runs the updates (default: auto)")
    add("--workers", type=integer(1), metavar="N", help="sets n_envs, which for a3c and ars counts processes")
    add("--device", default="auto", help="cpu, cuda, ... (default: auto)")
    add("--num-threads", type=integer(1, unset=True), metavar="N", help="threads for updates (default: from the work)")
    add(
        "--vec-env",
        choices=("auto", "dummy", "split", "subproc", "ray"),
        default="auto",
        help="envs here, split among the cores, in a process each, or on Ray (default: from their measured speed)",
    )

    add = parser.add_argument_group("reporting").add_argument
    add("--verbose", type=integer(0), default=1, metavar="N", help="0: nothing; 1: progress; 2: SB3's tables too")
    add("-P", "--progress", action="store_true", help="show progress even with --verbose 0")
    add("--log-interval", type=integer(-2), default=-1, metavar="N", help="SB3's log_interval; -2 for never")
    add("-tb", "--tensorboard-log", metavar="DIR", help="write TensorBoard logs here")
    add("--track", action="store_true", help="log to Weights & Biases")
    add("--wandb-project-name", default="sb3", metavar="NAME", help="the project there (default: sb3)")
    add("--wandb-entity", metavar="NAME", help="the user or team there")
    add("--wandb-group", metavar="NAME", help="the run's group there")
    add("-tags", "--wandb-tags", nargs="+", default=[], metavar="TAG", help="the run's tags there")
    _add_tuning_arguments(parser)
    add_worker_arguments(parser)


def _add_tuning_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("tuning").add_argument
    add("-optimize", "--optimize-hyperparameters", action="store_true", help="search for better settings")
    add("--space", type=path, metavar="FILE", help="what to search (default: hyperparams/spaces/<algo>.yml)")
    add("--objective", default="return", help="return (the default), success_rate, speed, auc, or a key of info")
    add("--n-trials", type=integer(0), default=500, metavar="N", help="trials for this command to run (default: 500)")
    add("--max-total-trials", type=integer(1), metavar="N", help="or else, trials for the whole study to reach")
    add(
        "--sampler",
        type=lambda name: "tpe" if name == "auto" else name,
        choices=("tpe", "random", "gp"),
        default="tpe",
        help="what chooses the trials (default: tpe)",
    )
    add(
        "--pruner",
        choices=("median", "halving", "hyperband", "none"),
        default="median",
        help="what ends poor trials early (default: median)",
    )
    add("--n-startup-trials", type=integer(0), default=10, metavar="N", help="random, unpruned trials (default: 10)")
    add("--n-evaluations", type=integer(1), default=4, metavar="N", help="in each trial, for the pruner (default: 4)")
    add("--n-seeds", type=integer(1), default=1, metavar="N", help="seeds to score each trial on (default: 1)")
    add("--n-finalists", type=integer(0), default=3, metavar="N", help="best trials to train again (default: 3)")
    add("--n-final-seeds", type=integer(1), default=2, metavar="N", help="fresh seeds for each of them (default: 2)")
    add("--storage", metavar="URL", help="a database's URL, or a .db or .log file (default: in the study's folder)")
    add("--study-name", metavar="NAME", help="the study to make or continue (default: <algo>-<env>-<n>)")
    add("--trial-id", type=integer(0), metavar="K", help="without -optimize: train this trial of a study again")
    add("--optimization-log-path", type=path, metavar="DIR", help="keep each trial's run in DIR/trial_<k>")
    add("--accept-code-changes", action="store_true", help="continue a study although your modules changed since")
    add("--no-optim-plots", action="store_true", help="draw no plots")


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not at their defaults."""
    add_arguments(defaults := Parser())
    return {name: value for name, value in options.items() if value != defaults.get_default(name)}


def take_overrides(options: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """The settings among the options, each with its flag. They are removed from `options`."""
    params = assignments("-params", options.pop("hyperparams"))
    overrides: list[tuple[str, dict[str, Any]]] = [("-params", Exact(params))]
    for name in ("env_kwargs", "eval_env_kwargs"):
        arguments = assignments(flag(name), options.pop(name, []))
        overrides.append((flag(name), Exact({f"{name}.{key}": value for key, value in arguments.items()})))
    if options.pop("look_ahead", False):  # first, so that -params can reach into it
        overrides.insert(0, ("--look-ahead", {"look_ahead": True}))
    values = {name: options.pop(name, None) for name in SETTING_FLAGS}
    return overrides + [(flag(name), {name: value}) for name, value in values.items() if value is not None]


def flag(name: str) -> str:
    return "--noise-type" if name == "noise" else "--" + name.replace("_", "-")
