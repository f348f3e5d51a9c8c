"""`canter.train` and `canter.resume`, which take the same path as the command line."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from canter.common.processes.terminal import ignoring_closed_output
from canter.config.settings_data import Exact
from canter.runs.folder import Which
from canter.training.options import OUTPUT_OPTIONS, SPEC_OPTIONS, plan_run, resume_run, start_run

if TYPE_CHECKING:  # these import torch
    from canter.agent import Agent
    from canter.training.train import Outcome

# Every other keyword of `train` is a setting, as in a preset.
OPTIONS = ("seed", "conf_file", "gym_packages", "trained_agent", "init_from", "trust", *SPEC_OPTIONS, *OUTPUT_OPTIONS)


@dataclass(frozen=True)
class Run(os.PathLike[str]):
    """A run that has ended. You can pass it wherever a run's path is expected."""

    path: Path  # the run's folder
    status: str  # "finished" or "interrupted"
    step: int  # the env steps that it has trained for
    best_score: float | None  # the mean return of its best evaluation
    test_score: float | None  # the best model's mean return on fresh episodes
    # Whether an episode behind that score did not end, and was truncated.
    best_score_cut: bool = False
    test_score_cut: bool = False

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def load(self, which: Which = "best") -> "Agent":
        """Load one of the run's agents.

        :param which: "best", "final", "last" (the last numbered checkpoint), or the step of a checkpoint.
        """
        from canter.agent import load

        return load(self.path, which)


def train(algo: str, env: str, n_timesteps: float | None = None, **options: Any) -> Run:
    """Train an agent in a new run folder.

    :param algo: The algorithm's name, such as "td3".
    :param env: A Gymnasium id.
    :param n_timesteps: The env steps to train for. The default is the preset's.
    :param options: Settings, such as `gamma=0.98`, and long flags of `canter train`, such as `log_folder="runs"`.
    """
    overrides = [("hyperparams", Exact(options.pop("hyperparams", None) or {}))]
    for name in ("env_kwargs", "eval_env_kwargs"):
        arguments = options.pop(name, None) or {}
        overrides.append((name, Exact({f"{name}.{key}": value for key, value in arguments.items()})))
    settings = {name: options.pop(name) for name in list(options) if name not in OPTIONS}
    if n_timesteps is not None:
        settings["n_timesteps"] = n_timesteps
    overrides.append(("canter.train", Exact(settings)))
    options.setdefault("command", f"canter.train({algo!r}, {env!r}, ...)")
    return _ended(start_run(plan_run(algo, env, overrides, **options)))


def resume(run: str | os.PathLike[str], n_timesteps: float | None = None, **options: Any) -> Run:
    """Continue a run in its own folder, from its resume checkpoint.

    :param run: The run, or the path of its folder.
    :param n_timesteps: A new total of env steps. The default is the run's own.
    :param options: What a resume may change, such as `eval_freq` or `device`, and `conf_file`, `callback`,
        `gym_packages`, `trust`, `verbose` and `progress`. `env_kwargs` takes only the run's secrets.
    """
    return _ended(resume_run(run, n_timesteps=n_timesteps, **options))


def _ended(outcome: "Outcome") -> Run:
    """A signal that stopped the run was meant for the whole program, so it is raised now that the run is saved."""
    record = outcome.record
    if outcome.signal:
        if record.status == "interrupted":
            with ignoring_closed_output():
                print(f"Interrupted at step {record.step:,}. Go on with: canter.resume({str(outcome.run.path)!r})")
        raise KeyboardInterrupt if outcome.signal == signal.SIGINT else SystemExit(128 + outcome.signal)
    scores = record.best_score, record.test_score, record.best_score_cut, record.test_score_cut
    return Run(outcome.run.path, record.status, record.step, *scores)
