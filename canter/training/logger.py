"""SB3's logger, writing to the terminal, TensorBoard and Weights & Biases as a run's outputs ask."""

import contextlib
import inspect
import sys
import time
from collections.abc import Iterator
from numbers import Real
from pathlib import Path
from typing import Any

import stable_baselines3 as sb3
from stable_baselines3.common.logger import HumanOutputFormat, KVWriter, Logger, TensorBoardOutputFormat

from canter.algos.registry import find_algo
from canter.config.spec import RunSpec
from canter.errors import CanterError
from canter.runs.folder import RunFolder, numbered_folders
from canter.training.outputs import Outputs


class _WandbWriter(KVWriter):
    def __init__(self, run: Any) -> None:
        self._run = run

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        self._run.log(
            {key: value for key, value in key_values.items() if isinstance(value, Real)} | {"global_step": step}
        )

    def close(self) -> None:
        pass


@contextlib.contextmanager
def open_logger(outputs: Outputs, spec: RunSpec, run: RunFolder) -> Iterator[Logger]:
    with contextlib.ExitStack() as cleanup:
        writers: list[KVWriter] = [HumanOutputFormat(sys.stdout)] if outputs.verbose > 1 else []
        folder = _tensorboard_folder(outputs.tensorboard_log / run.env_name, spec) if outputs.tensorboard_log else None
        if folder:
            writers.append(cleanup.enter_context(contextlib.closing(TensorBoardOutputFormat(str(folder)))))
        if outputs.track:
            writers.append(_WandbWriter(cleanup.enter_context(_start_wandb(outputs, spec, run))))
        yield Logger(str(folder) if folder else None, writers)


def _tensorboard_folder(parent: Path, spec: RunSpec) -> Path:
    """SB3's own name for it, such as PPO_1."""
    name = inspect.signature(find_algo(spec.algo).stock_class.learn).parameters["tb_log_name"].default
    folder = parent / f"{name}_{max(numbered_folders(parent, name), default=0) + 1}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CanterError(f"--tensorboard-log: cannot make {folder}: {error.strerror}.") from None
    return folder


def _start_wandb(outputs: Outputs, spec: RunSpec, run: RunFolder) -> Any:
    import wandb

    try:
        tracked = wandb.init(
            name=f"{spec.env_id}__{spec.algo}__{spec.seed}__{int(time.time())}",
            project=outputs.wandb_project_name,
            entity=outputs.wandb_entity,
            group=outputs.wandb_group,
            tags=[*outputs.wandb_tags, f"v{sb3.__version__}"],
            config=spec.model_dump(),
            dir=run.path,
        )
    except wandb.Error as error:
        raise CanterError(f"--track: {' '.join(str(error).split())}") from None
    tracked.define_metric("*", step_metric="global_step")
    return tracked
