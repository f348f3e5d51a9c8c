"""SB3's schedule and noise objects as plain data, so that a run that has them resumes without unpickling."""

import pkgutil
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_NOISE_COPIES = 10_000  # as many as a run may have envs
MAX_NOISE_VALUES = 10_000_000
REQUIRED: Any = object()
# Each class's parameters, in order, with the attribute that keeps each one and its default.
SCHEDULES = {
    "ConstantSchedule": {"val": ("val", REQUIRED)},
    "FloatSchedule": {"value_schedule": ("value_schedule", REQUIRED)},
    "LinearSchedule": {name: (name, REQUIRED) for name in ("start", "end", "end_fraction")},
}
_MEAN_AND_SIGMA = {"mean": ("_mu", REQUIRED), "sigma": ("_sigma", REQUIRED)}
NOISES = {
    "NormalActionNoise": {**_MEAN_AND_SIGMA, "dtype": ("_dtype", np.float32)},
    "OrnsteinUhlenbeckActionNoise": {
        **_MEAN_AND_SIGMA,
        "theta": ("_theta", 0.15),
        "dt": ("_dt", 0.01),
        "initial_noise": ("initial_noise", None),
        "dtype": ("_dtype", np.float32),
    },
    "VectorizedActionNoise": {"base_noise": ("_base_noise", REQUIRED), "n_envs": ("n_envs", REQUIRED)},
}
CLASSES = SCHEDULES | NOISES
RESET_BY_LEARN = {"noise_prev", "_noises"}


@dataclass(frozen=True)
class Sb3Call:
    """One of `CLASSES` and its arguments. Making the object waits, since it imports torch."""

    name: str
    arguments: dict[str, Any]

    @classmethod
    def of(cls, name: str, /, *args: Any, **kwargs: Any) -> "Sb3Call":
        """Name every argument and drop the defaults, so that equal objects are stored alike."""
        parameters = CLASSES[name]
        given = dict(zip(parameters, args, strict=False), **kwargs)
        required = {key for key, (_, default) in parameters.items() if default is REQUIRED}
        if len(given) < len(args) + len(kwargs) or not required <= given.keys() <= parameters.keys():
            raise TypeError(f"{name} takes {', '.join(parameters)}")
        defaults = {key: default for key, (_, default) in parameters.items()}
        return cls(name, {key: given[key] for key in defaults if key in given and not _same(given[key], defaults[key])})

    def make(self) -> Any:
        if self.name == "VectorizedActionNoise":
            base, copies = self.arguments["base_noise"], self.arguments["n_envs"]
            values = sum(part.size for part in getattr(base, "__dict__", {}).values() if isinstance(part, np.ndarray))
            is_nested = type(base).__name__ == self.name
            if is_nested or int(copies) > MAX_NOISE_COPIES or int(copies) * values > MAX_NOISE_VALUES:
                raise ValueError("it would make too many copies of its noise")
        elif self.name in ("ConstantSchedule", "LinearSchedule"):
            if not all(isinstance(part, int | float | np.number) for part in self.arguments.values()):
                raise ValueError(f"{self.name} takes numbers")
            if self.arguments.get("end_fraction", 1) <= 0:
                raise ValueError("end_fraction should be above 0")
        elif self.name == "FloatSchedule" and isinstance(self.arguments["value_schedule"], str | type):
            raise ValueError("FloatSchedule takes a number or a schedule")
        return find_sb3_class(self.name)(**self.arguments)


def find_sb3_class(name: str) -> Any:
    return pkgutil.resolve_name(f"{_module_of(name)}:{name}")


def zoo_linear_schedule(initial_value: float | str) -> Sb3Call:
    """RL Zoo's `linear_schedule`, as SB3's class. That gives the same values, and stops at 0."""
    return Sb3Call.of("LinearSchedule", float(initial_value), 0.0, 1.0)


def as_sb3_call(value: Any) -> Sb3Call | None:
    """Return the call that makes an equal object, or None if there is none, as for a subclass."""
    module, name = type(value).__module__, type(value).__name__
    if isinstance(value, Sb3Call):
        return value
    if (module, name) == ("rl_zoo3.utils", "SimpleLinearSchedule"):
        return zoo_linear_schedule(value.initial_value)
    if name not in CLASSES or module != _module_of(name):
        return None
    if vars(value).keys() - RESET_BY_LEARN != {attribute for attribute, _ in CLASSES[name].values()}:
        return None
    if name == "VectorizedActionNoise" and not _has_equal_copies(value):
        return None
    return Sb3Call.of(name, **{key: vars(value)[attribute] for key, (attribute, _) in CLASSES[name].items()})


def is_one_gaussian(noise: Any) -> bool:
    """Whether an `action_noise` gives every env SB3's own Gaussian noise, with the same mean and sigma."""
    call = as_sb3_call(noise)
    if call and call.name == "VectorizedActionNoise":
        call = as_sb3_call(noise.base_noise)
    return call is not None and call.name == "NormalActionNoise"


def _has_equal_copies(vectorized: Any) -> bool:
    """Whether each env of a VectorizedActionNoise still has a copy of `base_noise`, of a class of SB3's."""
    base, *copies = map(as_sb3_call, [vectorized.base_noise, *vectorized.noises])
    return base is not None and all(
        copy is not None
        and copy.arguments.keys() == base.arguments.keys()
        and all(np.array_equal(part, base.arguments[key]) for key, part in copy.arguments.items())
        for copy in copies
    )


def _module_of(name: str) -> str:
    return f"stable_baselines3.common.{'noise' if name in NOISES else 'utils'}"


def _same(value: Any, default: Any) -> bool:
    return value is default or (type(value) is float and value == default)
