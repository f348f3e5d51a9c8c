"""`canter.train` and `canter.resume`: runs from Python. The command line takes the same way."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from canter.common.processes import outliving_the_terminal
from canter.config.settings_data import Exact
from canter.training.options import OUTPUT_OPTIONS, SPEC_OPTIONS, carry_on, describe, start

if TYPE_CHECKING:
    from canter.agent import Agent
    from canter.runs.folder import Which
    from canter.training.train import Outcome

# All other keywords are settings, as in a preset.
OPTIONS = (
    "seed",
    "conf_file",
    "gym_packages",
    "trained_agent",
    "init_from",
    "trust",
    *SPEC_OPTIONS,
    *OUTPUT_OPTIONS,
)


@dataclass(frozen=True)
class Run(os.PathLike[str]):
    """A run that has ended. It can stand wherever its path can."""

    path: Path
    status: str
    step: int
    best_score: float | None
    test_score: float | None
    # Whether an episode behind that score was cut, since it did not end.
    best_score_cut: bool = False
    test_score_cut: bool = False

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    def load(self, which: "Which" = "best") -> "Agent":
        from canter.agent import load

        return load(self.path, which)


def train(algo: str, env: str, n_timesteps: float | None = None, **options: Any) -> Run:
    """Train an agent. A keyword is a long flag of `canter train`, such as `seed`, or a setting, such as `gamma`."""
    overrides = [("hyperparams", Exact(options.pop("hyperparams", None) or {}))]
    for name in ("env_kwargs", "eval_env_kwargs"):
        arguments = options.pop(name, None) or {}
        overrides.append((name, Exact({f"{name}.{key}": value for key, value in arguments.items()})))
    settings = {name: options.pop(name) for name in list(options) if name not in OPTIONS}
    settings |= {} if n_timesteps is None else {"n_timesteps": n_timesteps}
    overrides.append(("canter.train", Exact(settings)))
    options.setdefault("command", f"canter.train({algo!r}, {env!r}, ...)")
    return _ended(start(describe(algo, env, overrides, **options)))


def resume(run: str | os.PathLike[str], n_timesteps: float | None = None, **options: Any) -> Run:
    """Continue a run in its own folder, to its total of steps or to a new one."""
    return _ended(carry_on(run, n_timesteps=n_timesteps, **options))


def _ended(outcome: "Outcome") -> Run:
    """A signal was meant for the whole program, and goes on to end it now that the run is safe."""
    record = outcome.record
    if outcome.signal:
        if record.status == "interrupted":
            with outliving_the_terminal():
                print(f"Interrupted at step {record.step:,}. Go on with: canter.resume({str(outcome.run.path)!r})")
        raise KeyboardInterrupt if outcome.signal == signal.SIGINT else SystemExit(128 + outcome.signal)
    scores = record.best_score, record.test_score, record.best_score_cut, record.test_score_cut
    return Run(outcome.run.path, record.status, record.step, *scores)
