"""Turns pygame's events into commands, such as "reset", and into the person's action."""

from typing import Any, Literal

import numpy as np
import pygame
from gymnasium import spaces

from canter.common.errors import CanterError
from canter.teleop.key_map import BoxControl, DiscreteControl, KeyMap

Command = Literal["mode", "record", "train", "buffer", "reset", "quit"]
KEYS: dict[int, Command] = {
    pygame.K_m: "mode",
    pygame.K_SPACE: "record",
    pygame.K_t: "train",
    pygame.K_b: "buffer",
    pygame.K_r: "reset",
    pygame.K_q: "quit",
    pygame.K_ESCAPE: "quit",
}
BUTTONS: dict[int, Command] = {0: "mode", 1: "reset", 2: "record", 3: "train"}  # A, B, X and Y on an Xbox pad
DEAD_ZONE = 0.1


class Controls:
    """The state of the keyboard and of any gamepads. A window must be open first."""

    def __init__(self, key_map: KeyMap, space: Any) -> None:
        pygame.joystick.init()
        self.key_map, self.space = key_map, space
        self._pads: dict[int, pygame.joystick.JoystickType] = {}  # a pad sends events only while it is held open
        self._keys, self._buttons, self._axes = set[int](), set[int](), dict[int, float]()
        names = (getattr(each, field, None) for each in key_map.actions for field in ("less", "more", "key"))
        self._codes = {name: self._code_of(name) for name in names if name}
        if taken := BUTTONS.keys() & {getattr(each, "button", None) for each in key_map.actions}:
            button = min(taken)
            raise CanterError(f"{key_map.origin}: button {button} is taken by '{BUTTONS[button]}'. Use 4 or above.")
        if isinstance(space, spaces.Box):
            self._low, self._high = space.low.ravel().astype(float), space.high.ravel().astype(float)
            self._rest = np.array([control.rest or 0.0 for control in key_map.actions]).clip(self._low, self._high)
            self._values = self._rest.copy()

    def poll(self) -> list[Command]:
        return [command for event in pygame.event.get() if (command := self._handle(event))]

    def action(self, seconds: float) -> Any:
        """The person's action for a step that comes `seconds` after the last one."""
        if isinstance(self.space, spaces.Discrete):
            choices: list[DiscreteControl] = self.key_map.actions
            pressed = [self._is_down(each.key) or each.button in self._buttons for each in choices]
            idle = [each.key is None and each.button is None for each in choices]
            return int(self.space.start + np.argmax(pressed if any(pressed) else idle))
        self._values = np.array([self._move(*each, seconds) for each in enumerate(self.key_map.actions)])
        whole = self._values.round() if self.space.dtype.kind != "f" else self._values
        return whole.reshape(self.space.shape).astype(self.space.dtype)

    def _move(self, index: int, control: BoxControl, seconds: float) -> float:
        low, rest, high, now = (float(each[index]) for each in (self._low, self._rest, self._high, self._values))
        stick = self._axes.get(-1 if control.axis is None else control.axis, 0.0) * (-1 if control.invert else 1)
        if (push := (abs(stick) - DEAD_ZONE) / (1 - DEAD_ZONE)) > 0:
            return rest + min(push, 1) * ((high if stick > 0 else low) - rest)
        target = rest
        if self._is_down(control.more) != self._is_down(control.less):
            target = high if self._is_down(control.more) else low
        reach = max(high - rest, rest - low) * seconds / control.seconds
        return min(max(target, now - reach), now + reach)

    def _is_down(self, name: str | None) -> bool:
        return name is not None and self._codes[name] in self._keys

    def _handle(self, event: pygame.event.Event) -> Command | None:
        match event.type:
            case pygame.QUIT:
                return "quit"
            case pygame.KEYDOWN:
                self._keys.add(event.key)
                return KEYS.get(event.key)
            case pygame.KEYUP:
                self._keys.discard(event.key)
            case pygame.JOYBUTTONDOWN:
                self._buttons.add(event.button)
                return BUTTONS.get(event.button)
            case pygame.JOYBUTTONUP:
                self._buttons.discard(event.button)
            case pygame.JOYAXISMOTION:
                self._axes[event.axis] = event.value
            case pygame.JOYDEVICEADDED:
                pad = pygame.joystick.Joystick(event.device_index)
                self._pads[pad.get_instance_id()] = pad
            case pygame.JOYDEVICEREMOVED:  # forget its state, or its last input would go on for ever
                self._pads.pop(event.instance_id, None)
                self._axes.clear()
                self._buttons.clear()
        return None

    def _code_of(self, name: str) -> int:
        try:
            code = pygame.key.key_code(name)
        except ValueError:
            advice = "Use names such as left, a or 1."
            raise CanterError(f"{self.key_map.origin}: there is no key '{name}'. {advice}") from None
        if code in KEYS:
            raise CanterError(f"{self.key_map.origin}: the key '{name}' is taken by '{KEYS[code]}'.")
        return code
