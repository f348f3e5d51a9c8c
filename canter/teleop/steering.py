"""For an env whose agent follows commands: the person gives the commands, and the agent moves the motors."""

from typing import Any

from canter.agent.agent import Agent
from canter.wrappers.base import Env, Reset, Step, Wrapper

STEPS_PER_FRAME = 3  # drawing a robot takes longer than one of its steps


def takes_commands(env: Env) -> bool:
    return env.has_wrapper_attr("command_space")


class Steered(Wrapper):
    def __init__(self, env: Env, agent: Agent) -> None:
        super().__init__(env)
        self.action_space, self._agent = env.get_wrapper_attr("command_space"), agent
        self._hold = env.get_wrapper_attr("hold_command")

    def reset(self, **kwargs: Any) -> Reset:
        self._hold((0, 0, 0))
        self._agent.reset()
        self._observation, info = self.env.reset(**kwargs)
        return self._observation, info

    def step(self, action: Any) -> Step:
        self._hold(action)
        total = 0.0
        for _ in range(STEPS_PER_FRAME):
            self._observation, reward, terminated, truncated, info = self.env.step(self._agent.act(self._observation))
            total += float(reward)
            if terminated or truncated:
                break
        return self._observation, total, terminated, truncated, info
