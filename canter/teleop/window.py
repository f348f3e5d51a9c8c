"""The window of teleoperation: the camera, its reconstruction, the commands, the mode and the keys."""

from typing import Any, NamedTuple

import numpy as np
import pygame
from gymnasium import spaces

from canter.common.drawing import ACCENT, ALARM, BACKGROUND, DIM, GOOD, PANEL, TEXT, Canvas
from canter.envs.display import open_window
from canter.teleop.key_map import KeyMap

SIZE = 840, 620
CAMERA, RECONSTRUCTION = pygame.Rect(16, 84, 396, 297), pygame.Rect(428, 84, 396, 297)
LOWER_PART, LINE, MOST_LINES = 396, 24, 8


class Dashboard(NamedTuple):
    """What there is to show."""

    is_manual: bool
    note: str
    camera: np.ndarray | None
    reconstruction: np.ndarray | None
    action: Any
    keys: list[tuple[str, str, bool]]  # each with what it does, and whether that is on
    score: str


class Window:
    def __init__(self, env_id: str, key_map: KeyMap, action_space: Any) -> None:
        otherwise = "Over SSH, use ssh -X. `canter vae collect` gathers frames without one."
        self._canvas = Canvas(open_window(f"Canter: {env_id}", SIZE, "teleoperation", otherwise))
        self._key_map, self._space = key_map, action_space
        self.reconstruction_proportions: tuple[int, int] | None = None

    def show(self, dashboard: Dashboard) -> None:
        canvas = self._canvas
        canvas.surface.fill(BACKGROUND)
        mode, colour = ("MANUAL", ACCENT) if dashboard.is_manual else ("AUTONOMOUS", GOOD)
        canvas.text(dashboard.note, (canvas.text(mode, (16, 16), colour, 34).right + 16, 22))
        self._image("Camera", dashboard.camera, CAMERA, "this env shows nothing", None)
        proportions = self.reconstruction_proportions
        self._image("Reconstruction", dashboard.reconstruction, RECONSTRUCTION, "no encoder", proportions)
        self._commands(dashboard.action)
        for line, (key, meaning, is_on) in enumerate(dashboard.keys):
            top = LOWER_PART + LINE * line
            canvas.text(key, (RECONSTRUCTION.left, top), ACCENT)
            canvas.text(meaning, (RECONSTRUCTION.left + 64, top), (ALARM if key == "space" else TEXT) if is_on else DIM)
        canvas.text(dashboard.score, (16, SIZE[1] - 28), DIM)
        pygame.display.flip()

    def close(self) -> None:
        pygame.display.quit()
        pygame.joystick.quit()

    def _image(
        self, title: str, frame: np.ndarray | None, box: pygame.Rect, excuse: str, proportions: tuple[int, int] | None
    ) -> None:
        self._canvas.text(title if frame is not None else f"{title}: {excuse}", (box.left, box.top - 22), DIM)
        pygame.draw.rect(self._canvas.surface, PANEL, box)
        if frame is not None:
            self._canvas.image(frame, box, proportions)

    def _commands(self, action: Any) -> None:
        canvas, space, controls = self._canvas, self._space, self._key_map.actions
        columns = -(-len(controls) // MOST_LINES)
        for index, control in enumerate(controls):
            column, line = divmod(index, MOST_LINES)
            left, top, width = 16 + column * CAMERA.width / columns, LOWER_PART + LINE * line, CAMERA.width / columns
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
