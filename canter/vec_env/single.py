"""Makes one `gym.Env` with its Monitor and the spec's wrappers."""

import functools
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import RecordEpisodeStatistics
from stable_baselines3.common.atari_wrappers import ClipRewardEnv, EpisodicLifeEnv
from stable_baselines3.common.env_util import is_wrapped, unwrap_wrapper
from stable_baselines3.common.monitor import Monitor

from canter.config.classes import instantiate
from canter.config.env_lookup import family_of
from canter.config.features import Feature, Wrap, features_of
from canter.config.spec import RunSpec
from canter.vec_env.frame_tap import FrameTap
from canter.vec_env.monitor import RunMonitor
from canter.vec_env.native.batch import Batch
from canter.vec_env.native.views import AgentsView, OneOfBatch
from canter.vec_env.outermost import Outermost
from canter.vec_env.sources import Borrowed, Source
from canter.vec_env.unseen_frames import skip_unseen_frames
from canter.wrappers.base import Env


def make_env(spec: RunSpec, /, **env_kwargs: Any) -> Env:
    """Make the spec's env with its wrappers. `env_kwargs` override the spec's."""
    return _build(spec, env_kwargs)


def make_tapped_env(
    spec: RunSpec, env_kwargs: dict[str, Any] | None = None, innermost: Wrap = lambda env: env
) -> tuple[Env, FrameTap]:
    """Make the env as `make_env` does, with a FrameTap in it. `innermost` wraps the bare env, below the Monitor."""
    env = _build(spec, env_kwargs or {}, innermost, taps_frames=True)
    tap = unwrap_wrapper(env, FrameTap)
    assert isinstance(tap, FrameTap)
    return env, tap


def env_wrappers(spec: RunSpec) -> list[Wrap]:
    """Return the spec's `env_wrapper`s and any that its features add, innermost first."""
    wrappers: list[Wrap] = [
        functools.partial(instantiate, "env_wrapper", call, gym.Wrapper, secrets=spec.secrets)
        for call in spec.env_wrapper
    ]
    for feature in features_of(spec, Feature):
        wrappers = feature.env_wrappers(spec, wrappers)
    return wrappers


def _build(
    spec: RunSpec, env_kwargs: dict[str, Any], innermost: Wrap = lambda env: env, taps_frames: bool = False
) -> Env:
    source = Source(spec)
    made = source.make(env_kwargs)
    env = OneOfBatch(made) if isinstance(made, Batch) else made
    try:
        if family_of(source.registration).needs_first_reset:
            env.reset()
        env, keywords = innermost(env), spec.monitor_kwargs.info_keywords
        env = RunMonitor(env, keywords) if source.given is None else _monitor_where_scored(env, keywords)
        if isinstance(bare := env.unwrapped, OneOfBatch) and bare.batch.has_own_scores:
            env = AgentsView(env)
        for wrap in env_wrappers(spec):
            env = wrap(env)
        if source.given is None:
            skip_unseen_frames(env)
        return Outermost(FrameTap(env) if taps_frames and not is_wrapped(env, FrameTap) else env)
    except BaseException:
        env.close()
        raise


def _monitor_where_scored(env: Env, info_keywords: list[str]) -> Env:
    """Put the run's Monitor where the user's own is, or else inside SB3's Atari wrappers, which change the score."""
    chain: list[Any] = wrapper_chain(env)
    own = [index for index, layer in enumerate(chain) if isinstance(layer, Monitor | RecordEpisodeStatistics)]
    changing = [index for index, layer in enumerate(chain) if isinstance(layer, ClipRewardEnv | EpisodicLifeEnv)]
    place = own[-1] + 1 if own else changing[0] if changing else len(chain)
    if place == len(chain):
        return RunMonitor(env, info_keywords)
    outer, inner = chain[place], chain[place - 1]
    outer.env = RunMonitor(inner, info_keywords)
    if isinstance(borrowed := unwrap_wrapper(env, Borrowed), Borrowed):
        borrowed.on_close.append(functools.partial(setattr, outer, "env", inner))
    return env


def can_render_frames(spec: RunSpec) -> bool:
    return Source(spec).can_render_frames


def wrapper_chain(env: Env) -> list[Env]:
    """Return the bare env and then its wrappers, innermost first."""
    return [*wrapper_chain(env.env), env] if isinstance(env, gym.Wrapper) else [env]
