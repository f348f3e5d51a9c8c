"""Skills as a run's spec holds them: plain data, with their weights beside it."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue, model_validator

from canter.config.types import Count, Fraction, Frozen, Number, Positive

MOST_LEAVES = 10**6


class Parameter(Frozen):
    low: Number
    high: Number
    spread: Annotated[Number, Field(ge=0)] | None = None  # of the planner's draws around the aim


class Skill(Frozen):
    """Functions are named as module:function."""

    run: str | None = None
    function: str | None = None
    parameters: dict[str, Parameter] = {}
    aim: str | None = None
    observation: str | None = None
    action: str | None = None
    stop: str | None = None
    success: str | None = None
    memory_inputs: list[str] = ["*"]
    without_wrappers: bool = Field(default=False, exclude_if=lambda value: not value)  # its maps do their work


class SkillSet(Frozen):
    """A skill set's file."""

    skills: Annotated[dict[str, Skill], Field(min_length=1)]
    env: str | None = None
    commit_for: Count = 10
    goal_tolerance: Positive | None = None
    score: str | None = None


class PackedSkills(Frozen):
    """Its bytes go with a spec to other processes, and a checkpoint has them as a member."""

    definition: SkillSet
    agents: dict[str, dict[str, JsonValue]]  # by skill: the spec and the spaces of its run
    sha256: str
    content: bytes = Field(default=b"", exclude=True, repr=False)  # an npz of weights, statistics and any models

    def __hash__(self) -> int:
        return hash(self.sha256)


class LookAhead(Frozen):
    depth: Annotated[Count, Field(le=20)] = 3
    width: Count = 5
    least_success: Fraction = 0.5
    successor: Literal["regressor", "memory"] = "regressor"
    epsilon_start: Fraction = 0.2  # a skill runs for many steps, so at 1 the actor hardly ever acts
    epsilon_end: Fraction = 0.001
    noise_std: Annotated[Number, Field(ge=0)] = 0.1  # on the skills' actions
    models: str | None = None

    @model_validator(mode="after")
    def _fits_in_memory(self) -> "LookAhead":
        if self.width**self.depth > MOST_LEAVES:
            raise ValueError(f"width to the power depth should be at most {MOST_LEAVES:,}")
        return self
