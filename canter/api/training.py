"""`canter.train` and `canter.resume`, which take the same path as the command line."""

import functools
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, overload

from canter.api.calls import api_call, command_of, raise_signal, suggesting_options, take_overrides
from canter.api.run import Run
from canter.api.suites import name_of_shared_env
from canter.common.errors import CanterError, RunError
from canter.common.processes.terminal import ignoring_closed_output
from canter.config.own_algos import is_own_algo
from canter.training.ending import ending_of
from canter.training.options import OUTPUT_OPTIONS, SPEC_OPTIONS, plan_run, resume_run, start_run
from canter.training.seeds.running import SeedRun
from canter.training.seeds.start import refuse_single_run_options, seed_list, train_seeds
from canter.training.seeds.summary import failures_of, summary_of

if TYPE_CHECKING:  # it imports torch
    from canter.training.train import Outcome

# Every other keyword of `train` is a setting, as in a preset.
OPTIONS = ("seed", "conf_file", "gym_packages", "trained_agent", "init_from", "trust", *SPEC_OPTIONS, *OUTPUT_OPTIONS)


@overload
def train(
    algo: str | type,
    env: Any,
    n_timesteps: float | None = None,
    *,
    seeds: int | Sequence[int],
    n_jobs: int | None = None,
    **options: Any,
) -> list[Run]: ...


@overload
def train(algo: str | type, env: Any, n_timesteps: float | None = None, **options: Any) -> Run: ...


@api_call(trains=True)
def train(
    algo: str | type,
    env: Any,
    n_timesteps: float | None = None,
    *,
    seeds: int | Sequence[int] | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Run | list[Run]:
    """Train an agent in a new run folder, and return its run. With `seeds`, return a list with a run for each seed.

    :param algo: An algorithm's name, such as "td3", or a subclass of SB3's `BaseAlgorithm`, or its "module:Class".
    :param env: A Gymnasium id, an env, a vector env, or a class or function that makes one.
    :param n_timesteps: The env steps to train for. The default is the preset's.
    :param seeds: The number of seeds, from 0 on, or a list of seeds.
    :param n_jobs: With `seeds`, the runs to train at a time, each in a process. -1 is one for each core.
    :param options: Settings, such as `gamma=0.98`, and long flags of `canter train`, such as `log_folder="runs"`.
    """
    if seeds is not None:
        refuse_single_run_options(options)
        if options.get("eval_env") is not None:
            options["eval_env"] = name_of_shared_env(options["eval_env"], "eval_env")
    elif n_jobs is not None:
        raise CanterError("n_jobs is how many seeds train at a time, so it needs seeds.")
    overrides = take_overrides("canter.train", options, OPTIONS, n_timesteps)
    command = options.setdefault("command", command_of("train", algo, env))
    options.setdefault("trust", _needs_own_pickles(options.get("trained_agent") or options.get("init_from")))
    with suggesting_options("canter.train", [*OPTIONS, "seeds", "n_jobs"], overrides):
        if seeds is None:
            return _ended(start_run(plan_run(algo, env, overrides, **options)), options, is_own=True)
        chosen = seed_list(seeds)
        options |= {"algo": algo, "env": name_of_shared_env(env)}
        runs, signal = train_seeds(chosen, n_jobs, overrides, functools.partial(_call_of_seed, command), **options)
    return _seeds_ended(runs, signal, options.get("verbose", 1))


@api_call(trains=True)
def resume(run: str | os.PathLike[str], n_timesteps: float | None = None, **options: Any) -> Run:
    """Continue a run in its own folder, from its resume checkpoint.

    :param run: The run, or the path of its folder.
    :param n_timesteps: A new total of env steps. The default is the run's own.
    :param options: What a resume may change, such as `eval_freq` or `device`, and `conf_file`, `callback`,
        `gym_packages`, `trust`, `verbose` and `progress`. `env_kwargs` takes only the run's secrets. Objects that the
        run could not store, such as its `env`, are given again under their names.
    """
    options.setdefault("trust", _needs_own_pickles(run))
    return _ended(resume_run(run, n_timesteps=n_timesteps, **options), options, is_own=options["trust"])


def _needs_own_pickles(run: object) -> bool:
    """A class with its own `save` may use pickles, which are safe in a run that this process wrote."""
    return isinstance(run, Run) and run._is_own and is_own_algo(run.algo)


def _ended(outcome: "Outcome", options: dict[str, Any], is_own: bool) -> Run:
    if outcome.signal:
        step, path = outcome.record.step, str(outcome.run.path)
        advice = f"Interrupted at step {step:,}. Go on with: canter.resume({path!r})"
        raise_signal(outcome.signal, advice if outcome.record.status == "interrupted" else None)
    if options.get("verbose", 1):
        with ignoring_closed_output():
            print(*ending_of(outcome), sep="\n")
    return _open(outcome.run.path, is_own)


def _call_of_seed(call: str, seed: int, threads: int | None) -> str:
    return call.replace("...)", f"seed={seed}, {f'num_threads={threads}, ' if threads else ''}...)")


def _seeds_ended(runs: Sequence[SeedRun], signal: int | None, verbose: int) -> list[Run]:
    if verbose or signal:
        with ignoring_closed_output():
            print(*summary_of(runs), sep="\n")
    if signal:
        advice = [f"Go on with: canter.resume({str(run.folder)!r})" for run in runs if run.status == "interrupted"]
        if waiting := [run.seed for run in runs if not run.folder]:
            advice.append(f"For the seeds that have not started, repeat the call with seeds={waiting}.")
        raise_signal(signal, "\n".join(advice))
    if all(run.error for run in runs):
        raise RunError(f"every seed failed. The first: {runs[0].error}")
    if failures := failures_of(runs):
        print(failures, file=sys.stderr)
    return [_open(run.folder, is_own=True) for run in runs if run.folder]


def _open(path: os.PathLike[str], is_own: bool) -> Run:
    run = Run(path)
    vars(run)["_is_own"] = is_own
    return run
