"""Every algorithm. What differs between them is a field here, never a test on a name."""

from dataclasses import dataclass
from typing import Any

import sb3_contrib
import stable_baselines3 as sb3
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from canter.algos import beta, joint, vision
from canter.algos.a3c.model import A3C
from canter.algos.ars import ARS
from canter.algos.marwil import BC, MARWIL
from canter.algos.prioritized import PrioritizedDQN
from canter.algos.recurrent import RecurrentPPO
from canter.algos.selector import SkillDDPG
from canter.errors import CanterError

Spaces = tuple[type[spaces.Space[Any]], ...]
CONTINUOUS: Spaces = (spaces.Box,)
ONE_CHOICE: Spaces = (spaces.Discrete,)
CHOICES: Spaces = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


@dataclass(frozen=True)
class Algo:
    stock_class: type[BaseAlgorithm]
    action_spaces: Spaces
    off_policy: bool = False
    recurrent: bool = False
    masked: bool = False
    epsilon_greedy: bool = False
    # It scores whole perturbed policies: `n_envs` counts worker processes, and `weights` is what it learns.
    searches_weights: bool = False
    asynchronous: bool = False  # a process for each of `n_envs` learns, and one more evaluates
    has_engine: bool = False
    joint: bool = False  # it takes JointPolicy, whose zips need Canter to open
    beta: bool = False  # likewise BetaPolicy
    fuses: bool = False  # and the policies for a state with pictures
    hands_over: bool = False  # its network is SB3's plain actor and critic, which `--init-from` can carry
    offline: bool = False  # it takes a dataset
    online: bool = True
    learns_values: bool = True
    takes_layer_norm: bool = False
    prioritized_class: type[BaseAlgorithm] | None = None
    needs_skills: bool = False
    selects: bool = False  # its action is a choice with parameters

    @property
    def policies(self) -> dict[str, type[BasePolicy]]:
        stock = self.stock_class.policy_aliases
        return (
            stock
            | ({joint.NAME: joint.JointPolicy} if self.joint else {})
            | ({beta.NAME: beta.BetaPolicy} if self.beta else {})
            | (vision.vision_policies(stock["MultiInputPolicy"]) if self.fuses else {})
        )

    def engine_class(self) -> Any:
        from canter.engine import off_policy_models, on_policy_models  # importing JAX takes a second

        return getattr(off_policy_models if self.off_policy else on_policy_models, self.stock_class.__name__)

    def policy_for(self, prefix: str) -> str | None:
        """The name of its Mlp, Cnn or MultiInput policy."""
        return next((name for name in self.stock_class.policy_aliases if name.startswith(prefix)), None)


ALGOS = {
    "a2c": Algo(sb3.A2C, CONTINUOUS + CHOICES, has_engine=True, joint=True, beta=True, fuses=True, hands_over=True),
    "a3c": Algo(A3C, CONTINUOUS + ONE_CHOICE, recurrent=True, asynchronous=True),
    "ars": Algo(ARS, CONTINUOUS + ONE_CHOICE, searches_weights=True),
    "bc": Algo(BC, CONTINUOUS + CHOICES, joint=True, hands_over=True, offline=True, online=False, learns_values=False),
    "crossq": Algo(sb3_contrib.CrossQ, CONTINUOUS, off_policy=True),
    "ddpg": Algo(sb3.DDPG, CONTINUOUS, off_policy=True, has_engine=True, fuses=True, takes_layer_norm=True),
    "dqn": Algo(
        sb3.DQN, ONE_CHOICE, off_policy=True, epsilon_greedy=True, has_engine=True, prioritized_class=PrioritizedDQN
    ),
    "marwil": Algo(MARWIL, CONTINUOUS + CHOICES, joint=True, hands_over=True, offline=True),
    "ppo": Algo(sb3.PPO, CONTINUOUS + CHOICES, has_engine=True, joint=True, beta=True, fuses=True, hands_over=True),
    "ppo_lstm": Algo(RecurrentPPO, CONTINUOUS + CHOICES, recurrent=True),
    "ppo_mask": Algo(sb3_contrib.MaskablePPO, CHOICES, masked=True, hands_over=True),
    "qrdqn": Algo(sb3_contrib.QRDQN, ONE_CHOICE, off_policy=True, epsilon_greedy=True),
    "sac": Algo(sb3.SAC, CONTINUOUS, off_policy=True, has_engine=True, fuses=True, takes_layer_norm=True),
    "skill_ddpg": Algo(SkillDDPG, (), off_policy=True, takes_layer_norm=True, selects=True),
    "skill_dqn": Algo(
        sb3.DQN,
        ONE_CHOICE,
        off_policy=True,
        epsilon_greedy=True,
        has_engine=True,
        prioritized_class=PrioritizedDQN,
        needs_skills=True,
    ),
    "td3": Algo(sb3.TD3, CONTINUOUS, off_policy=True, has_engine=True, fuses=True, takes_layer_norm=True),
    "tqc": Algo(sb3_contrib.TQC, CONTINUOUS, off_policy=True, has_engine=True, fuses=True, takes_layer_norm=True),
    "trpo": Algo(sb3_contrib.TRPO, CONTINUOUS + CHOICES, hands_over=True),
}


def algos_with(field: str) -> str:
    """For messages."""
    return ", ".join(name for name, algo in ALGOS.items() if getattr(algo, field))


def find_algo(name: str) -> Algo:
    if name not in ALGOS:
        raise CanterError(f"this Canter has no algorithm '{name}', only {', '.join(ALGOS)}.")
    return ALGOS[name]
