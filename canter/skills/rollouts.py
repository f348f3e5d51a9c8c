"""Tries each skill in its task, from the kinds of state in which a planner would consider it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from canter.common.errors import CanterError
from canter.skills.runner import SkillRunner
from canter.skills.states import States
from canter.wrappers.base import Env

# Before a skill starts: the chance of some random actions, as an exploring actor's would be, and the most of them.
WANDERING, MOST_WANDERED = 0.3, 4
MOST_CUT_SHORT = 200
UNAIMED = 0.3  # the chance that parameters are drawn from their whole range


class Trials(NamedTuple):
    """Of one skill, a row for each."""

    starts: np.ndarray
    parameters: np.ndarray
    ends: np.ndarray
    successes: np.ndarray


def roll_out(
    env: Env, runner: SkillRunner, count: int, seed: int, after_trial: Callable[[], None]
) -> tuple[list[Trials], int]:
    """`count` trials of each skill, and the env steps that they took. Skills follow each other within an episode."""
    states, skills = States(env.observation_space), runner.skills
    rows: list[list[tuple[np.ndarray, np.ndarray, np.ndarray, bool]]] = [[] for _ in skills]
    env.action_space.seed(seed)
    cut_short = np.zeros(len(skills), int)  # in a row
    (observation, _), steps, has_ended, number = env.reset(seed=seed), 0, False, -1
    while min(map(len, rows)) < count:
        if cut_short[number] > MOST_CUT_SHORT:
            raise CanterError(f"episodes end before {skills[number].name} does. Lower --commit-for.")
        for _ in range(np.random.randint(1, MOST_WANDERED + 1) if np.random.random() < WANDERING else 0):
            if not has_ended:
                observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
                steps, has_ended = steps + 1, terminated or truncated
        if has_ended:
            (observation, _), has_ended, number = env.reset(), False, -1
        # Often the next in the file, or a skill that needs two others before it would seldom be seen to succeed.
        number = (number + 1) % len(skills) if np.random.random() < 0.5 else np.random.randint(len(skills))
        skill, start = skills[number], states.row(observation)
        is_aimed = np.random.random() > UNAIMED
        parameters: Any = skill.draw(observation, 1)[0] if is_aimed else np.random.uniform(skill.low, skill.high)
        runner.start(number, parameters, observation)
        test = "success" if "success" in skill.functions else "stop"
        while True:
            observation, _, terminated, truncated, info = env.step(runner.act(observation))
            steps, has_ended = steps + 1, terminated or truncated
            has_succeeded = test not in skill.functions or runner.passes(test, observation)
            is_over = not runner.goes_on(observation)
            if has_ended or is_over:
                break
        has_succeeded |= bool(terminated and info.get("is_success"))  # it solved the task on its way
        # One that the time limit cut short says nothing.
        cut_short[number] = 0 if is_over or terminated else cut_short[number] + 1
        if not cut_short[number] and len(rows[number]) < count:
            rows[number].append((start, parameters, states.row(observation), has_succeeded))
            after_trial()
    return [Trials(*(np.array(column) for column in zip(*each, strict=True))) for each in rows], steps
