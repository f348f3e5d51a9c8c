"""The sky plot: the zenith in the middle, the horizon halfway out, and the far side of the Earth beyond it."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

SIZE, OVERSAMPLING = (640, 480), 2
CENTRE, RADIUS = complex(240, 250), 200
BARS_LEFT, BARS_WIDTH, BARS_TOP, BARS_HEIGHT = 495, 130, 70, 380
BAR_DECADES = (-1, 4)  # of kilometres
NIGHT, HIDDEN, SEEN, LINES, TEXT = "#0b1020", "#161a26", "#1b2f57", "#4a5878", "#dfe6f5"
GOOD, POOR, CHOSEN = "#4cc9f0", "#ff9f43", "#ffffff"


class _Canvas:
    """An oversampled image. Points are complex numbers, in pixels of the final image."""

    def __init__(self) -> None:
        self.image = Image.new("RGB", (SIZE[0] * OVERSAMPLING, SIZE[1] * OVERSAMPLING), NIGHT)
        self._draw, self._font = ImageDraw.Draw(self.image), ImageFont.load_default(12 * OVERSAMPLING)

    def circle(self, centre: complex, radius: float, fill: str | None = None, outline: str | None = None) -> None:
        self._draw.circle(_pixel(centre), radius * OVERSAMPLING, fill, outline, OVERSAMPLING)

    def line(self, start: complex, end: complex, colour: str, width: float = 1) -> None:
        self._draw.line([_pixel(start), _pixel(end)], colour, max(round(width * OVERSAMPLING), 1))

    def text(self, place: complex, text: str, anchor: str = "mm", colour: str = TEXT) -> None:
        self._draw.text(_pixel(place), text, colour, self._font, anchor)


def draw_sky(
    measurements: np.ndarray,
    sigmas: np.ndarray,
    errors: np.ndarray,
    known: float,
    obs_limit: float,
    chosen: int | None,
    step: int,
) -> np.ndarray:
    canvas = _Canvas()
    colours = [GOOD if error < known else POOR for error in errors]
    canvas.circle(CENTRE, RADIUS, HIDDEN)
    canvas.circle(CENTRE, _distance(obs_limit), SEEN)
    for elevation in (45, 0, -45, -90):
        canvas.circle(CENTRE, _distance(elevation), outline=LINES if elevation else TEXT)
    canvas.text(_place(0, 0) - 8j, "horizon")
    for quarter, name in enumerate("NESW"):
        canvas.text(_place(quarter * math.pi / 2, -100), name)
    for index, (azimuth, elevation, _) in enumerate(measurements):
        place = _place(azimuth, math.degrees(elevation))
        if index == chosen:
            canvas.line(CENTRE, place, CHOSEN)
        canvas.circle(place, 6 + 5 * math.log10(max(sigmas[index], 1)), outline=colours[index])
        canvas.circle(place, 3, colours[index])
        canvas.text(place + 5 - 4j, str(index), "ld")
    canvas.text(12 + 16j, f"step {step}    largest error {errors.max():,.0f} km    rings: uncertainty", "lm")
    _draw_bars(canvas, errors, colours, known)
    return np.asarray(canvas.image.reduce(OVERSAMPLING))


def _draw_bars(canvas: _Canvas, errors: np.ndarray, colours: list[str], known: float) -> None:
    def end(error: float) -> float:
        return BARS_LEFT + BARS_WIDTH * float(np.interp(math.log10(error), BAR_DECADES, (0, 1)))

    pitch = BARS_HEIGHT / len(errors)
    for index, (error, colour) in enumerate(zip(errors, colours, strict=True)):
        y = BARS_TOP + (index + 0.5) * pitch
        canvas.line(complex(BARS_LEFT, y), complex(end(error), y), colour, 0.6 * pitch)
        if index % math.ceil(14 / pitch) == 0:
            canvas.text(complex(BARS_LEFT - 5, y), str(index), "rm")
    canvas.line(complex(end(known), BARS_TOP), complex(end(known), BARS_TOP + BARS_HEIGHT), TEXT)
    canvas.text(complex(end(known), BARS_TOP - 10), f"{known:g} km")
    canvas.text(complex(BARS_LEFT + BARS_WIDTH / 2, BARS_TOP - 30), "error, on a log scale")


def _distance(elevation: float) -> float:
    return RADIUS * (90 - elevation) / 180


def _place(azimuth: float, elevation: float) -> complex:
    return CENTRE + _distance(elevation) * complex(math.sin(azimuth), -math.cos(azimuth))


def _pixel(point: complex) -> tuple[float, float]:
    return point.real * OVERSAMPLING, point.imag * OVERSAMPLING
