"""A window with a slider for each entry of the code, beside the image that the code decodes to."""

import pygame
import torch
from torch import Tensor

from canter.common.drawing import ACCENT, BACKGROUND, DIM, PANEL, Canvas
from canter.common.images import to_frames
from canter.envs.display import open_window
from canter.vae.network import Vae
from canter.vae.previews import Z_LIMIT, entries_by_spread

SIZE, IMAGE = (1000, 520), pygame.Rect(16, 16, 480, 440)
ROWS, COLUMNS, KEY_STEP = 16, 2, 0.25
PER_PAGE = ROWS * COLUMNS
HELP = "Drag a slider, or use the arrows.   Page Up, Page Down: more sliders   r: reset   q or Esc: quit"


class LatentExplorer:
    def __init__(self, vae: Vae, start: Tensor) -> None:
        self._vae, self._start, self._entries = vae, start, entries_by_spread(vae)
        self.code = start.clone()
        self._chosen, self._is_dragging = 0, False
        self._canvas = Canvas(open_window("Canter: latent explorer", SIZE, "the explorer", "Write a sheet with -o."))

    def run(self) -> None:
        clock = pygame.time.Clock()
        pygame.key.set_repeat(300, 50)
        try:
            while all(map(self._handle, pygame.event.get())):
                self._draw()
                clock.tick(30)
        finally:
            pygame.quit()

    def slider(self, position: int) -> pygame.Rect:
        column, row = divmod(position % PER_PAGE, ROWS)
        return pygame.Rect(556 + 240 * column, 18 + 28 * row, 140, 20)

    def _handle(self, event: pygame.event.Event) -> bool:
        """Handle one event, and return False if it closes the window."""
        key = event.key if event.type == pygame.KEYDOWN else pygame.K_UNKNOWN
        moves = {pygame.K_UP: -1, pygame.K_DOWN: 1, pygame.K_PAGEUP: -PER_PAGE, pygame.K_PAGEDOWN: PER_PAGE}
        self._chosen = min(max(self._chosen + moves.get(key, 0), 0), len(self._entries) - 1)
        if key in (pygame.K_LEFT, pygame.K_RIGHT):
            step = KEY_STEP if key == pygame.K_RIGHT else -KEY_STEP
            self._set(float(self.code[self._entries[self._chosen]]) + step)
        elif key == pygame.K_r:
            self.code = self._start.clone()
        elif event.type == pygame.MOUSEBUTTONUP:
            self._is_dragging = False
        elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
            for position in self._page():
                if self.slider(position).inflate(16, 8).collidepoint(event.pos):
                    self._chosen, self._is_dragging = position, True
        if self._is_dragging and hasattr(event, "pos"):
            slider = self.slider(self._chosen)
            self._set(2 * Z_LIMIT * (event.pos[0] - slider.centerx) / slider.width)
        return event.type != pygame.QUIT and key not in (pygame.K_q, pygame.K_ESCAPE)

    def _set(self, value: float) -> None:
        self.code[self._entries[self._chosen]] = min(max(value, -Z_LIMIT), Z_LIMIT)

    def _page(self) -> range:
        first = self._chosen - self._chosen % PER_PAGE
        return range(first, min(first + PER_PAGE, len(self._entries)))

    def _draw(self) -> None:
        canvas = self._canvas
        canvas.surface.fill(BACKGROUND)
        with torch.no_grad():
            canvas.image(to_frames(self._vae.decoder(self.code[None]))[0], IMAGE, self._vae.config.cropped_size)
        for position in self._page():
            entry, slider = self._entries[position], self.slider(position)
            value, colour = float(self.code[entry]), ACCENT if position == self._chosen else DIM
            canvas.text(f"z{entry}", (slider.left - 44, slider.top + 3), colour)
            pygame.draw.rect(canvas.surface, PANEL, slider.inflate(0, -12), border_radius=4)
            knob = slider.centerx + min(max(value / Z_LIMIT, -1), 1) * slider.width / 2
            pygame.draw.circle(canvas.surface, colour, (knob, slider.centery), 8)
            canvas.text(f"{value:+.1f}", (slider.right + 12, slider.top + 3), colour)
        canvas.text(HELP, (16, SIZE[1] - 32), DIM)
        pygame.display.flip()
