"""What Canter's own envs share: checked arguments, and the two render modes."""

from typing import Any, Literal, TypeVar

import gymnasium as gym
import numpy as np
import pydantic
from gymnasium.core import ActType, ObsType

from canter.common.errors import CanterError, describe_validation_error, did_you_mean
from canter.envs.display import open_window

T = TypeVar("T", bound=pydantic.BaseModel)
Info = dict[str, Any]
RenderMode = Literal["human", "rgb_array"] | None


def parse_arguments(env_id: str, model: type[T], render_mode: RenderMode, arguments: dict[str, Any]) -> T:
    """Validate an env's keyword arguments against a pydantic `model`. Errors name the env and the argument."""
    if render_mode not in (None, "human", "rgb_array"):
        raise CanterError(f"{env_id} renders as 'human' or 'rgb_array', not {render_mode!r}.")
    if unknown := [name for name in arguments if name not in model.model_fields]:
        raise CanterError(f"{env_id} has no argument '{unknown[0]}'.{did_you_mean(unknown[0], model.model_fields)}")
    try:
        return model(**arguments)
    except pydantic.ValidationError as error:
        raise CanterError(f"{env_id}, {describe_validation_error(error)}") from None


def env_metadata(render_fps: float, **others: object) -> dict[str, Any]:
    return {"render_modes": ["human", "rgb_array"], "render_fps": render_fps, **others}


class ImageRenderingEnv(gym.Env[ObsType, ActType]):
    """An env that draws its own frames. `rgb_array` returns them, and `human` shows them in a pygame window."""

    def __init__(self, title: str, render_mode: RenderMode) -> None:
        self.render_mode = render_mode
        self._window = None
        if render_mode == "human":
            import pygame

            self._window = open_window(title, (720, 540), "render_mode 'human'", "Use 'rgb_array'.")
            self._pygame = pygame
            self._clock = pygame.time.Clock()

    def render(self) -> Any:
        return self._draw() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        if self._window is not None:
            self._pygame.display.quit()

    def _draw(self) -> np.ndarray:
        raise NotImplementedError

    def _update_window(self) -> None:
        """Show the current frame, if there is a window, and wait so that the env runs in real time."""
        if self._window is None:
            return
        pygame = self._pygame
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            raise KeyboardInterrupt
        image = pygame.surfarray.make_surface(self._draw().swapaxes(0, 1))
        self._window.blit(pygame.transform.smoothscale(image, self._window.get_size()), (0, 0))
        self._clock.tick(self.metadata["render_fps"])
        pygame.display.flip()
