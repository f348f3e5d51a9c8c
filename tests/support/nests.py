"""An env for any pair of spaces, with a known best action. Importing the module registers it."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from canter.common.spaces import cast_to_space, leaves_of, nest

# The first four are those that RLlib tests its own datasets with.
SPACES = {
    "dict": lambda: Dict(
        {
            "a": Dict({"aa": Box(-1, 1, (3,)), "ab": MultiDiscrete([4, 3])}),
            "b": Discrete(3),
            "c": Tuple([Box(0, 10, (2,), np.int32), Discrete(2)]),
            "d": Box(0, 3, (), np.int64),
        }
    ),
    "tuple": lambda: Tuple(
        [
            Tuple([Box(-1, 1, (2,)), Discrete(3)]),
            MultiDiscrete([4, 3]),
            Dict({"a": Box(0, 100, (), np.int32), "b": Discrete(2)}),
        ]
    ),
    "choices": lambda: MultiDiscrete([2, 3, 4]),
    "whole": lambda: Box(0, 100, (2,), np.int32),
    "odd": lambda: Dict([("z", Discrete(3, start=-1)), ("m", MultiBinary(2)), ("a", Box(2, 6, (2, 2), np.float64))]),
    "pair": lambda: Tuple([Discrete(3), Discrete(3)]),
    "reals": lambda: Box(0, 4, (2,)),
}
OBSERVATIONS = {
    "plain": lambda: Box(0, 1, (1,)),
    "nested": lambda: Dict({"inner": Tuple([Discrete(2), Box(0, 1, (2,))]), "side": Box(0, 1, (1,))}),
    "tuple": lambda: Tuple([Discrete(2), Dict({"side": Box(0, 1, (1,))})]),
}


class Nest(gym.Env):
    """Shows a side, 0 or 1. The best action has each entry a fifth of the way in from that side's bound.

    The reward is the share of entries that are right. Episodes end both ways.
    """

    def __init__(self, actions="dict", observations="plain"):
        self.action_space, self.observation_space = SPACES[actions](), OBSERVATIONS[observations]()

    def observe(self):
        self.side = int(self.np_random.integers(2))
        values = (
            cast_to_space(leaf, np.full(leaf.space.shape, self.side)) for leaf in leaves_of(self.observation_space)
        )
        return nest(self.observation_space, values)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        assert action in self.action_space, action
        target, hits = best(None, self), []
        for leaf in leaves_of(self.action_space):
            miss = np.abs(np.ravel(leaf.of(action)).astype(float) - np.ravel(leaf.of(target)))
            hits += list(miss == 0 if leaf.is_integer_valued else 1 - miss / np.ravel(leaf.bounds[1] - leaf.bounds[0]))
        return self.observe(), float(np.mean(hits)), bool(self.np_random.random() < 0.1), False, {}


def best(observation, env):
    env, values = env.unwrapped, []
    for leaf in leaves_of(env.action_space):
        low, high = leaf.bounds
        value = low + (high - low) * (0.8 if env.side else 0.2)
        values.append(cast_to_space(leaf, value.round() if leaf.is_integer_valued else value))
    return nest(env.action_space, values)


gym.register("Nest-v0", Nest, max_episode_steps=5)
