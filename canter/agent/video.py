"""Records a video of an env at simulated speed, as a GIF or an MP4."""

import contextlib
import math
import statistics
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from canter.agent.frames import FrameConverter
from canter.agent.video_files import AddFrame, gif_file, mp4_file
from canter.common.errors import CanterError
from canter.envs.mujoco_camera import following_the_robot
from canter.vec_env.monitor import monitor_of
from canter.vec_env.unseen_frames import is_atari_game
from canter.wrappers.base import Env

MAX_GIF_FRAMES = 1000
MAX_GIF_FRAMES_PER_SECOND = 30
DEFAULT_STEPS_PER_SECOND = 30
ATARI_FRAMES_PER_SECOND = 60


def steps_per_second(env: Env) -> float:
    """Return the step rate of the env below its wrappers, which may skip frames."""
    if is_atari_game(env):  # its metadata says 30, however many frames a step takes
        skip = vars(env.unwrapped)["_frameskip"]
        return ATARI_FRAMES_PER_SECOND / statistics.fmean(range(*skip) if isinstance(skip, tuple) else [skip])
    return float(env.metadata.get("render_fps") or DEFAULT_STEPS_PER_SECOND)


class Camera:
    """Takes a frame every `stride` steps of the env below its wrappers."""

    def __init__(self, env: Env, stride: int, add_frame: AddFrame) -> None:
        self._env, self._monitor = env, monitor_of(env)
        self._stride, self._add_frame = stride, add_frame
        self._steps_recorded = self._monitor.total_steps
        self._converter = FrameConverter()
        self._size: tuple[int, int] | None = None  # of the first frame

    def after_step(self, caption: str) -> None:
        # Behind a frame skip, one image stands for several steps.
        frames_due = math.ceil((self._monitor.total_steps - self._steps_recorded) / self._stride)
        if frames_due > 0:
            self._add_frame(self._take(caption), frames_due)
            self._steps_recorded += frames_due * self._stride

    def _take(self, caption: str) -> Image.Image:
        with following_the_robot(self._env):
            image = Image.fromarray(self._converter.to_rgb(self._env.render()))
        self._size = self._size or image.size
        if image.size != self._size:
            image = ImageOps.pad(image, self._size)
        if caption:
            size = max(image.height // 16, 9)
            font = ImageFont.load_default(size)
            corner = (size // 2, size // 3)
            ImageDraw.Draw(image).text(corner, caption, "white", font, stroke_width=2, stroke_fill="black")
        return image


@contextlib.contextmanager
def recording_video(env: Env, path: Path, steps: int) -> Iterator[Camera]:
    """Yield a camera for about `steps` steps. Its video is written to `path` if the block ends without an error."""
    rate = steps_per_second(env)
    is_gif = path.suffix.lower() == ".gif"
    stride = math.ceil(rate / MAX_GIF_FRAMES_PER_SECOND) if is_gif else 1
    if is_gif and steps > MAX_GIF_FRAMES * stride:
        limit = f"{MAX_GIF_FRAMES} frames, which is {MAX_GIF_FRAMES * stride} steps here"
        raise CanterError(f"a GIF holds at most {limit}. Lower -n, or use --video.")
    with gif_file(path, rate / stride, math.ceil(steps / stride)) if is_gif else mp4_file(path, rate) as add_frame:
        yield Camera(env, stride, add_frame)
