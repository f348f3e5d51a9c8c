"""Films an env at simulated speed, as a GIF or an MP4."""

import contextlib
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import imageio.v2
import imageio.v3
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from canter.errors import CanterError
from canter.pipeline.monitor import monitor_of
from canter.runs.files import replacing_path, writing

# A GIF is built whole in memory. An MP4 is streamed, and has no limit.
MOST_GIF_FRAMES = 1000
MOST_GIF_FRAMES_PER_SECOND = 30
USUAL_STEPS_PER_SECOND = 30

AddFrame = Callable[[np.ndarray], None]


def steps_per_second(env: gym.Env[Any, Any]) -> float:
    """Of the env below its wrappers, which may skip frames."""
    return float(env.metadata.get("render_fps") or USUAL_STEPS_PER_SECOND)


class Camera:
    """Takes a frame every `stride` steps of the env below its wrappers."""

    def __init__(self, env: gym.Env[Any, Any], stride: int, add_frame: AddFrame) -> None:
        self._env, self._monitor = env, monitor_of(env)
        self._stride, self._add_frame = stride, add_frame
        self._steps_filmed = self._monitor.total_steps

    def after_step(self, caption: str) -> None:
        # Behind a frame skip, one picture stands for several steps.
        frames_due = math.ceil((self._monitor.total_steps - self._steps_filmed) / self._stride)
        if frames_due > 0:
            frame = self._take(caption)
            for _ in range(frames_due):
                self._add_frame(frame)
            self._steps_filmed += frames_due * self._stride

    def _take(self, caption: str) -> np.ndarray:
        frame = self._env.render()
        if not isinstance(frame, np.ndarray):
            raise CanterError("this env cannot be filmed: its render() gives no image in the mode 'rgb_array'.")
        image = Image.fromarray(frame.astype(np.uint8)).convert("RGB")
        if caption:
            size = max(image.height // 16, 9)
            font = ImageFont.load_default(size)
            ImageDraw.Draw(image).text(
                (size // 2, size // 3), caption, "white", font, stroke_width=2, stroke_fill="black"
            )
        return np.asarray(image)


@contextlib.contextmanager
def filming(env: gym.Env[Any, Any], path: Path, steps: int) -> Iterator[Camera]:
    """A camera whose film, of about `steps` steps, is at `path` when the block ends."""
    rate, is_gif = steps_per_second(env), path.suffix.lower() == ".gif"
    stride = math.ceil(rate / MOST_GIF_FRAMES_PER_SECOND) if is_gif else 1
    if is_gif and steps > MOST_GIF_FRAMES * stride:
        limit = f"{MOST_GIF_FRAMES} frames, which is {MOST_GIF_FRAMES * stride} steps here"
        raise CanterError(f"a GIF holds at most {limit}. Lower -n, or use --video.")
    with (
        replacing_path(path, keep_suffix=True) as partial,
        (_gif if is_gif else _mp4)(partial, rate / stride) as add_frame,
    ):
        yield Camera(env, stride, add_frame)


@contextlib.contextmanager
def _gif(path: Path, frames_per_second: float) -> Iterator[AddFrame]:
    frames: list[np.ndarray] = []
    ticks: list[int] = []

    def add(frame: np.ndarray) -> None:
        if not frames or frame is not frames[-1]:
            frames.append(frame)
            ticks.append(0)
        ticks[-1] += 1

    yield add
    # A GIF counts in hundredths of a second. Rounding the times, not the delays, keeps the pace exact.
    delays = 10 * np.diff(np.round(np.cumsum([0, *ticks]) / frames_per_second * 100))
    duration = delays.tolist() if len(frames) > 1 else delays[0]
    with writing(path.parent):
        imageio.v3.imwrite(path, frames, extension=".gif", duration=duration, loop=0)


@contextlib.contextmanager
def _mp4(path: Path, frames_per_second: float) -> Iterator[AddFrame]:
    with imageio.v2.get_writer(path, format="FFMPEG", fps=frames_per_second, macro_block_size=2) as writer:
        yield writer.append_data
