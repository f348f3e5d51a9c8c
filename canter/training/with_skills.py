"""A run's skills: as its actions, or as its exploration."""

import copy
from typing import Any

from gymnasium import spaces

from canter.agent.evaluation import own_random_streams
from canter.agent.skills import SkillRunner
from canter.algos.registry import find_algo
from canter.config.spec import RunSpec
from canter.errors import SettingError
from canter.pipeline.vector import RawSpaces
from canter.skills.choosing import ChooseSkills
from canter.wrappers.base import Env


def check_skills(spec: RunSpec) -> None:
    """Before any env is made."""
    algo = find_algo(spec.algo)
    if not spec.skillset:
        needs = {spec.algo: algo.needs_skills, "look_ahead": spec.look_ahead, "commit_for": spec.commit_for}
        for name in (name for name, is_given in needs.items() if is_given):
            raise SettingError(name, f"{name} needs skills. Add --skillset, with a YAML file or pick_place.")
        return
    conflicts = {"--teleop": spec.teleop, "a dataset": spec.dataset, "masks": algo.masked, "ars": algo.searches_weights}
    conflicts["asynchronous workers"] = algo.asynchronous
    if spec.look_ahead:
        if not (algo.off_policy and spaces.Box in algo.action_spaces):
            raise SettingError(
                "look_ahead", f"look_ahead explores for an actor such as ddpg, td3 or sac, not {spec.algo}."
            )
        conflicts |= {"frame_stack": (spec.frame_stack or 1) > 1, "a vec_env_wrapper": spec.vec_env_wrapper}
    elif not (algo.selects or spaces.Discrete in algo.action_spaces):
        raise SettingError(
            "skillset", f"{spec.algo} cannot choose among skills. Add --look-ahead, or use skill_ddpg or skill_dqn."
        )
    for name in (name for name, is_given in conflicts.items() if is_given):
        raise SettingError("skillset", f"{'look_ahead does' if spec.look_ahead else 'skills do'} not work with {name}.")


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
        model.explorers.append(LookAhead(spec, RawSpaces(env.observation_space, env.action_space)))
