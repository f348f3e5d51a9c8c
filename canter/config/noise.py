"""Parses the `noise` setting: names and their numbers, such as `adaptive-param_0.2,epsnorm_0.01_0.2`."""

import math
from typing import NamedTuple

from canter.common.errors import did_you_mean

PARAMETER_NOISE = "adaptive-param"
# An example of each form, which also gives how many numbers it takes.
FORMS = {
    "none": "none",
    "normal": "normal_0.1",
    "fading": "fading_0.5",
    "smooth": "smooth_0.35_0.1",
    "ou": "ou_0.2",
    "epsnorm": "epsnorm_0.01_0.2",
    "pepsnorm": "pepsnorm_0.01_0.2",
    PARAMETER_NOISE: "adaptive-param_0.2",
}


class Noise(NamedTuple):
    action: str = "none"
    std: float = 0.0
    epsilon: float = 0.0  # the probability of a random action
    parameter_distance: float = 0.0  # the action distance that parameter noise aims for, or 0 without it
    final_std: float = 0.0  # of `smooth` noise, at the end of the run


def parse_noise(text: str) -> Noise:
    """Parse a comma-separated list of noises, or raise a ValueError. Of several action noises, the last wins."""
    noise = Noise()
    for part in map(str.strip, text.split(",")):
        name, numbers = _name_and_numbers(part)
        if name == PARAMETER_NOISE:
            noise = noise._replace(parameter_distance=numbers[0])
        elif name == "smooth":
            noise = Noise(name, numbers[0], parameter_distance=noise.parameter_distance, final_std=numbers[1])
        elif name != "none":
            noise = Noise(name, numbers[0], numbers[1] if len(numbers) > 1 else 0.0, noise.parameter_distance)
    return noise


def _name_and_numbers(part: str) -> tuple[str, list[float]]:
    name, *words = part.split("_")
    if name not in FORMS:
        hint = did_you_mean(name, FORMS) or f" Choose from {', '.join(FORMS.values())}"
        raise ValueError(f"there is no noise '{name}'.{hint}")
    try:
        numbers = list(map(float, words))
    except ValueError:
        numbers = [math.nan]
    if len(numbers) != FORMS[name].count("_") or not all(0 <= number < math.inf for number in numbers):
        raise ValueError(f"write '{part}' like {FORMS[name]}")
    if name in ("epsnorm", "pepsnorm") and numbers[1] > 1:
        raise ValueError(f"the last number of '{part}' is a chance, from 0 to 1")
    return name, numbers
