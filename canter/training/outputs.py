"""Where a run reports to: its folder, the terminal, TensorBoard, Weights & Biases."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from canter.errors import CanterError
from canter.extras import import_if_present, missing_extra


@dataclass(frozen=True)
class Outputs:
    """Nothing here changes what is learned, so none of it is in the spec."""

    log_folder: Path = Path("logs")
    command: str = ""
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

    @property
    def learn_arguments(self) -> dict[str, int | None]:
        return {} if self.log_interval == -1 else {"log_interval": self.log_interval if self.log_interval > 0 else None}
