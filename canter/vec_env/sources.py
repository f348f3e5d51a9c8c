"""Makes the env that a spec names, before any of the run's wrappers: a `gym.Env`, or a `Batch` for a vector env."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from canter.common.errors import CanterError, SettingError, did_you_mean
from canter.config.classes import fit_to_signature
from canter.config.env_forms import describe_other, find_given, is_env, is_sb3_vec_env, is_vector_class, layers_of
from canter.config.env_lookup import family_of, find_env
from canter.config.features import Feature, features_of
from canter.config.spec import RunSpec
from canter.config.typed_values import from_data
from canter.envs.mujoco_gl import make_with_opengl
from canter.envs.walkers import batch_walker_calls
from canter.vec_env.native.atari import AtariBatch, WrappedAtariBatch
from canter.vec_env.native.batch import Batch, is_env_pool
from canter.vec_env.native.env_pool import EnvPoolBatch
from canter.vec_env.native.gymnasium_batch import GymnasiumBatch
from canter.vec_env.native.sb3_batch import SB3Batch
from canter.wrappers.base import Env, Wrapper

ARGUMENTS_OF_GYM_MAKE = ("max_episode_steps", "disable_env_checker")
COUNT_PARAMETERS = ("num_envs", "n_envs")


class Borrowed(Wrapper):
    """Keeps Canter from closing the user's own env object."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.on_close: list[Callable[[], None]] = []

    def close(self) -> None:
        while self.on_close:
            self.on_close.pop()()


class _IsVectorEnv(Exception):  # noqa: N818
    """Takes an entry point's vector env past `gym.make`, which would refuse it."""


