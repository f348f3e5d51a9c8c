"""Skills as the policy's actions: their action space, and the wrappers that such a policy trains in."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.vec_env import VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from canter.algos.alterations import is_from_a_library
from canter.algos.arguments import with_defaults
from canter.algos.registry import find_algo
from canter.config.spec import RunSpec
from canter.skills.replay_buffer import ACHIEVED_GOALS, PRIMITIVE_STEPS
from canter.skills.runner import SkillRunner
from canter.wrappers.base import Env, Reset, Step, Wrapper


def skill_actions(spec: RunSpec) -> spaces.Space[Any]:
    """The policy's action space: a skill's index and, for skill_ddpg, the parameters of all skills side by side."""
    assert spec.skills is not None
    skills = spec.skills.definition.skills.values()
    choice = spaces.Discrete(len(skills))
    if not find_algo(spec.algo).action_adapter:
        return choice
    bounds = np.array([(each.low, each.high) for skill in skills for each in skill.parameters.values()], np.float32)
    space = spaces.Tuple([choice, spaces.Box(*bounds.T, dtype=np.float32)] if len(bounds) else [choice])
    vars(space)["parameter_counts"] = [len(skill.parameters) for skill in skills]
    return space


def gamma_per_env_step(spec: RunSpec) -> float:
    """It is 1 for the user's own algorithm or buffer, whose update is unknown and discounts once per decision."""
    arguments = with_defaults(spec)
    if find_algo(spec.algo).own_class or not is_from_a_library(arguments.get("replay_buffer_class") or ReplayBuffer):
        return 1.0
    return float(arguments["gamma"])


class ChooseSkills(Wrapper):
    """One step runs a whole skill, and returns the discounted sum of its rewards."""

    def __init__(self, env: Env, spec: RunSpec) -> None:
        super().__init__(env)
        assert spec.skills is not None
        self.action_space = skill_actions(spec)
        self._runner = SkillRunner(spec.skills, spec.commit_for, env.action_space)
        self._gamma = gamma_per_env_step(spec)

    def reset(self, **kwargs: Any) -> Reset:
        self._observation, info = self.env.reset(**kwargs)
        return self._observation, info

    def step(self, action: Any) -> Step:
        self._runner.choose(action, self._observation)
        rewards, goals = [], []
        while True:
            self._observation, reward, terminated, truncated, info = self.env.step(self._runner.act(self._observation))
            rewards.append(float(reward))
            if isinstance(self._observation, dict) and "achieved_goal" in self._observation:
                goals.append(np.array(self._observation["achieved_goal"]))
            if terminated or truncated or not self._runner.goes_on(self._observation):
                info = info | {PRIMITIVE_STEPS: len(rewards), ACHIEVED_GOALS: goals}
                total = sum(self._gamma**time * each for time, each in enumerate(rewards))
                return self._observation, total, terminated, truncated, info


class CountPrimitiveSteps(VecEnvWrapper):
    """SB3 counts a whole skill as one step. This adds the rest, so that budgets and schedules are in env steps."""

    model: BaseAlgorithm  # set once it exists
    steps: list[Any] | None = None  # if it is a list, it gets each step's rewards, dones and infos

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        _, rewards, dones, infos = result = self.venv.step_wait()
        self.model.num_timesteps += sum(info[PRIMITIVE_STEPS] - 1 for info in infos)
        if self.steps is not None:
            self.steps.append((rewards.copy(), dones.copy(), infos))
        return result
