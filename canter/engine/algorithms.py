"""SB3's classes with the engine inside. They take the same arguments and save the same zips."""

from collections.abc import Callable
from typing import Any

import numpy as np
import stable_baselines3 as sb3

from canter.engine import td3
from canter.engine.bridge import TorchLearner, layers_of
from canter.engine.model import TorchModule
from canter.engine.networks import NumpyMlp
from canter.engine.off_policy import OffPolicyEngine


class TD3(OffPolicyEngine, sb3.TD3):
    actor: Any = TorchModule()
    actor_target: Any = TorchModule()
    critic: Any = TorchModule()
    critic_target: Any = TorchModule()

    _update = td3.update

    @property
    def _activation(self) -> str:
        return str(vars(self)["policy"].activation_fn.__name__)

    def _find_torch_learners(self) -> dict[str, TorchLearner]:
        critics, targets = (list(map(layers_of, critic.q_networks)) for critic in (self.critic, self.critic_target))
        return {
            "actor": TorchLearner(layers_of(self.actor.mu), layers_of(self.actor_target.mu), self.actor.optimizer),
            "critic": TorchLearner(critics, targets, self.critic.optimizer),
        }

    def _design_and_rates(self, learning_rate: float) -> tuple[td3.Design, td3.Rates]:
        design = td3.Design(self._activation, self._torch_learners["actor"].adam, self._torch_learners["critic"].adam)
        rates: Any = (learning_rate, self.tau, self.target_policy_noise, self.target_noise_clip, self.policy_delay)
        return design, td3.Rates(*rates)

    def _copy_actor(self) -> Callable[[np.ndarray], np.ndarray]:
        network = NumpyMlp(self._learners["actor"].params, self._activation)
        return lambda observations: np.tanh(network(observations))


class DDPG(TD3, sb3.DDPG):
    pass
