"""The arguments of the quadruped envs. docs/own-robot.md explains them."""

from pathlib import Path
from typing import Annotated, Any

import pydantic
from pydantic import BeforeValidator, Field, FiniteFloat

from canter.envs.legged.terrain import Area
from canter.envs.quadruped.anatomy import Axis
from canter.envs.quadruped.description import AIDA, Description

# The default weight of each reward term.
WEIGHTS = {
    "speed": 4.0,
    "turn": 1.2,
    "height": 0.2,
    "orientation": 0.5,
    "mimic": 8.0,
    "foot_lift": 0.6,
    "action_rate": 1.0,
    "energy": 0.02,
    "foot_slip": 0.05,
    "wobble": 0.02,
    "fall": 2.0,
}

Positive = Annotated[FiniteFloat, Field(gt=0)]
NonNegative = Annotated[FiniteFloat, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
# One number for all joints, three for each leg's, twelve, or some by the joint's name.
PerJoint = FiniteFloat | list[FiniteFloat] | dict[str, FiniteFloat] | None


class RobotArguments(pydantic.BaseModel, frozen=True):
    """None means that the value is worked out from the URDF."""

    urdf: Annotated[str, BeforeValidator(lambda path: str(path) if isinstance(path, Path) else path)] = AIDA
    description: Description | None = None  # a run's own copy of what `urdf` names
    locked_joints: list[str] = []
    forward: Axis | None = None
    up: Axis | None = None
    estimate_inertia: bool = False
    stance: PerJoint = None
    kp: PerJoint = None
    kd: PerJoint = None
    torque_limit: PerJoint = None
    action_range: PerJoint = None
    gait_period: Annotated[float, Field(ge=0.1, le=5)] | None = None
    step_height: Positive | None = None


class Arguments(RobotArguments, frozen=True):
    area: Area = "flat"
    max_speed: NonNegative = 1.0
    max_turn_rate: NonNegative = 1.0
    command: tuple[FiniteFloat, FiniteFloat, FiniteFloat] | None = None
    randomize: bool = True
    mass_range: Fraction = 0.2
    friction_range: Fraction = 0.5
    strength_range: Fraction = 0.15
    max_delay: Annotated[float, Field(ge=0, le=1)] = 1.0
    sensor_noise: NonNegative = 1.0
    push_speed: NonNegative = 0.4


_WEIGHT_FIELDS: dict[str, Any] = {f"{term}_weight": (FiniteFloat, weight) for term, weight in WEIGHTS.items()}
ArgumentsWithWeights = pydantic.create_model("ArgumentsWithWeights", __base__=Arguments, **_WEIGHT_FIELDS)
