"""SB3's logger, writing to the terminal, TensorBoard and Weights & Biases as a run's outputs ask."""

import contextlib
import inspect
import secrets
import sys
import time
from collections.abc import Iterator
from numbers import Real
from pathlib import Path
from typing import Any

import stable_baselines3 as sb3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import HumanOutputFormat, KVWriter, Logger, TensorBoardOutputFormat

from canter.algos.registry import find_algo
from canter.common.errors import CanterError
from canter.common.extras import import_if_present, missing_extra
from canter.config.own_algos import is_own_algo
from canter.config.spec import RunSpec
from canter.runs.folder import RunFolder, env_name, make_numbered_folder
from canter.runs.record import Reporting, Tracking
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


def plan_reporting(outputs: Outputs, spec: RunSpec) -> Reporting:
    """Decide where a new run logs to. run.json keeps that, so a resume logs to the same places."""
    reporting = Reporting(log_interval=outputs.log_interval, resume_interval=outputs.resume_interval)
    reporting.recording = outputs.recording
    if outputs.tensorboard_log:
        parent = outputs.tensorboard_log / env_name(spec.env)
        reporting.tensorboard = str(_new_tensorboard_folder(parent, spec, outputs.tensorboard_name))
    if outputs.track:
        reporting.wandb = Tracking(
            id=secrets.token_hex(6),
            name=f"{spec.env_id}__{spec.algo_name}__{spec.seed}__{int(time.time())}",
            project=outputs.wandb_project_name,
            entity=outputs.wandb_entity,
            group=outputs.wandb_group,
            tags=[*outputs.wandb_tags, f"v{sb3.__version__}"],
        )
    return reporting


@contextlib.contextmanager
def open_logger(
    reporting: Reporting, verbose: int, spec: RunSpec, run: RunFolder, resumed_at: int | None = None
) -> Iterator[Logger]:
    with contextlib.ExitStack() as cleanup:
        writers: list[KVWriter] = [HumanOutputFormat(sys.stdout)] if verbose > 1 else []
        if reporting.wandb:  # first, since it may refuse
            writers.append(_WandbWriter(cleanup.enter_context(_start_wandb(reporting.wandb, spec, run))))
        folder = reporting.tensorboard
        # A stranger's run.json could name any folder.
        if folder and resumed_at is not None and not any(Path(folder).glob("events.out.tfevents.*")):
            print(f"{folder} is gone, so TensorBoard's logs go on in {run.path / 'tensorboard'}", file=sys.stderr)
            folder = str((run.path / "tensorboard").absolute())
        if folder:
            writers.append(board := cleanup.enter_context(contextlib.closing(TensorBoardOutputFormat(folder))))
            if resumed_at is not None:
                _purge_after(resumed_at, board.writer)
        yield Logger(folder, writers)


def set_logger(model: BaseAlgorithm, logger: Logger) -> None:
    """Give the model the run's logger. Any that its own constructor has set goes on writing too."""
    if model._custom_logger:
        logger.output_formats += model.logger.output_formats
    model.set_logger(logger)


def _purge_after(step: int, writer: Any) -> None:
    """Have TensorBoard drop what a killed run logged after its resume checkpoint."""
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog  # type: ignore[import-untyped]

    for _ in range(2):  # TensorBoard takes the first for the start of the run
        writer.file_writer.add_event(Event(session_log=SessionLog(status=SessionLog.START)), step + 1)
    writer.flush()


def _new_tensorboard_folder(parent: Path, spec: RunSpec, name: str | None) -> Path:
    """Make a folder of that name, numbered only if it is taken. Without a name, it gets SB3's, such as PPO_1."""
    if name is None:
        return make_numbered_folder(parent, _algo_in_tensorboard(spec)).absolute()
    try:
        (parent / name).mkdir(parents=True)
    except OSError:
        return make_numbered_folder((parent / name).parent, f"{Path(name).name}_repeat").absolute()
    return (parent / name).absolute()


def _algo_in_tensorboard(spec: RunSpec) -> str:
    if is_own_algo(spec.algo):  # its `learn` may have its base's name, or none
        return spec.algo_name
    algo = find_algo(spec.algo)
    name: str = inspect.signature(algo.model_class.learn).parameters["tb_log_name"].default
    return algo.model_class.__name__ if algo.offline else name


def _start_wandb(tracking: Tracking, spec: RunSpec, run: RunFolder) -> Any:
    wandb = import_if_present("wandb")
    if wandb is None:
        raise missing_extra("--track", "wandb")
    try:
        tracked = wandb.init(**tracking.model_dump(), config=spec.model_dump(), dir=run.path, resume="allow")
    except wandb.Error as error:
        raise CanterError(f"--track: {' '.join(str(error).split())}") from None
    tracked.define_metric("*", step_metric="global_step")
    return tracked
