"""The settings of skills, as a spec holds them. docs/skills.md describes each field."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue, model_validator

from canter.config.types import Count, Fraction, Frozen, Number, Positive

MAX_LEAVES = 10**6


class Parameter(Frozen):
    low: Number
    high: Number
    spread: Annotated[Number, Field(ge=0)] | None = None  # how far from the skill's `aim` the planner samples


class Skill(Frozen):
    """One skill: a trained `run` or a scripted `function`. Functions are named as `module:function`."""

    run: str | None = None
    function: str | None = None
    parameters: dict[str, Parameter] = {}
    aim: str | None = None
    observation: str | None = None
    action: str | None = None
    stop: str | None = None
    success: str | None = None
    memory_inputs: list[str] = ["*"]
    without_wrappers: bool = Field(default=False, exclude_if=lambda value: not value)  # its functions replace them


class SkillSet(Frozen):
    """The contents of a skill set's YAML file."""

    skills: Annotated[dict[str, Skill], Field(min_length=1)]
    env: str | None = None
    commit_for: Count = 10
    goal_tolerance: Positive | None = None
    score: str | None = None


class PackedSkills(Frozen):
    """A skill set with its weights. `content` is pickled with the spec, and is a member of each checkpoint."""

    definition: SkillSet
    agents: dict[str, dict[str, JsonValue]]  # by skill: the spec and the spaces of its run
    sha256: str
    content: bytes = Field(default=b"", exclude=True, repr=False)  # an npz of weights, statistics and any models

    def __hash__(self) -> int:
        return hash(self.sha256)


class LookAhead(Frozen):
    """The planner that explores with skills.

    :param depth: The number of skills in a plan.
    :param width: The number of skills that are sampled at each node of the search tree.
    :param least_success: The predicted probability of success below which a branch is pruned.
    :param successor: The model that predicts where a skill ends.
    :param epsilon_start: The probability of planning at the start of the run. It falls linearly to `epsilon_end`.
    :param noise_std: The standard deviation of Gaussian noise on the skills' actions.
    :param models: The folder that `canter skills fit` wrote, if not the skill set's own.
    """

    depth: Annotated[Count, Field(le=20)] = 3
    width: Count = 5
    least_success: Fraction = 0.5
    successor: Literal["regressor", "memory"] = "regressor"
    epsilon_start: Fraction = 0.2  # a skill lasts many steps, so at 1 the actor would hardly ever act
    epsilon_end: Fraction = 0.001
    noise_std: Annotated[Number, Field(ge=0)] = 0.1
    models: str | None = None

    @model_validator(mode="after")
    def _fits_in_memory(self) -> "LookAhead":
        if self.width**self.depth > MAX_LEAVES:
            raise ValueError(f"width to the power depth should be at most {MAX_LEAVES:,}")
        return self
