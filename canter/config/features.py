"""The seam between the core and its optional features: VAE encoders, offline learning, A3C, skills, and others.

The core never imports a feature. It asks `features_of` for those that a spec uses, and calls their hooks, each of which
does nothing by default. `Feature` has the hooks that need only a spec. A feature may also subclass `AgentHooks`, in
`canter.agent.hooks`, and `TrainingHooks`, in `canter.training.hooks`.
"""

import pkgutil
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeVar

import gymnasium as gym

from canter.common.errors import SettingError
from canter.common.reading import Archive
from canter.config.spec import RunSpec, without_module

Env = gym.Env[Any, Any]
Wrap = Callable[[Env], Env]
Hooks = TypeVar("Hooks")


class _Row(NamedTuple):
    path: str
    fields: tuple[str, ...]  # a spec uses the feature if it sets one of these
    algos: tuple[str, ...] = ()  # or if it names one of these algorithms
    envs: tuple[str, ...] = ()  # or one of these envs


QUADRUPEDS = ("QuadrupedBullet-v0", "QuadrupedMujoco-v0")
# Hooks are called in this order.
_FEATURES = (
    _Row("canter.vae.feature:VaeFeature", ("vae_path", "random_features", "encoder")),
    _Row("canter.offline.feature:OfflineFeature", ("dataset", "actions_normalized"), ("bc", "marwil")),
    _Row("canter.skills.feature:SkillsFeature", ("skillset", "skills", "look_ahead", "commit_for"), ("skill_dqn",)),
    _Row("canter.teleop.feature:TeleopFeature", ("teleop",)),
    _Row("canter.a3c.feature:A3CFeature", (), ("a3c",)),
    _Row("canter.learners.feature:LearnersFeature", ("learners",)),
    _Row("canter.robots.feature:RobotFeature", ("robots",), envs=QUADRUPEDS),
)


class Feature:
    """The hooks that may run in any process that has the spec."""

    def load(self, spec: RunSpec, source: RunSpec | None) -> RunSpec:
        """Read the files that the settings name into the spec. `source` is the agent that the run starts from."""
        return spec

    def prepare(self, spec: RunSpec) -> RunSpec:
        """Refuse settings that the feature cannot work with, and set those that it needs. No env exists yet."""
        return spec

    def env_arguments(self, spec: RunSpec) -> dict[str, Any]:
        """Further arguments for the env, beside its `env_kwargs`."""
        return {}

    def describe_env(self, spec: RunSpec) -> list[str]:
        """Lines that tell the user what was worked out for the env."""
        return []

    def env_wrappers(self, spec: RunSpec, wrappers: list[Wrap]) -> list[Wrap]:
        """Change the wrappers of every env. At first `wrappers` has one entry for each of `spec.env_wrapper`."""
        return wrappers

    def wrap_training_env(self, spec: RunSpec, env: Env) -> Env:
        """Wrap an env that the model learns in. Evaluation and recordings do not see this wrapper."""
        return env

    def members(self, spec: RunSpec) -> dict[str, bytes]:
        """The files that the feature adds to a checkpoint's zip, by name."""
        return {}

    def restore(self, spec: RunSpec, archive: Archive) -> RunSpec:
        """Read those files back into the spec. A `ValueError` means that the zip is damaged."""
        return spec


def features_of(spec: RunSpec, hooks: type[Hooks]) -> list[Hooks]:
    """A new instance of each feature that the spec uses and that subclasses `hooks`."""
    classes = (pkgutil.resolve_name(row.path) for row in _rows_of(spec))
    return [feature() for feature in classes if issubclass(feature, hooks)]


def load_files(spec: RunSpec, source: RunSpec | None = None, only: Collection[str] | None = None) -> RunSpec:
    """Have each feature read its files. With `only`, just the features that one of those fields belongs to."""
    for row in _rows_of(spec):
        if only is None or set(only) & set(row.fields):
            spec = pkgutil.resolve_name(row.path)().load(spec, source)
    return spec


def require_settings(spec: RunSpec, reason: str, **needed: Any) -> RunSpec:
    """Set what a feature needs. That overrides a preset's value, but the user's own value is refused."""
    for name, value in needed.items():
        if name in spec.user_settings and getattr(spec, name) != value:
            raise SettingError(name, f"{name}: {getattr(spec, name)} cannot be honoured, since {reason}. Leave it out.")
    return spec.model_copy(update=needed)


def _rows_of(spec: RunSpec) -> list[_Row]:
    algo, envs = spec.base_algo or spec.algo, {spec.env_id, without_module(spec.eval_env or spec.env)}
    return [
        row
        for row in _FEATURES
        if algo in row.algos or envs.intersection(row.envs) or any(getattr(spec, name) for name in row.fields)
    ]
