"""Every algorithm, by its name or its class's path. Most facts about one follow from its class."""

import functools
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import sb3_contrib
import stable_baselines3 as sb3
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy

from canter.algos.maskable_recurrent import MaskableRecurrentPPO
from canter.algos.policies import beta, joint, vision
from canter.algos.xqc.policies import XQCPolicy
from canter.common.errors import CanterError
from canter.config.own_algos import find_algo_class, inherited_algo, is_own_algo
from canter.config.signatures import constructor_parameters

Spaces = tuple[type[spaces.Space[Any]], ...]
BOX: Spaces = (spaces.Box,)
DISCRETE: Spaces = (spaces.Discrete,)
CHOICES: Spaces = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
ALL_POLICIES = (joint.NAME, beta.NAME, *vision.NAMES)
RECURRENT_ENGINE = "canter.engine.recurrent_ppo:RecurrentPPO", "canter.algos.jax.recurrent:RecurrentAdapter"


@dataclass(frozen=True)
class Algo:
    """One algorithm.

    :param path: Its SB3 class, as `module:Class`. The constructor's arguments are its settings.
    :param action_spaces: The kinds of action space that the class takes.
    :param extra_policies: Those of Canter's own policies that it takes, beside the class's `policy_aliases`.
    :param engine: Its `Algorithm` in `canter.engine`, as `module:Class`, if it has one.
    :param adapter: The engine's adapter, as `module:Class`, if it is not the plain on-policy or off-policy one.
    :param own_class: The class, if it is the user's own. It never has an engine, which would skip its methods.
    """

    path: str
    action_spaces: Spaces
    extra_policies: tuple[str, ...] = ()
    engine: str | None = None
    adapter: str | None = None
    own_class: type[BaseAlgorithm] | None = None

    @functools.cached_property
    def model_class(self) -> type[BaseAlgorithm]:
        model_class: type[BaseAlgorithm] = self.own_class or pkgutil.resolve_name(self.path)
        return model_class

    def model_class_on_engine(self) -> type[BaseAlgorithm]:
        """Return the subclass of `model_class` whose updates run on the engine. This imports JAX."""
        from canter.algos.jax.off_policy import OffPolicyAdapter
        from canter.algos.jax.on_policy import OnPolicyAdapter

        assert self.engine is not None
        plain = OffPolicyAdapter if self.off_policy else OnPolicyAdapter
        adapter = pkgutil.resolve_name(self.adapter) if self.adapter else plain
        return adapter.around(self.model_class, pkgutil.resolve_name(self.engine))

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        """The constructor's parameters, with those that it hands on to its bases."""
        return constructor_parameters(self.model_class)

    @property
    def defaults(self) -> dict[str, Any]:
        """The constructor's arguments, with their defaults. A subclass that takes fewer still has its base's."""
        base = inherited_algo(self.own_class) if self.own_class else None
        return (ALGOS[base].defaults if base else {}) | {name: each.default for name, each in self.parameters.items()}

    @property
    def policies(self) -> dict[str, type[BasePolicy]]:
        """All policies that `policy` can name."""
        policies = dict(self.model_class.policy_aliases)
        ours: dict[str, type[BasePolicy]] = {joint.NAME: joint.JointPolicy, beta.NAME: beta.BetaPolicy}
        if vision.FUSED in self.extra_policies:
            ours |= vision.vision_policies(policies["MultiInputPolicy"])
        return policies | {name: ours[name] for name in self.extra_policies}

    def policy_for(self, prefix: str) -> str | None:
        """Return the name of its Mlp, Cnn or MultiInput policy."""
        return next((name for name in self.model_class.policy_aliases if name.startswith(prefix)), None)

    @property
    def off_policy(self) -> bool:
        return issubclass(self.model_class, OffPolicyAlgorithm)

    @property
    def recurrent(self) -> bool:
        return self._has_policy(RecurrentActorCriticPolicy)

    @functools.cached_property
    def masked(self) -> bool:
        return self._has_policy(MaskableActorCriticPolicy) or issubclass(self.model_class, MaskableRecurrentPPO)

    @functools.cached_property
    def epsilon_greedy(self) -> bool:
        return "exploration_final_eps" in self.defaults

    @property
    def searches_weights(self) -> bool:
        """Whether it scores, like ARS, whole perturbed policies. `n_envs` then counts worker processes."""
        return issubclass(self.model_class, sb3_contrib.ARS)

    @property
    def offline(self) -> bool:
        """Whether it can learn from a dataset, as MARWIL and its subclasses do."""
        return hasattr(self.model_class, "log_held_out_loss")

    @property
    def has_plain_actor_critic(self) -> bool:
        """Whether its network is that of SB3's PPO, so that `--init-from` can carry it to another such algorithm."""
        return self._has_policy(ActorCriticPolicy, MaskableActorCriticPolicy) and not self.recurrent

    @property
    def takes_layer_norm(self) -> bool:
        has_mlps = self._has_policy(sb3.td3.MlpPolicy, sb3.sac.MlpPolicy, sb3_contrib.tqc.MlpPolicy)
        return has_mlps and not self._has_policy(XQCPolicy)  # which has batch norm there

    @property
    def takes_prioritized_replay(self) -> bool:
        return self.model_class in (sb3.DQN, sb3_contrib.QRDQN)

    @property
    def action_adapter(self) -> Any:
        """The class's own `ActionAdapter`, if its actions are of a kind that SB3 lacks."""
        return getattr(self.model_class, "action_adapter", None)

    def _has_policy(self, *bases: type[BasePolicy]) -> bool:
        return any(issubclass(policy, bases) for policy in self.model_class.policy_aliases.values())


