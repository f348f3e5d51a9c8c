"""Every algorithm. What differs between them is a field here, never a test on a name."""

from dataclasses import dataclass

import stable_baselines3 as sb3
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from canter.errors import CanterError


@dataclass(frozen=True)
class Algo:
    stock_class: type[BaseAlgorithm]
    action_spaces: tuple[type[spaces.Space], ...]
    off_policy: bool
    engine_class: str | None = None  # in canter.engine.algorithms; a name, so that JAX is imported only if used


ALGOS = {
    "ddpg": Algo(sb3.DDPG, (spaces.Box,), off_policy=True, engine_class="DDPG"),
    "td3": Algo(sb3.TD3, (spaces.Box,), off_policy=True, engine_class="TD3"),
}


def find_algo(name: str) -> Algo:
    if name not in ALGOS:
        raise CanterError(f"this Canter has no algorithm '{name}', only {', '.join(ALGOS)}.")
    return ALGOS[name]
