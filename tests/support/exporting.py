"""An env of any spaces that notes what is done to it, policies with overrides, and a player of ONNX files."""

import copy
from typing import ClassVar

import gymnasium as gym
import numpy as np
import onnxruntime
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy

from canter.common.spaces import leaves_of

SPACES = {
    "vector": spaces.Box(np.float32([-2, 0, 5]), np.float32([2, 1, 9])),
    "doubles": spaces.Box(-3, 5, (2, 2), np.float64),
    "image": spaces.Box(0, 255, (60, 50, 3), np.uint8),
    "goal": spaces.Dict(observation=spaces.Box(-1, 1, (2,)), action=spaces.Box(-1, 1, (1,))),
    "mixed": spaces.Dict(
        place=spaces.Box(-1, 1, (2,)),
        side=spaces.Discrete(3, start=-1),
        more=spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]),
        text=spaces.Text(3),
    ),
    "controls": spaces.Box(np.float32([0, -3]), np.float32([4, 1])),
    "choice": spaces.Discrete(3),
}
DTYPES = {"float": "float32", "double": "float64"}


class Probe(gym.Env):
    calls: ClassVar[list[str]] = []

    def __init__(self, sees="vector", takes="controls"):
        self.observation_space, self.action_space = copy.deepcopy((SPACES[sees], SPACES[takes]))
        self._space = copy.deepcopy(SPACES[sees])  # wrappers may edit the public one
        self.sent = []
        self.calls.append("make")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.calls.append("reset")
        self._space.seed(seed)
        return self._space.sample(), {}

    def step(self, action):
        self.calls.append("step")
        self.sent.append(action)
        return self._space.sample(), 0.0, False, False, {}

    def close(self):
        self.calls.append("close")


gym.register("Probe-v0", Probe, max_episode_steps=14, disable_env_checker=True)


class Player:
    """Runs a file as the manual says, on a batch of three."""

    def __init__(self, path):
        self.session = onnxruntime.InferenceSession(path)
        self.feed = {}
        for each in self.session.get_inputs():
            dtype = each.type.removeprefix("tensor(").rstrip(")")
            self.feed[each.name] = np.zeros([3, *each.shape[1:]], DTYPES.get(dtype, dtype))

    def act(self, space, observation):
        for leaf in (leaf for leaf in leaves_of(space) if not isinstance(leaf.space, spaces.Text)):
            self.feed["observation/action" if leaf.name == "action" else leaf.name or "observation"][:] = leaf.of(
                observation
            )
        outputs = dict(
            zip((each.name for each in self.session.get_outputs()), self.session.run(None, self.feed), strict=True)
        )
        self.feed |= {name.removeprefix("next_"): value for name, value in outputs.items() if name.startswith("next_")}
        return outputs["action"]


class OwnRescale(gym.wrappers.RescaleAction):
    def __init__(self, env):
        super().__init__(env, -1, 1)

    def action(self, action):
        return super().action(action) / 2


def halve(env):
    return gym.wrappers.TransformAction(env, lambda action: action / 2, None)


class Biased(ActorCriticPolicy):
    """Prefers the first choice a little, which seldom shows."""

    def _get_action_dist_from_latent(self, latent_pi):
        return self.action_dist.proba_distribution(self.action_net(latent_pi) + torch.tensor([1e-3, 0, 0]))


class Branching(ActorCriticPolicy):
    def _predict(self, observation, deterministic=False):
        return super()._predict(-observation if observation[0, 0] > 1.9 else observation, deterministic)


class OwnPredict(ActorCriticPolicy):
    def predict(self, observation, *args, **kwargs):
        return super().predict(np.round(observation, 3), *args, **kwargs)
