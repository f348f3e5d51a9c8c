"""Which encoder a spec means, and where among its wrappers that goes."""

import functools

import gymnasium as gym
from gymnasium.wrappers import FlattenObservation, GrayscaleObservation, NormalizeObservation, ResizeObservation
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3.common.env_util import is_wrapped

from canter.common.images import Shape, images_in
from canter.config.classes import class_of
from canter.config.spec import ClassCall, RunSpec
from canter.vae import storage
from canter.vae.network import Design, Vae
from canter.wrappers.base import Env

OTHERS_THAT_NEED_VECTORS = (TimeFeatureWrapper, NormalizeObservation, FlattenObservation)
SHRINKING = (ResizeObservation, GrayscaleObservation)


def around_encoder(spec: RunSpec) -> tuple[list[ClassCall], list[ClassCall]]:
    """The wrappers before it and after it. It goes last, or before the first that needs vectors."""
    for index, call in enumerate(spec.env_wrapper):
        kind = class_of("env_wrapper", call.path, gym.Wrapper)
        if getattr(kind, "needs_vectors", False) or issubclass(kind, OTHERS_THAT_NEED_VECTORS):
            return spec.env_wrapper[:index], spec.env_wrapper[index:]
    return spec.env_wrapper, []


def is_left_out(call: ClassCall, spec: RunSpec, observations: gym.Space[object]) -> bool:
    """A preset may shrink images for a CNN. An encoder that was trained on them as they are does its own."""
    if spec.encoder is None or not issubclass(class_of("env_wrapper", call.path, gym.Wrapper), SHRINKING):
        return False
    shape = _loaded(spec.encoder.content).design.frame_shape
    return any(layout.shape == shape for layout in images_in(observations).values())


def wrappers_in_use(spec: RunSpec, env: Env) -> list[ClassCall]:
    """The spec's, less those that were left out of its env."""
    kinds = [(call, class_of("env_wrapper", call.path, gym.Wrapper)) for call in spec.env_wrapper]
    return [call for call, kind in kinds if not issubclass(kind, SHRINKING) or is_wrapped(env, kind)]


def vae_of(spec: RunSpec, shape: Shape) -> Vae:
    """Random features have the design of the encoder that is given, or else the usual one for the env's frames."""
    given = spec.encoder and _loaded(spec.encoder.content)
    if given and not (spec.random_features and given.design.training):
        return given
    return Vae.untrained(given.design if given else Design.for_frames(shape), spec.seeds.train).requires_grad_(False)


@functools.lru_cache(1)
def _loaded(content: bytes) -> Vae:
    """A process's envs share it."""
    return storage.from_bytes(content)
