"""Checks for a display, and opens a pygame window on it."""

import os
import sys
from typing import TYPE_CHECKING

from canter.common.errors import CanterError

if TYPE_CHECKING:
    import pygame

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
# SDL falls back on these when it cannot reach a display, and then silently shows nothing.
HEADLESS_DRIVERS = ("offscreen", "dummy", "evdev")


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY"))


def open_window(title: str, size: tuple[int, int], needed_by: str, otherwise: str) -> "pygame.Surface":
    """Open a pygame window, or raise a CanterError. A driver that SDL_VIDEODRIVER names is always accepted.

    :param needed_by: What needs the window. The error message starts with it.
    :param otherwise: What the user can do without a display. The error message ends with it.
    """
    import pygame

    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # or SIGTERM would become an event in its queue
    is_named = bool(os.environ.get("SDL_VIDEODRIVER"))
    try:
        if not (is_named or has_display() or os.environ.get("WAYLAND_DISPLAY")):
            raise pygame.error("DISPLAY is not set")
        pygame.display.init()
        if pygame.display.get_driver() in HEADLESS_DRIVERS and not is_named:
            raise pygame.error(f"DISPLAY={os.environ.get('DISPLAY', '')} does not answer")
        pygame.display.set_caption(title)
        return pygame.display.set_mode(size)
    except pygame.error as error:
        pygame.display.quit()
        raise CanterError(f"{needed_by} needs a display, and {error}. {otherwise}") from None
