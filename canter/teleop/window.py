"""The teleoperation window: the camera, its reconstruction, the current action, the mode and the keys."""

import math
from typing import Any, NamedTuple

import numpy as np
import pygame
from gymnasium import spaces

from canter.common.drawing import ACCENT, ALARM, BACKGROUND, DIM, GOOD, PANEL, TEXT, Canvas
from canter.envs.display import open_window
from canter.teleop.key_map import KeyMap

SIZE = 840, 620
CAMERA, RECONSTRUCTION = pygame.Rect(16, 84, 396, 297), pygame.Rect(428, 84, 396, 297)
LOWER_PART, LINE, MAX_LINES = 396, 24, 8


class Dashboard(NamedTuple):
    is_manual: bool
    note: str
    camera: np.ndarray | None
    reconstruction: np.ndarray | None
    action: Any
    keys: list[tuple[str, str, bool]]  # a key, what it does, and whether that is on
    score: str


class Window:
    def __init__(self, env_id: str, key_map: KeyMap, action_space: Any, proportions: tuple[int, int] | None) -> None:
        """`proportions` are the height and width that a reconstruction is stretched to."""
        advice = "Over SSH, use ssh -X. `canter vae collect` gathers frames without one."
        self._canvas = Canvas(open_window(f"Canter: {env_id}", SIZE, "teleoperation", advice))
        self._key_map, self._space, self._proportions = key_map, action_space, proportions

    def show(self, dashboard: Dashboard) -> None:
        canvas = self._canvas
        canvas.surface.fill(BACKGROUND)
        mode, colour = ("MANUAL", ACCENT) if dashboard.is_manual else ("AUTONOMOUS", GOOD)
        canvas.text(dashboard.note, (canvas.text(mode, (16, 16), colour, 34).right + 16, 22))
        self._draw_image("Camera", dashboard.camera, CAMERA, "this env shows nothing", None)
        self._draw_image("Reconstruction", dashboard.reconstruction, RECONSTRUCTION, "no encoder", self._proportions)
        self._draw_action(dashboard.action)
        for line, (key, meaning, is_on) in enumerate(dashboard.keys):
            top = LOWER_PART + LINE * line
            canvas.text(key, (RECONSTRUCTION.left, top), ACCENT)
            canvas.text(meaning, (RECONSTRUCTION.left + 64, top), (ALARM if key == "space" else TEXT) if is_on else DIM)
        canvas.text(dashboard.score, (16, SIZE[1] - 28), DIM)
        pygame.display.flip()

    def close(self) -> None:
        pygame.display.quit()
        pygame.joystick.quit()

    def _draw_image(
        self,
        title: str,
        frame: np.ndarray | None,
        box: pygame.Rect,
        if_missing: str,
        proportions: tuple[int, int] | None,
    ) -> None:
        self._canvas.text(title if frame is not None else f"{title}: {if_missing}", (box.left, box.top - 22), DIM)
        pygame.draw.rect(self._canvas.surface, PANEL, box)
        if frame is not None:
            self._canvas.image(frame, box, proportions)

    def _draw_action(self, action: Any) -> None:
        canvas, space, controls = self._canvas, self._space, self._key_map.actions
        columns = math.ceil(len(controls) / MAX_LINES)
        width = CAMERA.width / columns
        for index, control in enumerate(controls):
            column, line = divmod(index, MAX_LINES)
            left, top = 16 + column * width, LOWER_PART + LINE * line
            keys = " ".join(filter(None, (getattr(control, field, None) for field in ("less", "more", "key"))))
            canvas.text(keys, (canvas.text(control.name, (left, top)).right + 8, top), ACCENT)
            bar = pygame.Rect(left + width / 2, top + 2, width / 2 - 8, 12)
            pygame.draw.rect(canvas.surface, PANEL, bar)
            if action is not None and isinstance(space, spaces.Box):
                ends = sorted(
                    np.interp(value, (space.low.flat[index], space.high.flat[index]), (bar.left, bar.right))
                    for value in (control.rest or 0, np.ravel(action)[index])
                )
                pygame.draw.rect(canvas.surface, GOOD, (ends[0] - 1, bar.top, ends[1] - ends[0] + 2, bar.height))
            elif action is not None and action == space.start + index:
                pygame.draw.rect(canvas.surface, GOOD, bar)