class Source:
    """Where a spec's env comes from: an object, a class or function, or a registration."""

    def __init__(self, spec: RunSpec, prefers_vector_form: bool = False) -> None:
        self._spec, self._name = spec, spec.env_id
        self.registration = find_env(spec.env, spec.gym_packages)
        self.given = find_given(spec.env)
        self.is_object = is_env(self.given)
        self.is_atari_id = self.given is None and family_of(self.registration).preset == "atari"
        vector_form = self.registration.vector_entry_point
        self.is_vector_form = bool(vector_form) and (prefers_vector_form or self.registration.entry_point is None)
        self._replaces_wrapper = prefers_vector_form and self.is_atari_id
        creator: Any = vector_form if self.is_vector_form else self.registration.entry_point
        creator = None if self.is_object else creator
        self._creator: Any = load_env_creator(creator) if isinstance(creator, str) else creator
        self._signature = inspect.signature(self._creator) if self._creator else inspect.Signature()
        kind = type(self.given) if self.is_object else self._creator
        # Whether it is known to be no vector env. A function has to be called for that.
        self.makes_one_env = isinstance(kind, type) and not (is_vector_class(kind) or self._replaces_wrapper)
        self.count_parameter = next((name for name in COUNT_PARAMETERS if name in self._signature.parameters), None)
        if self.is_vector_form:
            self.count_parameter = "num_envs"
        elif self.makes_one_env:
            self.count_parameter = None

    @property
    def own_count(self) -> int | None:
        """The number of envs that the function would make if Canter did not ask for one."""
        name = self.count_parameter or ""
        default = getattr(self._signature.parameters.get(name), "default", None)
        count = from_data(self._spec.env_kwargs.get(name, self.registration.kwargs.get(name, default)))
        return count if isinstance(count, int) else None

    @property
    def can_render_frames(self) -> bool:
        if self.is_object:
            return bool(self.given.render_mode == "rgb_array")
        return self._takes("render_mode") and self._renders_arrays()

    def make(self, overrides: dict[str, Any], count: int = 1) -> Env | Batch:
        """Make the env. `overrides` replace the spec's `env_kwargs`, and `count` goes to a function that takes it."""
        if self._replaces_wrapper:
            return WrappedAtariBatch(self.registration, self._spec, count)
        overrides = dict(overrides)
        wanted_mode = None if self._takes("render_mode") else overrides.pop("render_mode", None)
        try:
            made = self._lend(overrides) if self.is_object else self._create(overrides, count)
        except gym.error.Error as error:
            raise CanterError(f"cannot make {self._name}: {error}") from None
        env = self._as_env_or_batch(made)
        if wanted_mode not in (None, env.render_mode):
            env.close()
            remedy = f"Make it with render_mode='{wanted_mode}'" if self.is_object else "Give it a render_mode argument"
            otherwise = ", or add --no-render" if wanted_mode == "human" else ""
            raise CanterError(f"{self._name} does not render as '{wanted_mode}'. {remedy}{otherwise}.")
        return env

    def _lend(self, overrides: dict[str, Any]) -> Any:
        spec = self._spec
        if names := [*(spec.eval_env_kwargs if spec.env == spec.eval_env else spec.env_kwargs), *overrides]:
            raise SettingError(
                "env_kwargs",
                f"the env {self._name} exists already, so it cannot take {names[0]}. Pass a function that makes it.",
            )
        return self.given

    def _create(self, overrides: dict[str, Any], count: int) -> Any:
        stored = {name: data for name, data in self._spec.env_kwargs.items() if name not in overrides}
        kwargs = fit_to_signature(stored, self._signature, self._spec.secrets) | overrides
        for feature in features_of(self._spec, Feature):
            kwargs |= feature.env_arguments(self._spec)
        for name in kwargs:
            if not (self._takes(name) or name in ARGUMENTS_OF_GYM_MAKE):
                hint = did_you_mean(name, [*self._signature.parameters, *ARGUMENTS_OF_GYM_MAKE])
                raise SettingError(f"env_kwargs.{name}", f"{self._name} has no argument '{name}'.{hint}")
        if kwargs.get("render_mode") == "rgb_array" and not self._renders_arrays():
            raise CanterError(
                f"{self._name} cannot be recorded as a video: it has no 'rgb_array' among its render_modes."
            )
        if self.count_parameter and self.count_parameter not in overrides:
            kwargs[self.count_parameter] = count
        if self.is_vector_form:
            return gym.make_vec(self.registration, vectorization_mode="vector_entry_point", **kwargs)
        if self.given is not None:
            return make_with_opengl(self._call, **kwargs)
        if self.makes_one_env:
            return make_with_opengl(self.registration.id, **kwargs)
        return make_with_opengl(self._make_by_function, **kwargs)

    def _call(self, /, **kwargs: Any) -> Any:
        """Call the user's class or function. Not through `gym.make`, which would replace the env's own `spec`."""
        kwargs.pop("disable_env_checker", None)
        limit = None if "max_episode_steps" in self._signature.parameters else kwargs.pop("max_episode_steps", None)
        try:
            self._signature.bind(**kwargs)
        except TypeError as error:
            raise SettingError("env_kwargs", f"cannot make {self._name}: {error}. Give it in env_kwargs.") from None
        made = self.given(**kwargs)
        if limit in (None, -1) or not is_env(made):
            return made
        if is_vector_class(type(made)):
            made.close()
            raise self._needs_own_limit()
        return gym.wrappers.TimeLimit(made, limit)

    def _make_by_function(self, /, **kwargs: Any) -> Any:
        """Call `gym.make` on an entry point that may return a vector env."""
        limit = kwargs.get("max_episode_steps", self.registration.max_episode_steps)
        is_vector = self.count_parameter or isinstance(self._creator, type)
        passed = {"max_episode_steps": limit} if limit and is_vector and self._takes("max_episode_steps") else {}

        @functools.wraps(self._creator)
        def create(**arguments: Any) -> Any:
            made = self._creator(**arguments | passed)
            if is_vector_class(type(made)):
                raise _IsVectorEnv(made)
            return made

        try:
            env = gym.make(dataclasses.replace(self.registration, entry_point=create), **kwargs)
        except _IsVectorEnv as found:
            if limit not in (None, -1) and not passed:
                found.args[0].close()
                raise self._needs_own_limit() from None
            return found.args[0]
        _restore_entry_point(env, self.registration)
        return env

    def _as_env_or_batch(self, made: Any) -> Env | Batch:
        if not is_env(made):
            raise CanterError(f"{self._name} should return an env or a vector env, not {describe_other(made)}.")
        if not is_vector_class(type(made)):
            if self.is_object:
                return Borrowed(made)
            batch_walker_calls(made)
            return made
        try:
            return _batch_class(made)(made, self._name, self.is_object)
        except BaseException:
            if not self.is_object:
                made.close()
            raise

    def _needs_own_limit(self) -> CanterError:
        return CanterError(f"{self._name} makes a vector env, so it must take num_envs and max_episode_steps itself.")

    def _takes(self, name: str) -> bool:
        parameters = self._signature.parameters
        return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())

    def _renders_arrays(self) -> bool:
        """Assume that a creator without metadata, such as a function, can render."""
        metadata = getattr(self._creator, "metadata", {})
        return not isinstance(metadata, dict) or "rgb_array" in metadata.get("render_modes", ("rgb_array",))


def _batch_class(env: Any) -> type[Batch]:
    if is_sb3_vec_env(env):
        return SB3Batch
    bare = layers_of(env)[-1]
    return EnvPoolBatch if is_env_pool(bare) else AtariBatch if hasattr(bare, "ale") else GymnasiumBatch


def _restore_entry_point(env: Env, registration: EnvSpec) -> None:
    *wrappers, bare = layers_of(env)
    bare.spec.entry_point = registration.entry_point
    for wrapper in wrappers:
        wrapper._cached_spec = None
