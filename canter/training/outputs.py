"""Where a run reports to, such as its folder, the terminal or TensorBoard, and the cluster that it may use."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from canter.common.errors import CanterError
from canter.common.extras import import_if_present, missing_extra
from canter.common.files import absolute_dataset_name, writing
from canter.common.wording import worded
from canter.config.spec import RunSpec
from canter.runs.folder import RunFolder, env_name
from canter.runs.lock import create_locked_run, lock_run
from canter.runs.record import Record, Recording

if TYPE_CHECKING:
    from canter.agent.evaluation import Evaluation


class RunObserver:
    """How a command that trains many runs follows one of them."""

    def clock(self) -> float:
        """The clock by which the run's seconds are measured."""
        return time.monotonic()

    def before_run_folder(self) -> None:
        """The settings have been seen to work, and a new run's folder is about to be made."""

    def on_start(self, run: RunFolder, record: Record, notes: list[str], step: Callable[[], int | None]) -> None:
        """The run is about to learn. `step` gives the step that it is at, or None once a signal is stopping it."""

    def warm_up(self, spec: RunSpec) -> None:
        """This is called before the run's clock starts."""

    def on_step(self) -> None:
        pass

    def on_resume_checkpoint(self) -> None:
        pass

    def on_evaluation(self, result: "Evaluation") -> bool:
        """Return False to end the run, as a pruner does."""
        return True


@dataclass(frozen=True)
class Outputs:
    """Nothing here changes what is learned, so none of it is in the spec."""

    log_folder: Path = Path("logs")
    command: str = ""
    python_config: str | None = None  # the config file, if it is Python code
    resume_interval: float | None = None  # in seconds; None adapts to how long saving takes
    uuid: bool = False
    verbose: int = 1  # 0: nothing; 1: progress; 2: SB3's tables too
    progress: bool = False  # even when `verbose` is 0
    log_interval: int = -1  # as in RL Zoo: -1 is the algorithm's own, and less is never
    tensorboard_log: Path | None = None
    record_folder: Path | None = None  # for frames, in teleoperation
    record: str | os.PathLike[str] | None = None  # a dataset to add the training episodes to
    flatten_actions: bool = False
    track: bool = False
    wandb_project_name: str = "sb3"
    wandb_entity: str | None = None
    wandb_group: str | None = None
    wandb_tags: Sequence[str] = ()
    ray: str | None = None  # the address of the cluster that holds the envs or the other learners
    # For the runs of a study or a benchmark.
    run_folder: Path | None = None  # in place of a numbered one
    tensorboard_name: str | None = None  # of the run's folder under the env's, in place of PPO_1
    resumable: bool = True
    tests_final_model: bool = False  # on the episodes that the best model is tested on
    observer: RunObserver = field(default_factory=RunObserver)

    def check(self) -> None:
        if self.track and import_if_present("wandb") is None:
            raise missing_extra("--track", "wandb")
        if self.flatten_actions and not self.record:
            raise CanterError("--flatten-actions is for what --record writes. Either layout is read without it.")
        if self.log_interval == 0:
            raise CanterError("--log-interval should be at least 1, or -1 for the algorithm's own, or -2 for never.")

    @property
    def recording(self) -> Recording | None:
        if not self.record:
            return None
        return Recording(output=absolute_dataset_name(self.record), flatten_actions=self.flatten_actions)

    def say(self, *lines: str) -> None:
        if self.verbose:
            print(*map(worded, lines), sep="\n", flush=True)

    def warn(self, line: str) -> None:
        """Print a line to stderr, whatever `verbose` is."""
        print(worded(line), file=sys.stderr, flush=True)

    @contextlib.contextmanager
    def new_run_folder(self, spec: RunSpec) -> Iterator[RunFolder]:
        """Make the run's folder, and hold its lock until the block ends."""
        self.observer.before_run_folder()
        if self.run_folder is None:
            with create_locked_run(self.log_folder, spec.algo_name, spec.env, self.uuid) as run:
                yield run
            return
        with writing(self.run_folder):
            self.run_folder.mkdir(parents=True, exist_ok=True)
        with lock_run(run := RunFolder(self.run_folder, env_name(spec.env))):
            yield run
