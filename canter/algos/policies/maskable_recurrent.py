"""Adds action masks to any of sb3-contrib's recurrent policies. The weights stay those of the policy without masks."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from sb3_contrib.common.maskable.distributions import MaybeMasks, make_masked_proba_distribution
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from torch import Tensor


class MaskableRecurrentPolicy(RecurrentActorCriticPolicy):
    """Its methods take sb3-contrib's arguments, and `action_masks` by name, in MaskablePPO's format."""

    _masks: MaybeMasks = None  # during a call

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.action_dist: Any = make_masked_proba_distribution(self.action_space)

    def forward(self, *args: Any, action_masks: MaybeMasks = None, **kwargs: Any) -> Any:
        with self._masking(action_masks):
            return super().forward(*args, **kwargs)

    def get_distribution(self, *args: Any, action_masks: MaybeMasks = None, **kwargs: Any) -> Any:
        with self._masking(action_masks):
            return super().get_distribution(*args, **kwargs)

    def evaluate_actions(  # type: ignore[override]
        self, obs: Tensor, actions: Tensor, lstm_states: Any, episode_starts: Tensor, action_masks: MaybeMasks = None
    ) -> Any:
        """A minibatch of the rollout buffer brings its masks along in its `lstm_states`."""
        with self._masking(getattr(lstm_states, "action_masks", None) if action_masks is None else action_masks):
            return super().evaluate_actions(obs, actions, lstm_states, episode_starts)

    def predict(self, *args: Any, action_masks: MaybeMasks = None, **kwargs: Any) -> Any:
        with self._masking(action_masks):
            return super().predict(*args, **kwargs)

    def _predict(self, *args: Any, action_masks: MaybeMasks = None, **kwargs: Any) -> Any:
        with self._masking(action_masks):
            return super()._predict(*args, **kwargs)

    def _get_action_dist_from_latent(self, latent_pi: Tensor) -> Any:
        distribution = self.action_dist.proba_distribution(self.action_net(latent_pi))
        if self._masks is not None:
            distribution.apply_masking(self._masks)
        return distribution

    @contextlib.contextmanager
    def _masking(self, masks: MaybeMasks) -> Iterator[None]:
        """sb3-contrib's methods call each other without masks, so an inner call keeps those of the outer one."""
        outer = self._masks
        vars(self)["_masks"] = outer if masks is None else masks
        try:
            yield
        finally:
            vars(self)["_masks"] = outer


@functools.cache
def with_masks(policy_class: type[RecurrentActorCriticPolicy]) -> type[MaskableRecurrentPolicy]:
    """Return the subclass of a recurrent policy that takes action masks.

    :param policy_class: One of sb3-contrib's recurrent policies, or the user's subclass of one.
    """
    if issubclass(policy_class, MaskableRecurrentPolicy):
        return policy_class
    return type(policy_class.__name__, (MaskableRecurrentPolicy, policy_class), {"__module__": __name__})
