"""The wrappers that only a training env has. They are applied in the process that holds the env."""

from canter.algos.spaces.wrapper import AdaptSpaces
from canter.config.features import Feature, Wrap, features_of
from canter.config.spec import RunSpec
from canter.training.ars_limit import with_candidate_limit
from canter.wrappers.base import Env


def policy_env(spec: RunSpec, env: Env) -> Env:
    """The env as the policy acts in it, before its spaces are adapted for SB3."""
    for feature in features_of(spec, Feature):
        env = feature.wrap_training_env(spec, env)
    return env


def wrap_for_training(spec: RunSpec, env: Env, recorder: Wrap | None = None) -> Env:
    """The recorder goes inside the features' wrappers, so that a recording holds the env's own steps."""
    env = with_candidate_limit(spec, env)
    return AdaptSpaces(policy_env(spec, recorder(env) if recorder else env), spec)
