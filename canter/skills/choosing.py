"""The env that a policy which chooses skills trains in, and the count of its primitive steps."""

from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from canter.config.spec import RunSpec
from canter.skills.actions import skill_actions
from canter.skills.replay_buffer import ACHIEVED_GOALS, PRIMITIVE_STEPS
from canter.skills.runner import SkillRunner
from canter.wrappers.base import Env, Reset, Step, Wrapper


class ChooseSkills(Wrapper):
    """A step runs one skill to its end, and pays the plain sum of the rewards."""

    def __init__(self, env: Env, spec: RunSpec) -> None:
        super().__init__(env)
        assert spec.skills is not None
        self.action_space, self._runner = (
            skill_actions(spec),
            SkillRunner(spec.skills, spec.commit_for, env.action_space),
        )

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
                return self._observation, sum(rewards), terminated, truncated, info


class CountPrimitiveSteps(VecEnvWrapper):
    """SB3 counts one for each env's step, and this adds the rest. So budgets and schedules are in the env's own."""

    model: BaseAlgorithm  # set once it exists

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        result = self.venv.step_wait()
        self.model.num_timesteps += sum(info[PRIMITIVE_STEPS] - 1 for info in result[3])
        return result
