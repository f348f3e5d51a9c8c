"""A run's skills: as its actions, or as its exploration."""

import copy
from typing import Any

from canter.agent.evaluation import own_random_streams
from canter.common.spaces import RawSpaces
from canter.config.spec import RunSpec
from canter.skills.choosing import ChooseSkills
from canter.skills.runner import SkillRunner
from canter.wrappers.base import Env


def as_the_policy_meets_it(spec: RunSpec, env: Env) -> Env:
    return ChooseSkills(env, spec) if spec.chooses_skills else env


def try_skills(spec: RunSpec, env: Env) -> None:
    """On a made-up observation, so that a map that does not fit shows itself before there is a run."""
    assert spec.skills is not None
    runner, space = SkillRunner(spec.skills, spec.commit_for, env.action_space), copy.deepcopy(env.observation_space)
    space.seed(0)
    with own_random_streams(0):
        for number in range(len(runner.skills)):
            runner.choose(number, observation := space.sample())
            runner.act(observation)


def add_look_ahead(model: Any, spec: RunSpec, env: Env) -> None:
    """Last of all, so that no noise but its own disturbs a skill."""
    from canter.skills.look_ahead import LookAhead  # scipy is slow to import

    with own_random_streams(0):
        model.explorers.append(LookAhead(spec, RawSpaces.of(env)))
