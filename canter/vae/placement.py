"""Decides where among an env's wrappers the encoder goes, and which of those wrappers it replaces."""

import gymnasium as gym
from gymnasium.wrappers import FlattenObservation, GrayscaleObservation, NormalizeObservation, ResizeObservation
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3.common.env_util import is_wrapped

from canter.common.images import images_in
from canter.config.classes import class_of
from canter.config.settings import ClassCall
from canter.config.spec import RunSpec
from canter.vae.loading import cached_vae
from canter.wrappers.base import Env

NEEDING_VECTORS = (TimeFeatureWrapper, NormalizeObservation, FlattenObservation)
SHRINKING = (ResizeObservation, GrayscaleObservation)


def split_wrappers_at_encoder(spec: RunSpec) -> tuple[list[ClassCall], list[ClassCall]]:
    """Split the wrappers into those before and after the encoder. It goes before the first that needs vectors."""
    for index, call in enumerate(spec.env_wrapper):
        kind = class_of("env_wrapper", call.path, gym.Wrapper)
        if getattr(kind, "needs_vectors", False) or issubclass(kind, NEEDING_VECTORS):
            return spec.env_wrapper[:index], spec.env_wrapper[index:]
    return spec.env_wrapper, []


def is_left_out(call: ClassCall, spec: RunSpec, observations: gym.Space[object]) -> bool:
    """Whether to skip a wrapper that shrinks images for a CNN, since the encoder takes them as they are."""
    if spec.encoder is None or not issubclass(class_of("env_wrapper", call.path, gym.Wrapper), SHRINKING):
        return False
    shape = cached_vae(spec.encoder.content).config.frame_shape
    return any(layout.shape == shape for layout in images_in(observations).values())


def wrappers_in_use(spec: RunSpec, env: Env) -> list[ClassCall]:
    """The spec's wrappers, without those that `is_left_out` skipped in this env."""
    kinds = [(call, class_of("env_wrapper", call.path, gym.Wrapper)) for call in spec.env_wrapper]
    return [call for call, kind in kinds if not issubclass(kind, SHRINKING) or is_wrapped(env, kind)]
