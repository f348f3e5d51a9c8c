"""`canter.train` and `canter.resume`, which take the same path as the command line."""

import os
from typing import TYPE_CHECKING, Any

from canter.api.calls import api_call, command_of, raise_signal, suggesting_options, take_overrides
from canter.api.run import Run
from canter.common.processes.terminal import ignoring_closed_output
from canter.config.own_algos import is_own_algo
from canter.training.ending import ending_of
from canter.training.options import OUTPUT_OPTIONS, SPEC_OPTIONS, plan_run, resume_run, start_run

if TYPE_CHECKING:  # it imports torch
    from canter.training.train import Outcome

# Every other keyword of `train` is a setting, as in a preset.
OPTIONS = ("seed", "conf_file", "gym_packages", "trained_agent", "init_from", "trust", *SPEC_OPTIONS, *OUTPUT_OPTIONS)


@api_call(trains=True)
def train(algo: str | type, env: Any, n_timesteps: float | None = None, **options: Any) -> Run:
    """Train an agent in a new run folder.

    :param algo: An algorithm's name, such as "td3", or a subclass of SB3's `BaseAlgorithm`, or its "module:Class".
    :param env: A Gymnasium id, an env, a vector env, or a class or function that makes one.
    :param n_timesteps: The env steps to train for. The default is the preset's.
    :param options: Settings, such as `gamma=0.98`, and long flags of `canter train`, such as `log_folder="runs"`.
    """
    overrides = take_overrides("canter.train", options, OPTIONS, n_timesteps)
    options.setdefault("command", command_of("train", algo, env))
    options.setdefault("trust", _needs_own_pickles(options.get("trained_agent") or options.get("init_from")))
    with suggesting_options("canter.train", OPTIONS, overrides):
        return _ended(start_run(plan_run(algo, env, overrides, **options)), options, is_own=True)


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
    run = Run(outcome.run.path)
    vars(run)["_is_own"] = is_own
    return run
