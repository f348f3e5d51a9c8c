"""Which keys, sticks and buttons move which entries of an env's action."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic
from gymnasium import spaces
from pydantic import Field

from canter.common.errors import CanterError, describe_validation_error, did_you_mean
from canter.config.presets import PRESETS
from canter.config.types import Frozen, Integer, Number, Positive
from canter.config.yaml_file import read_yaml

SHIPPED = PRESETS / "teleop" / "keys.yml"
Text = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
Index = Annotated[Integer, Field(ge=0)]


class BoxControl(Frozen):
    """The keys and the gamepad axis that move one entry of a Box action."""

    name: Text
    less: Text | None = None
    more: Text | None = None
    rest: Number | None = None  # the value with nothing pressed. The default is 0, or the bound nearest to it
    seconds: Positive = 0.2  # how long a key takes to move the value from rest to a bound
    axis: Index | None = None
    invert: bool = False


class DiscreteControl(Frozen):
    """The key or button for one value of a Discrete action. The first without either is the default action."""

    name: Text
    key: Text | None = None
    button: Index | None = None


class KeyMap(Frozen):
    actions: list[Any]
    takeover_reward: Annotated[Number, Field(le=0)] | None = None
    origin: str = ""


def read_key_map(file: Path | None, env_id: str, space: spaces.Space[Any]) -> KeyMap:
    """Read the env's key map from `file` or the shipped one. Its `actions` are BoxControls or DiscreteControls."""
    is_box = isinstance(space, spaces.Box) and space.is_bounded()
    if not (is_box or isinstance(space, spaces.Discrete)):
        raise CanterError(f"a person can drive bounded Box and Discrete actions, and {env_id} has {space}.")
    entries = read_yaml(file or SHIPPED)
    entries = entries if isinstance(entries, dict) else {}
    entry = entries.get(env_id, entries if "actions" in entries else None)
    origin = f"{file or 'hyperparams/teleop/keys.yml'}, {env_id}"
    count = int(np.prod(space.shape or space.n))  # type: ignore[attr-defined]
    wanted = f"{count} 'actions', such as {{name: turn, {'less: left, more: right' if is_box else 'key: left'}}}"
    if not isinstance(entry, dict):
        hint = did_you_mean(env_id, map(str, entries)) if file else ""
        raise CanterError(f"{file or 'Canter'} has no key map for {env_id}.{hint} Give --key-map a file with {wanted}.")
    kind: Any = BoxControl if is_box else DiscreteControl
    try:
        key_map = KeyMap.model_validate(entry | {"origin": origin})
        actions = pydantic.TypeAdapter(list[kind]).validate_python(key_map.actions)
    except pydantic.ValidationError as error:
        raise CanterError(
            f"{origin}: {describe_validation_error(error)} The env needs a --key-map with {wanted}."
        ) from None
    if len(actions) != count:
        raise CanterError(f"{origin}: the env needs {wanted}, and it has {len(actions)}. Give --key-map one that fits.")
    if isinstance(space, spaces.Box):
        for control, low, high in zip(actions, space.low.flat, space.high.flat, strict=True):
            if control.rest is not None and not low <= low.dtype.type(control.rest) <= high:
                raise CanterError(f"{origin}: the rest of '{control.name}' should be from {low:g} to {high:g}.")
    return key_map.model_copy(update={"actions": actions})


def takeover_reward_of(key_map: KeyMap, env_id: str, has_failure_reward: bool) -> float | None:
    """The reward for a takeover, or None to use the env's `failure_reward()`. No one number suits every env."""
    if key_map.takeover_reward is not None or has_failure_reward:
        return key_map.takeover_reward
    if (shipped := read_yaml(SHIPPED).get(env_id, {}).get("takeover_reward")) is None:
        raise CanterError(
            f"{key_map.origin}: training needs a takeover_reward, which is what the agent gets when you take over. "
            "Add one that is at most the return of the env's worst episode, or give the env a failure_reward() method."
        )
    return float(shipped)
