"""Whether a window can be opened, and pygame's."""

import os
import sys
from typing import Any

import numpy as np

from canter.common.errors import CanterError

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
# SDL falls back on these when it cannot reach a display, and would then show nothing without a word.
UNSEEN_DRIVERS = ("offscreen", "dummy", "evdev")


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY"))


def open_window(title: str, size: tuple[int, int], needed_by: str, otherwise: str) -> Any:
    """pygame's surface. A driver that SDL_VIDEODRIVER names is taken as meant."""
    import pygame

    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # or SIGTERM would become an event in its queue
    is_named = bool(os.environ.get("SDL_VIDEODRIVER"))
    try:
        if not (is_named or has_display() or os.environ.get("WAYLAND_DISPLAY")):
            raise pygame.error("DISPLAY is not set")
        pygame.display.init()
        if pygame.display.get_driver() in UNSEEN_DRIVERS and not is_named:
            raise pygame.error(f"DISPLAY={os.environ.get('DISPLAY', '')} does not answer")
        pygame.display.set_caption(title)
        return pygame.display.set_mode(size)
    except pygame.error as error:
        pygame.display.quit()
        raise CanterError(f"{needed_by} needs a display, and {error}. {otherwise}") from None


class Screen:
    """Shows an env's frames in real time."""

    def __init__(self, title: str, frames_per_second: float) -> None:
        import pygame

        self._pygame, self._clock, self._rate = pygame, pygame.time.Clock(), frames_per_second
        self._surface = open_window(title, (720, 540), "render_mode 'human'", "Use 'rgb_array'.")

    def show(self, frame: np.ndarray) -> None:
        pygame = self._pygame
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            raise KeyboardInterrupt
        image = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        self._surface.blit(pygame.transform.smoothscale(image, self._surface.get_size()), (0, 0))
        self._clock.tick(self._rate)
        pygame.display.flip()

    def close(self) -> None:
        self._pygame.display.quit()
