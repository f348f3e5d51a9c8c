"""The colours and drawing helpers that Canter's pygame windows share."""

import numpy as np
import pygame

Colour = tuple[int, int, int]
BACKGROUND, PANEL, TEXT, DIM = (24, 27, 33), (52, 57, 68), (235, 237, 240), (150, 157, 170)
ACCENT, GOOD, ALARM = (250, 190, 60), (96, 200, 120), (240, 90, 80)


class Canvas:
    def __init__(self, surface: pygame.Surface) -> None:
        pygame.font.init()
        self.surface = surface
        self._fonts = {size: pygame.font.Font(None, size) for size in (22, 34)}

    def text(self, words: str, at: tuple[float, float], colour: Colour = TEXT, size: int = 22) -> pygame.Rect:
        return self.surface.blit(self._fonts[size].render(words, True, colour), at)

    def image(self, frame: np.ndarray, box: pygame.Rect, proportions: tuple[int, int] | None = None) -> None:
        """Draw `frame` as large as fits in `box`. `proportions`, a height and a width, override its aspect ratio."""
        height, width = proportions or frame.shape[:2]
        place = pygame.Rect(0, 0, width, height).fit(box)
        rgb = np.broadcast_to(frame, (*frame.shape[:2], 3))
        surface = pygame.surfarray.make_surface(rgb.swapaxes(0, 1))
        self.surface.blit(pygame.transform.smoothscale(surface, place.size), place)
