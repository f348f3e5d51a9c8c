"""`canter.Run`: a run's folder, with its scores, settings and curves. `canter.load` opens its agents."""

import contextlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from canter.api.calls import api_call
from canter.api.results import plain_value
from canter.common.errors import CanterError
from canter.common.files import expand_home
from canter.config.own_code import changed_in_the_script
from canter.config.settings import Settings
from canter.config.settings_data import CLASS_CALL_SETTINGS
from canter.runs import curves
from canter.runs.folder import RECORD, RunFolder, Which
from canter.runs.metrics import read_metrics
from canter.runs.record import Record
from canter.runs.summary import summarize

if TYPE_CHECKING:  # it imports torch
    from canter.agent import Agent
    from canter.runs.checkpoint import Checkpoint


class Curve(NamedTuple):
    """Two arrays of equal length, so that `plt.plot(*curve)` draws it."""

    steps: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, curve: curves.Curve | None) -> "Curve":
        return cls(curve.steps, curve.values) if curve else cls(np.zeros(0), np.zeros(0))


@dataclass(frozen=True, init=False)
class Run(os.PathLike[str]):
    """A run of Canter or RL Zoo. You can pass it wherever a run's path is expected."""

    path: Path  # the run's folder
    algo: str
    env: str
    seed: int | None
    status: str
    step: int | None  # the env steps that it has trained for
    best_score: float | None  # the mean return of its best evaluation
    test_score: float | None  # the best model's mean return on fresh episodes
    # Whether an episode behind that score did not end, and was truncated.
    best_score_cut: bool = field(repr=False)
    test_score_cut: bool = field(repr=False)
    _folder: RunFolder = field(repr=False, compare=False)
    _is_own: bool = field(repr=False, compare=False)  # whether this process wrote its checkpoints

    @api_call()
    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Open a run. None of its code is run.

        :param path: The run's folder, or "hf:ORG/NAME".
        """
        summary = summarize(folder := RunFolder.open(expand_home(path)))
        record = None if folder.zoo else Record.read(folder.record)
        vars(self).update(  # setattr would refuse, since the class is frozen
            {name: getattr(summary, name) for name in ("algo", "env", "status", "best_score", "best_score_cut")},
            path=folder.path,
            seed=folder.zoo.args.get("seed") if folder.zoo else record and record.seed,
            step=summary.steps,
            test_score=record and record.test_score,
            test_score_cut=bool(record and record.test_score_cut),
            _folder=folder,
            _is_own=False,
        )

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    @property
    def settings(self) -> dict[str, Any]:
        """Its settings, from the preset and from you. The algorithm's own defaults are not among them."""
        if zoo := self._folder.zoo:
            total = zoo.args.get("n_timesteps")
            given = {
                "n_timesteps": total if isinstance(total, int) and total > 0 else None,
                "env_kwargs": zoo.env_kwargs,
            }
            return dict(plain_value(zoo.config | {name: value for name, value in given.items() if value}))
        spec = Record.read(self._folder.record).spec
        usual = spec.model_dump(include=Settings.model_fields.keys() - CLASS_CALL_SETTINGS)
        return dict(plain_value(usual | {name: [] for name in CLASS_CALL_SETTINGS} | spec.as_preset()))

    @property
    def episodes(self) -> Curve:
        """The return of each training episode, at the step where it ended."""
        return Curve.of(curves.read_episodes(self._folder))

    @property
    def evaluations(self) -> Curve:
        """The mean return of each evaluation."""
        return Curve.of(curves.read_mean_returns(self._folder))

    @property
    def metrics(self) -> dict[str, Curve]:
        """Each column of progress.csv, such as "train/value_loss"."""
        return {name: Curve.of(curve) for name, curve in read_metrics(self.path).items()}

    def load(self, which: Which = "best", device: str = "cpu", trust: bool = False) -> "Agent":
        """Load one of the run's agents.

        :param which: "best", "final", "last" (the last numbered checkpoint), or the step of a checkpoint.
        :param device: The torch device for the policy.
        :param trust: Whether code that is stored in the run may be imported and unpickled.
        """
        return load(self, which, device, trust)


@api_call()
def load(
    run_or_zip: str | os.PathLike[str], which: Which = "best", device: str = "cpu", trust: bool = False
) -> "Agent":
    """Load a trained agent, from Canter or from RL Zoo.

    :param run_or_zip: A `Run`, a run's folder, a checkpoint zip, or "hf:ORG/NAME".
    :param which: The run's checkpoint: "best", "final", "last" (the latest periodic one) or a step. A zip ignores it.
    :param device: The torch device for the policy.
    :param trust: Whether code that is stored in the run may be imported and unpickled.
    """
    from canter.agent.agent import agent_from_checkpoint

    return agent_from_checkpoint(open_run(run_or_zip, which, (), trust), device)


def open_run(run: object, which: Which | None, gym_packages: Sequence[str], trust: bool) -> "Checkpoint":
    from canter.runs.search import open_checkpoint

    if not isinstance(run, str | os.PathLike):
        kind = "None" if run is None else f"a {type(run).__name__}"
        raise CanterError(f"expected a run, its path or an agent of Canter's, not {kind}.")
    checkpoint = open_checkpoint(expand_home(run), which, gym_packages, trust)
    before: dict[str, str] = {}
    with contextlib.suppress(CanterError):  # a lone zip has no record, and a damaged one does not keep it from playing
        before = Record.read(checkpoint.path.with_name(RECORD)).codes[-1] or {}
    if changed := ", ".join(changed_in_the_script(checkpoint.spec, before)):
        print(f"The code or the variables of {changed} have changed since this run trained.", file=sys.stderr)
    return trusted_if_own(checkpoint, run)


def trusted_if_own(checkpoint: "Checkpoint", run: object) -> "Checkpoint":
    """A class with its own `save` may use pickles, which are safe in a run that this process wrote."""
    return replace(checkpoint, is_trusted=True) if isinstance(run, Run) and run._is_own else checkpoint
