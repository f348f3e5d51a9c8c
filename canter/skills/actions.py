"""The actions of a policy that chooses skills. They follow from the spec alone, so an agent needs no env for them."""

from typing import Any

import numpy as np
from gymnasium import spaces

from canter.algos.registry import find_algo
from canter.config.spec import RunSpec


def skill_actions(spec: RunSpec) -> spaces.Space[Any]:
    """A skill's number. For an algorithm that selects, also the parameters of all skills, side by side."""
    assert spec.skills is not None
    skills = spec.skills.definition.skills.values()
    choice = spaces.Discrete(len(skills))
    if not find_algo(spec.algo).action_adapter:
        return choice
    bounds = np.array([(each.low, each.high) for skill in skills for each in skill.parameters.values()], np.float32)
    return spaces.Tuple([choice, *([spaces.Box(*bounds.T, dtype=np.float32)] if len(bounds) else [])])
