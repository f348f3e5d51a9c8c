"""SB3's actor and critic, with an action distribution that SB3 lacks."""

from abc import abstractmethod
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor, FlattenExtractor, NatureCNN
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from canter.nesting import is_nested


def stock_extractor(space: spaces.Space[Any]) -> type[BaseFeaturesExtractor]:
    """That of SB3's MultiInput, Cnn or Mlp policy, whichever suits the observations."""
    return CombinedExtractor if is_nested(space) else NatureCNN if is_image_space(space) else FlattenExtractor


class OwnDistribution(nn.Module, Distribution):
    """It is made from one output of the network."""

    _output: Tensor

    @abstractmethod
    def mode_of(self, output: Tensor) -> Tensor:
        """In plain operations, which ONNX can hold."""

    def mode(self) -> Tensor:
        return self.mode_of(self._output)

    def actions_from_params(self, output: Tensor, deterministic: bool = False) -> Tensor:
        return self.proba_distribution(output).get_actions(deterministic)

    def log_prob_from_params(self, output: Tensor) -> tuple[Tensor, Tensor]:
        actions = self.actions_from_params(output)
        return actions, self.log_prob(actions)


class OwnHeadPolicy(ActorCriticPolicy):
    """It reads observations as SB3's Mlp, Cnn or MultiInput policy would."""

    action_dist: Any
    hands_arguments_to = ActorCriticPolicy

    def __init__(
        self, observation_space: spaces.Space[Any], action_space: spaces.Box, lr_schedule: Schedule, **kwargs: Any
    ) -> None:
        if kwargs.get("use_sde"):
            raise ValueError("use_sde works only with a Gaussian over a Box of real numbers as the action space")
        kwargs.setdefault("features_extractor_class", stock_extractor(observation_space))
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)

    @abstractmethod
    def make_distribution(self) -> OwnDistribution: ...

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)
        del self.log_std
        self.action_dist = self.make_distribution()
        self.action_net = self.action_dist.proba_distribution_net(self.mlp_extractor.latent_dim_pi)
        if self.ortho_init:
            self.init_weights(self.action_net, gain=0.01)
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]

    def _get_action_dist_from_latent(self, latent_pi: Tensor) -> Distribution:
        distribution: Distribution = self.action_dist.proba_distribution(self.action_net(latent_pi))
        return distribution
