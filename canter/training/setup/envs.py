"""The wrappers that only a training env has. They are applied in the process that holds the env."""

import contextlib

from canter.algos.spaces.wrapper import AdaptSpaces
from canter.config.features import Feature, Wrap, features_of
from canter.config.spec import RunSpec
from canter.training.ars_limit import with_candidate_limit
from canter.training.context import RunContext
from canter.vec_env.single import make_env
from canter.wrappers.base import Env


def like_a_training_env(context: RunContext) -> contextlib.AbstractContextManager[Env]:
    """An env to read declarations from before the training envs exist: an evaluation env, if that is the same."""
    spec = context.spec
    differs = spec.eval_env or spec.for_evaluation().env_kwargs != spec.env_kwargs
    return make_env(spec) if differs else contextlib.nullcontext(context.eval_envs[0])


def policy_env(spec: RunSpec, env: Env) -> Env:
    """The env as the policy acts in it, before its spaces are adapted for SB3."""
    for feature in features_of(spec, Feature):
        env = feature.wrap_training_env(spec, env)
    return env


def wrap_for_training(spec: RunSpec, env: Env, recorder: Wrap | None = None) -> Env:
    """The recorder goes inside the features' wrappers, so that a recording holds the env's own steps."""
    env = with_candidate_limit(spec, env)
    return AdaptSpaces(policy_env(spec, recorder(env) if recorder else env), spec)
