"""Where a run reports to: its folder, the terminal, TensorBoard, Weights & Biases."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from canter.errors import CanterError
from canter.extras import import_if_present, missing_extra
from canter.training.progress import ProgressDisplay


@dataclass(frozen=True)
class Outputs:
    """Nothing here changes what is learned, so none of it is in the spec."""

    log_folder: Path = Path("logs")
    command: str = ""
    python_config: str | None = None  # that the run was made from
    resume_interval: float | None = None  # in seconds; None adapts to how long saving takes
    uuid: bool = False
    verbose: int = 1  # 0: nothing; 1: progress; 2: SB3's tables too
    progress: bool = False  # even when `verbose` is 0
    log_interval: int = -1  # as in RL Zoo: -1 is the algorithm's own, and less is never
    tensorboard_log: Path | None = None
    track: bool = False
    wandb_project_name: str = "sb3"
    wandb_entity: str | None = None
    wandb_group: str | None = None
    wandb_tags: Sequence[str] = ()

    def check(self) -> None:
        if self.track and import_if_present("wandb") is None:
            raise missing_extra("--track", "wandb")
        if self.log_interval == 0:
            raise CanterError("--log-interval should be at least 1, or -1 for the algorithm's own, or -2 for never.")

    def say(self, *lines: str) -> None:
        if self.verbose:
            print(*lines, sep="\n", flush=True)

    def progress_display(self, total_steps: int, first_step: int = 0) -> ProgressDisplay:
        return ProgressDisplay(total_steps, silent=not (self.verbose or self.progress), first_step=first_step)
