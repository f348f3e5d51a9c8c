"""Skills as exploration: now and then, plan, and run the best path's first skill in place of the actor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from canter.algos.exploration.explorer import Explorer
from canter.algos.numpy_policy import in_unit_range
from canter.common.errors import CanterError
from canter.common.spaces import RawSpaces
from canter.config.skills import PackedSkills
from canter.config.spec import RunSpec
from canter.skills.models import SkillModel
from canter.skills.planner import Option, World, plan
from canter.skills.runner import SkillRunner, arrays_of, bind, load_skills
from canter.skills.states import GOAL, StateLayout


class LearnedWorld:
    """The planner's `World`, from the skills' models. `successor` names the model to use: regressor or memory."""

    def __init__(self, packed: PackedSkills, states: StateLayout, successor: str) -> None:
        self._skills, self._states = load_skills(packed), states
        definition = packed.definition
        if (fitted := arrays_of(packed, "models/columns")[""].tolist()) != states.names:
            raise CanterError(
                f"the skills' models were fitted to observations of {len(fitted)} numbers, which are not this env's. "
                "Fit them with canter skills fit --env, and set look_ahead.models."
            )
        self._models = [SkillModel(arrays_of(packed, f"models/skills/{skill.name}/")) for skill in self._skills]
        self._successor, self._tolerance = successor, definition.goal_tolerance or 0.0
        self._score = bind(definition.score, ("observation",)) if definition.score else None
        self._has_goals = states.slices.keys() >= {"achieved_goal", GOAL}
        if not (self._score or self._has_goals):
            raise CanterError("look-ahead needs a goal env, or a function `score` in the skill set.")

    def draw(self, state: np.ndarray, count: int) -> list[Option]:
        """The skills take turns, so that none is left out by chance."""
        observation, skills = self._states.observation(state), self._skills
        shares = np.bincount(np.resize(np.random.permutation(len(skills)), count))
        return [
            Option(number, parameters)
            for number, share in enumerate(shares.tolist())
            for parameters in (skills[number].draw(observation, share) if share else ())
        ]

    def predict(self, states: np.ndarray, options: Sequence[Option]) -> tuple[np.ndarray, np.ndarray]:
        numbers = np.array([option.skill for option in options])
        successors, chances = states.copy(), np.zeros(len(states))
        for number, model in enumerate(self._models):
            if len(rows := np.flatnonzero(numbers == number)):
                inputs = np.hstack([states[rows], np.array([options[row].parameters for row in rows.tolist()])])
                chances[rows] = model.success(inputs)
                successors[np.ix_(rows, self._states.can_change)] += getattr(model, self._successor)(inputs)
        return successors, chances

    def score(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slices, distances = self._states.slices, np.full(len(states), np.inf)
        if self._has_goals:
            distances = np.linalg.norm(states[:, slices["achieved_goal"]] - states[:, slices[GOAL]], axis=1)
        scores = -distances
        if self._score:
            scores = np.array([self._score(observation=self._states.observation(row)) for row in states], float)
        return scores, distances < self._tolerance


class LookAhead(Explorer):
    """In each env with no active skill, it plans with probability epsilon. An episode's end cancels its skill."""

    def __init__(self, spec: RunSpec, spaces: RawSpaces) -> None:
        assert spec.skills is not None
        assert spec.look_ahead is not None
        self._settings, self._states, self._actions = spec.look_ahead, StateLayout(spaces.observation), spaces.action
        self.world: World = LearnedWorld(spec.skills, self._states, self._settings.successor)
        self.runners = [SkillRunner(spec.skills, spec.commit_for, spaces.action) for _ in range(spec.n_envs)]
        self._skill_steps = self._steps = 0

    def act(self, model: OffPolicyAlgorithm, actions: np.ndarray) -> np.ndarray:
        settings, space = self._settings, model.action_space
        assert isinstance(space, Box)
        raw: Any = model._last_original_obs if model._vec_normalize_env else model._last_obs
        epsilon = np.interp(model._current_progress_remaining, (0, 1), (settings.epsilon_end, settings.epsilon_start))
        for index, runner in enumerate(self.runners):
            observation = {key: part[index] for key, part in raw.items()} if isinstance(raw, dict) else raw[index]
            if not runner.goes_on(observation) and np.random.random() < epsilon:
                state = self._states.row(observation)
                if option := plan(self.world, state, settings.depth, settings.width, settings.least_success):
                    runner.start(*option, observation)
            if runner.active:
                actions[index] = np.random.normal(in_unit_range(space, runner.act(observation)), settings.noise_std)
                self._skill_steps += 1
        self._steps += len(self.runners)
        return actions

    def after_step(self, model: OffPolicyAlgorithm, dones: np.ndarray) -> None:
        for index in dones.nonzero()[0]:
            self.runners[index].cancel()
        if self._steps >= 1000:
            model.logger.record("rollout/skill_share", self._skill_steps / self._steps)
            self._skill_steps = self._steps = 0
