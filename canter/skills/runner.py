"""Loads a set's skills and runs them, for training, for a trained agent and for look-ahead alike."""

import copy
import functools
import inspect
import io
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from canter.agent.agent import Agent, agent_from_checkpoint
from canter.agent.evaluation import isolated_seed
from canter.common.errors import CanterError
from canter.common.space_json import space_from_json
from canter.common.spaces import RawSpaces, cast_to_space, describe, leaves_of, nest
from canter.config.classes import find_function
from canter.config.skills import PackedSkills, Skill
from canter.config.spec import RunSpec
from canter.runs.checkpoint import Checkpoint

WHILE_RUNNING = ("observation", "parameters", "start")
# The arguments that each of a skill's functions may take.
ARGUMENTS = {
    "function": WHILE_RUNNING,
    "aim": ("observation",),
    "observation": WHILE_RUNNING,
    "action": ("action", *WHILE_RUNNING),
    "stop": WHILE_RUNNING,
    "success": WHILE_RUNNING,
}


def bind(name: str, offered: tuple[str, ...]) -> Callable[..., Any]:
    """Import a function, and wrap it so that it is passed only those `offered` arguments that it declares.

    It must declare at least one, or else a downloaded run could call any function at all.
    """
    function = find_function(name)
    try:
        wanted = [each for each in offered if each in inspect.signature(function).parameters]
        inspect.signature(function).bind(**dict.fromkeys(wanted))
    except (TypeError, ValueError):
        wanted = []
    if not wanted:
        raise CanterError(f"{name} should take one or more of these, by name: {', '.join(offered)}.")
    return lambda **given: function(**{each: given[each] for each in wanted})


def arrays_of(packed: PackedSkills, prefix: str) -> dict[str, np.ndarray]:
    """The packed arrays whose names start with `prefix`, with that prefix removed."""
    with np.load(io.BytesIO(packed.content), allow_pickle=False) as arrays:
        return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


class LoadedSkill:
    def __init__(self, name: str, definition: Skill, agent: Agent | None) -> None:
        self.name, self.definition, self.agent = name, definition, agent
        self.functions = {
            role: bind(path, ARGUMENTS[role]) for role in ARGUMENTS if (path := getattr(definition, role))
        }
        bounds = [(each.low, each.high) for each in definition.parameters.values()]
        self.low, self.high = np.reshape(bounds, (-1, 2)).T

    def aim(self, observation: Any) -> np.ndarray:
        """The skill's parameters for when the policy does not choose them."""
        if "aim" not in self.functions:
            return np.asarray((self.low + self.high) / 2)
        aim = np.ravel(self.functions["aim"](observation=observation))
        if aim.shape != self.low.shape:
            raise CanterError(f"{self.definition.aim} gave {len(aim)} numbers, and {self.name} has {len(self.low)}.")
        return np.asarray(aim.clip(self.low, self.high))

    def draw(self, observation: Any, count: int) -> np.ndarray:
        """Sample parameters uniformly: each within its `spread` of the aim, or else within its bounds."""
        parameters = self.definition.parameters.values()
        spreads = np.array([np.inf if each.spread is None else each.spread for each in parameters])
        aim = self.aim(observation)
        low, high = np.maximum(aim - spreads, self.low), np.minimum(aim + spreads, self.high)
        return low + (high - low) * np.random.random((count, len(aim)))


@functools.lru_cache(4)
def load_skills(packed: PackedSkills) -> list[LoadedSkill]:
    skills = packed.definition.skills.items()
    return [LoadedSkill(name, skill, _load_agent(packed, name) if skill.run else None) for name, skill in skills]


def _load_agent(packed: PackedSkills, name: str) -> Agent:
    about: Any = packed.agents[name]
    weights = {key: torch.from_numpy(array) for key, array in arrays_of(packed, f"weights/{name}/").items()}
    raw = RawSpaces(*(space_from_json(about[f"{role}_space"]) for role in RawSpaces._fields))
    spec, statistics = RunSpec.model_validate(about["spec"]), arrays_of(packed, f"statistics/{name}/")
    with isolated_seed(0):
        return agent_from_checkpoint(Checkpoint(Path(f"the skill {name}"), spec, 0, raw, statistics, weights, 0.0))


class SkillRunner:
    """Runs one skill at a time in one env. A skill ends at its `stop` function, or after `commit_for` steps."""

    def __init__(self, packed: PackedSkills, commit_for: int | None, actions: spaces.Space[Any]) -> None:
        self.skills = load_skills(packed)
        self._commit_for = commit_for or packed.definition.commit_for
        self._space = actions
        self._agents = [copy.copy(skill.agent) for skill in self.skills]  # so that each has its own stack and state
        self._offsets = [0, *itertools.accumulate(len(skill.low) for skill in self.skills)]
        self._leaves = [(leaf, leaf.bounds) for leaf in leaves_of(actions)]
        self.active: LoadedSkill | None = None

    def choose(self, choice: Any, observation: Any) -> None:
        """Start the skill that the policy chose. `choice` is a member of `skill_actions`."""
        number = int(choice[0] if isinstance(choice, tuple) else choice)
        if isinstance(choice, tuple) and len(choice) > 1:
            self.start(number, choice[1][self._offsets[number] : self._offsets[number + 1]], observation)
        else:
            self.start(number, self.skills[number].aim(observation), observation)

    def start(self, number: int, parameters: np.ndarray, observation: Any) -> None:
        self.active, self._agent, self._steps = self.skills[number], self._agents[number], 0
        self._context = {"parameters": parameters, "start": copy.deepcopy(observation)}
        if self._agent:
            self._agent.reset()

    def cancel(self) -> None:
        self.active = None

    def goes_on(self, observation: Any) -> bool:
        """End the active skill if it is due to end, and return whether one is still active."""
        if self.active and (self._steps >= self._commit_for or self.passes("stop", observation)):
            self.active = None
        return self.active is not None

    def passes(self, test: str, observation: Any) -> bool:
        """Call the active skill's "stop" or "success" function. A missing one counts as False."""
        function = self.active.functions.get(test) if self.active else None
        return bool(function and function(observation=observation, **self._context))

    def act(self, observation: Any) -> Any:
        assert self.active is not None
        functions = self.active.functions
        self._steps += 1
        seen = observation
        if "observation" in functions:
            seen = functions["observation"](observation=observation, **self._context)
        try:
            action = self._agent.act(seen) if self._agent else functions["function"](observation=seen, **self._context)
        except CanterError as error:
            raise CanterError(f"the skill {self.active.name} does not fit what it is shown: {error}") from None
        if "action" in functions:
            action = functions["action"](action=action, observation=observation, **self._context)
        try:
            parts = []
            for leaf, bounds in self._leaves:
                parts.append(cast_to_space(leaf, np.reshape(leaf.of(action), leaf.space.shape).clip(*bounds)))
            return nest(self._space, parts)
        except (ValueError, TypeError, LookupError):
            needed = f"The task takes {describe(self._space)}: give the skill an `action` function that makes one"
            raise CanterError(f"the skill {self.active.name} gave the action {action!r}. {needed}.") from None
