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

from canter.common.spaces import is_nested, leaves_of

SHORTEST_SIDE_FOR_SB3 = 36  # of its CNN's images


def is_small_image(space: Any) -> bool:
    """Tell whether an image, with its channels first, is too small for SB3's CNN."""
    return is_image_space(space) and min(space.shape[1:]) < SHORTEST_SIDE_FOR_SB3


def has_small_image(space: spaces.Space[Any]) -> bool:
    return any(is_small_image(leaf.space) for leaf in leaves_of(space))


class SmallImageExtractor(CombinedExtractor):
    """SB3's extractor for a Dict, which here flattens each image that is too small for its CNN."""

    def __init__(
        self, observation_space: spaces.Dict, cnn_output_dim: int = 256, normalized_image: bool = False
    ) -> None:
        parts = observation_space.items()
        flat = [(key, spaces.flatten_space(part) if is_small_image(part) else part) for key, part in parts]
        super().__init__(spaces.Dict(flat), cnn_output_dim, normalized_image)
        self._features_dim = int(self._features_dim)  # torch's LSTM refuses the NumPy number of a MultiDiscrete


def stock_extractor(space: spaces.Space[Any]) -> type[BaseFeaturesExtractor]:
    """Return the extractor of SB3's MultiInput, Cnn or Mlp policy, whichever suits the observations."""
    if is_nested(space):
        return SmallImageExtractor if has_small_image(space) else CombinedExtractor
    return NatureCNN if is_image_space(space) and not is_small_image(space) else FlattenExtractor


class OwnDistribution(nn.Module, Distribution):
    """A distribution that is made from one output of the network."""

    _output: Tensor

    @abstractmethod
    def mode_of(self, output: Tensor) -> Tensor:
        """Compute the most likely action in plain operations, which ONNX can hold."""

    def mode(self) -> Tensor:
        return self.mode_of(self._output)

    def actions_from_params(self, output: Tensor, deterministic: bool = False) -> Tensor:
        return self.proba_distribution(output).get_actions(deterministic)

    def log_prob_from_params(self, output: Tensor) -> tuple[Tensor, Tensor]:
        actions = self.actions_from_params(output)
        return actions, self.log_prob(actions)


class OwnHeadPolicy(ActorCriticPolicy):
    """A policy with an `OwnDistribution`. It reads observations as SB3's Mlp, Cnn or MultiInput policy would."""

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
