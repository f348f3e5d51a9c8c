"""Converts what an env's `render()` returns to an RGB image of uint8."""

from typing import Any

import numpy as np

from canter.common.errors import CanterError

CHANNELS = (1, 3, 4)  # grey, RGB, RGBA
# Highlights overshoot 1, and a frame from 0 to 255 that stayed below 2 would be black.
BRIGHTEST_FRACTION = 2.0
ROUNDING = 0.01  # of white


class FrameConverter:
    """Remembers the brightest value so far, so that a dark frame does not change the scale."""

    def __init__(self) -> None:
        self._brightest = 0.0

    def to_rgb(self, rendered: Any) -> np.ndarray:
        is_array = hasattr(rendered, "__array__") or hasattr(rendered, "__array_interface__")
        if not is_array or (frame := np.asarray(rendered)).dtype.kind not in "biuf":
            raise CanterError(
                "this env cannot be recorded as a video: its render() gives no image in the mode 'rgb_array'."
            )
        if frame.ndim == 2:
            frame = frame[..., None]
        elif frame.ndim == 3 and frame.shape[2] not in CHANNELS and frame.shape[0] in CHANNELS:
            frame = frame.transpose(1, 2, 0)
        if frame.ndim != 3 or frame.shape[2] not in CHANNELS or not frame.size:
            raise CanterError(
                f"the env's render() gives the shape {np.shape(rendered)}, which is not a grey or RGB image."
            )
        colours = frame[..., :3] if frame.dtype == np.uint8 else self._to_bytes(frame[..., :3])
        return np.ascontiguousarray(colours.repeat(3, axis=2) if colours.shape[2] == 1 else colours)

    def _to_bytes(self, frame: np.ndarray) -> np.ndarray:
        darkest, brightest = float(frame.min()), float(frame.max())
        self._brightest = max(self._brightest, brightest)
        is_fraction = frame.dtype.kind in "bf" and self._brightest < BRIGHTEST_FRACTION
        white = 1 if is_fraction else 65535 if frame.dtype == np.uint16 and self._brightest > 255 else 255
        if not (darkest >= -ROUNDING * white and (is_fraction or brightest <= (1 + ROUNDING) * white)):
            raise CanterError(
                f"the env's render() gives values from {darkest:g} to {brightest:g}. "
                "An image has them from 0 to 1, or from 0 to 255."
            )
        return (frame.astype(np.float32) * (255 / white)).round().clip(0, 255).astype(np.uint8)
