"""Films an env as a GIF that plays at simulated speed."""

import math
from pathlib import Path
from typing import Any

import gymnasium as gym
import imageio.v3 as imageio
import numpy as np

from canter.errors import CanterError
from canter.runs.files import replacing

# A GIF is built whole in memory.
MOST_FRAMES = 1000
MOST_FRAMES_PER_SECOND = 30
DEFAULT_SECONDS = 10


class GifRecorder:
    def __init__(self, env: gym.Env[Any, Any], steps: int | None) -> None:
        """Without `steps`, it films ten simulated seconds."""
        self._env = env
        self._steps_per_second = env.metadata.get("render_fps") or MOST_FRAMES_PER_SECOND
        self._stride = math.ceil(self._steps_per_second / MOST_FRAMES_PER_SECOND)
        self.steps = steps or math.ceil(DEFAULT_SECONDS * self._steps_per_second)
        if self.steps > MOST_FRAMES * self._stride:
            raise CanterError(
                f"a GIF holds at most {MOST_FRAMES} frames, which is -n {MOST_FRAMES * self._stride} here."
            )
        self._frames: list[np.ndarray] = []
        self._steps_seen = 0

    def after_step(self) -> None:
        if self._steps_seen % self._stride == 0:
            self._frames.append(np.array(self._env.render()))
        self._steps_seen += 1

    def save(self, path: Path) -> None:
        # A GIF counts in hundredths of a second. Rounding the times, not the delays, keeps the pace exact.
        steps = [*range(0, self._steps_seen, self._stride), self._steps_seen]
        delays = 10 * np.diff(np.round(np.array(steps) / self._steps_per_second * 100))
        with replacing(path) as file:
            # Browsers stretch a delay under 20 ms to 100 ms.
            imageio.imwrite(file, self._frames, extension=".gif", duration=delays.clip(20).tolist(), loop=0)