# Each also needs hyperparams/<name>.yml. `config` cannot import this table, and takes the valid names from those files.
ALGOS = {
    "a2c": Algo("stable_baselines3:A2C", BOX + CHOICES, ALL_POLICIES, "canter.engine.a2c:A2C"),
    "a3c": Algo("canter.a3c.model:A3C", BOX + DISCRETE),
    "ars": Algo("canter.algos.ars:ARS", BOX + DISCRETE),
    "bc": Algo("canter.offline.marwil:BC", BOX + CHOICES, (joint.NAME,)),
    "crossq": Algo("sb3_contrib:CrossQ", BOX, (), "canter.engine.crossq:CrossQ"),
    "ddpg": Algo("stable_baselines3:DDPG", BOX, vision.NAMES, "canter.engine.td3:TD3"),
    "dqn": Algo("stable_baselines3:DQN", DISCRETE, (), "canter.engine.dqn:DQN"),
    "marwil": Algo("canter.offline.marwil:MARWIL", BOX + CHOICES, (joint.NAME,)),
    "ppo": Algo("stable_baselines3:PPO", BOX + CHOICES, ALL_POLICIES, "canter.engine.ppo:PPO"),
    "ppo_lstm": Algo("canter.algos.recurrent:RecurrentPPO", BOX + CHOICES, (), *RECURRENT_ENGINE),
    "ppo_lstm_mask": Algo("canter.algos.maskable_recurrent:MaskableRecurrentPPO", CHOICES, (), *RECURRENT_ENGINE),
    "ppo_mask": Algo("sb3_contrib:MaskablePPO", CHOICES, (), "canter.engine.ppo:PPO"),
    "qrdqn": Algo("sb3_contrib:QRDQN", DISCRETE, (), "canter.engine.qrdqn:QRDQN"),
    "sac": Algo("stable_baselines3:SAC", BOX, vision.NAMES, "canter.engine.sac:SAC"),
    "skill_ddpg": Algo("canter.skills.selector:SkillDDPG", ()),  # its class has an `action_adapter`
    "skill_dqn": Algo("stable_baselines3:DQN", DISCRETE, (), "canter.engine.dqn:DQN"),
    "td3": Algo("stable_baselines3:TD3", BOX, vision.NAMES, "canter.engine.td3:TD3"),
    "tqc": Algo("canter.algos.tqc:TQC", BOX, vision.NAMES, "canter.engine.tqc:TQC"),
    "trpo": Algo("sb3_contrib:TRPO", BOX + CHOICES, (), "canter.engine.trpo:TRPO", "canter.algos.jax.trpo:TRPOAdapter"),
    "xqc": Algo("canter.algos.xqc.model:XQC", BOX, (), "canter.engine.xqc:XQC"),
}


def algos_where(test: Callable[[Algo], object]) -> str:
    """List the algorithms that pass the test, for a message. This imports all of them."""
    return ", ".join(name for name, algo in ALGOS.items() if test(algo))


def find_algo(name: str) -> Algo:
    if is_own_algo(name):
        return _own_algo(name, find_algo_class(name))
    if name not in ALGOS:
        raise CanterError(f"this Canter has no algorithm '{name}', only {', '.join(ALGOS)}.")
    return ALGOS[name]


@functools.lru_cache(64)
def _own_algo(name: str, model_class: type[BaseAlgorithm]) -> Algo:
    """Its constructor is left to judge the action space, since a subclass may take more kinds than its base."""
    base = ALGOS.get(inherited_algo(model_class) or "")
    has_stock_policies = base and model_class.policy_aliases == base.model_class.policy_aliases
    return Algo(name, BOX + CHOICES, base.extra_policies if base and has_stock_policies else (), own_class=model_class)
