"""Tries each skill in its task, from the kinds of state in which a planner would consider it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from canter.common.errors import CanterError
from canter.skills.runner import SkillRunner
from canter.skills.states import StateLayout
from canter.wrappers.base import Env

RANDOM_START_CHANCE, MAX_RANDOM_ACTIONS = 0.3, 4  # some trials follow random actions, as an exploring actor's would
UNAIMED_CHANCE = 0.3  # of drawing the parameters from their whole range
MAX_TRUNCATED = 200  # trials in a row


class Trials(NamedTuple):
    """The trials of one skill. Each array has a row for each trial."""

    starts: np.ndarray
    parameters: np.ndarray
    ends: np.ndarray
    successes: np.ndarray


def run_trials(
    env: Env, runner: SkillRunner, count: int, seed: int, after_trial: Callable[[], None]
) -> tuple[list[Trials], int]:
    """Return `count` trials of each skill, and the env steps taken. Skills follow each other within an episode."""
    states, skills = StateLayout(env.observation_space), runner.skills
    rows: list[list[tuple[np.ndarray, np.ndarray, np.ndarray, bool]]] = [[] for _ in skills]
    env.action_space.seed(seed)
    truncations = np.zeros(len(skills), int)
    observation, _ = env.reset(seed=seed)
    steps, has_ended, number = 0, False, -1
    while min(map(len, rows)) < count:
        if truncations[number] > MAX_TRUNCATED:
            raise CanterError(f"episodes end before {skills[number].name} does. Lower --commit-for.")
        random_actions = np.random.randint(1, MAX_RANDOM_ACTIONS + 1) if np.random.random() < RANDOM_START_CHANCE else 0
        for _ in range(random_actions):
            if not has_ended:
                observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
                steps, has_ended = steps + 1, terminated or truncated
        if has_ended:
            observation, _ = env.reset()
            number = -1
        # Often take the next skill in the file. Otherwise one that needs two others before it would seldom succeed.
        number = (number + 1) % len(skills) if np.random.random() < 0.5 else np.random.randint(len(skills))
        skill, start = skills[number], states.row(observation)
        is_aimed = np.random.random() > UNAIMED_CHANCE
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
        # A trial that the time limit truncated is dropped.
        truncations[number] = 0 if is_over or terminated else truncations[number] + 1
        if not truncations[number] and len(rows[number]) < count:
            rows[number].append((start, parameters, states.row(observation), has_succeeded))
            after_trial()
    return [Trials(*(np.array(column) for column in zip(*each, strict=True))) for each in rows], steps
