"""resume.zip: a checkpoint with all else that learning goes on from, and its replay buffer beside it."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field
from stable_baselines3.common.base_class import BaseAlgorithm

from canter.algos.noise import parameter_noise_of
from canter.algos.weights import check_weights
from canter.config.spec import RunSpec
from canter.pipeline.vector import RawSpaces
from canter.runs.buffer_file import write_buffer
from canter.runs.checkpoint import save_checkpoint
from canter.runs.curves import read_monitor
from canter.runs.files import PARTIAL, write_bytes
from canter.runs.folder import RunFolder

# SB3's counts of updates, episodes and DQN's steps, which time delayed updates and logs.
COUNTERS = ("_n_updates", "_episode_num", "_n_calls")
BUFFER_PREFIX = "resume_buffer_"


class ResumeState(BaseModel):
    counters: dict[str, int]
    recent_episodes: list[dict[str, float]]  # behind SB3's running means
    recent_successes: list[float]
    log_sizes: dict[str, int]  # of the monitor and term files
    buffer: Annotated[str, Field(pattern=rf"^{BUFFER_PREFIX}\w+\.npz$")] | None
    noise_scale: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None  # of parameter noise


def save_resume_point(run: RunFolder, model: BaseAlgorithm, spec: RunSpec, spaces: RawSpaces) -> None:
    """Renaming the zip commits it. Until then the earlier point, and its buffer, stay whole."""
    check_weights(model)
    buffer = getattr(model, "replay_buffer", None)
    # The random part keeps two points of the same step apart.
    name = f"{BUFFER_PREFIX}{model.num_timesteps}_{os.urandom(3).hex()}.npz" if buffer and buffer.size() else None
    state = ResumeState(
        counters={name: getattr(model, name) for name in COUNTERS if hasattr(model, name)},
        recent_episodes=[{key: episode[key] for key in "rl"} for episode in model.ep_info_buffer or ()],
        recent_successes=[float(success) for success in model.ep_success_buffer or ()],
        log_sizes={path.name: path.stat().st_size for path in _logs(run)},
        buffer=name,
        noise_scale=noise.scale if (noise := parameter_noise_of(model)) else None,
    )
    if buffer and name:
        write_buffer(run.path / name, buffer)
    save_checkpoint(run.resume_point, model, spec, spaces, resume=state.model_dump())
    remove_leftovers(run, state)


def remove_leftovers(run: RunFolder, state: ResumeState) -> None:
    """Earlier buffers, and what a killed process left half written. A film may be in the making, and has a suffix."""
    halves = [path for path in run.path.glob(f"{PARTIAL}*") if not path.suffix]
    for path in [*run.path.glob(f"{BUFFER_PREFIX}*.npz"), *halves]:
        if path.name != state.buffer:
            path.unlink(missing_ok=True)


def rewind_logs(run: RunFolder, state: ResumeState) -> None:
    """Drop the episodes that came after the resume point, since their steps will be taken again."""
    for path in _logs(run):
        kept = path.read_bytes()[: state.log_sizes.get(path.name, 0)]
        write_bytes(path, kept[: kept.rfind(b"\n") + 1])


def open_logs(run: RunFolder, envs: Any) -> None:
    """Have each env log its episodes, after those that its file already holds."""
    for rank in range(envs.num_envs):
        path, so_far = run.monitor(rank), None
        if path.exists() and (episodes := read_monitor(path)):
            so_far = episodes[-1].seconds, episodes[-1].step
        else:
            path.unlink(missing_ok=True)
        envs.env_method("log_episodes_to", path.absolute(), run.terms(rank).absolute(), so_far, indices=rank)


def _logs(run: RunFolder) -> list[Path]:
    return [*run.path.glob("*.monitor.csv"), *run.path.glob("*.terms.jsonl")]
