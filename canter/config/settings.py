"""The settings that a preset or a config file can hold, with their types and limits."""

import os
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from canter.config.noise import parse_noise
from canter.config.skills import LookAhead
from canter.config.types import Arguments, Count, Fraction, Frozen, Integer, Number, Positive
from canter.config.values import as_list

MAX_ENVS = MAX_STACKED_FRAMES = 10_000
MAX_EPISODES = 1_000_000
MAX_LEARNERS = 1024


class ClassCall(Frozen):
    """A class, by its dotted path, and the keyword arguments to call it with."""

    path: str
    kwargs: Arguments = {}


class Normalization(Frozen):
    """VecNormalize's arguments. `gamma` defaults to the algorithm's."""

    norm_obs: bool = True
    norm_reward: bool = True
    clip_obs: Positive = 10.0
    clip_reward: Positive = 10.0
    gamma: Fraction | None = None
    epsilon: Positive = 1e-8
    norm_obs_keys: list[str] | None = None


class Prioritized(Frozen):
    """A priority is (|TD error| + eps) ** alpha. The importance weights' exponent rises from `beta0` to 1."""

    alpha: Annotated[Number, Field(ge=0)] = 0.6
    beta0: Fraction = 0.4
    eps: Positive = 1e-6


class MonitorOptions(Frozen):
    """The arguments of SB3's Monitor that a run may set."""

    info_keywords: list[str] = []
    allow_early_resets: Literal[True] = True


def written_only_if_set(default: Any) -> Any:
    """Declare a field that dumps omit at its default, so that adding it changed no stored run's digest."""
    return Field(default=default, exclude_if=lambda value: value == default if default else not value)


class Settings(Frozen):
    """The keys of a preset that Canter reads itself. All others go to the algorithm's constructor.

    :param n_timesteps: The env steps to train for, summed over all envs.
    :param policy: SB3's or Canter's name of a policy, or a class's path. By default the observations decide.
    :param n_envs: The number of training envs. For a3c and ars, the number of worker processes.
    :param env_kwargs: The env's arguments.
    :param env_wrapper: Gymnasium wrappers, innermost first.
    :param eval_env_kwargs: Overrides `env_kwargs` during evaluation.
    :param training_only_kwargs: The names in `env_kwargs` that evaluation leaves at the env's defaults.
    :param monitor_kwargs: The arguments of SB3's Monitor.
    :param vec_env_wrapper: VecEnv wrappers, innermost first.
    :param frame_stack: The number of observations to stack.
    :param normalize: True, or VecNormalize's arguments.
    :param noise_type: The kind of action noise, in RL Zoo's form. `noise` is the alternative.
    :param noise_std: The standard deviation for `noise_type`.
    :param callback: SB3 callbacks.
    :param overlap: Run off-policy updates while the envs collect the next rollout. This needs the JAX engine.
    :param single_env: Never make a second instance of the env, as for a real robot.
    :param eval_freq: The env steps between evaluations. With -1 there is only one, at the end.
    :param eval_episodes: The episodes in each evaluation. With 0 there is no evaluation.
    :param n_eval_envs: The number of evaluation envs.
    :param save_freq: The env steps between numbered checkpoints, or -1 for none.
    :param vae_path: The file of a VAE, whose encoder turns image observations into latent vectors.
    :param random_features: Use an untrained encoder in place of `vae_path`.
    :param dataset: The data for bc and marwil: JSON lines, Parquet files, their folders, or `minari:ID`.
    :param actions_normalized: Whether the dataset's actions are scaled to [-1, 1], or are in the env's units.
    :param noise: Exploration noise, such as `ou_0.2`. See docs/exploration.md.
    :param layer_norm: Put a LayerNorm before each hidden activation of the actor and the critics.
    :param scale_features: Divide the observation by the square root of its size, before the actor and the critics.
    :param asymmetric_critic: In training, the critics also see the env's `privileged_observation()`.
    :param prioritized_replay: True, or the arguments of prioritized experience replay.
    :param mirror: Also learn from the mirror image of each transition, if the env declares its symmetry.
    :param recency_bias: Sample a transition in proportion to its rank from the oldest, to this power.
    :param eval_env: Another env to evaluate on, with the same spaces.
    :param skillset: A skill set's YAML file, or the name of a shipped one. The agent then chooses among its skills.
    :param commit_for: The most env steps that a skill runs. By default the skill set decides.
    :param look_ahead: True, or the planner's arguments, to use the skills only for exploration.
    :param stuck_after: End an evaluation episode after this many equal actions in a row. 0 is never.
    :param stuck_tolerance: The difference, in the env's units, up to which actions count as equal (default 0.001).
    :param freeze: The names of the policy's layers whose weights are not trained.
    :param hand_over_std: With `init_from` a bc or marwil agent, the least standard deviation of its actions.
    :param learners: The processes that learn the model together, each with its own envs, buffer and batches.
    """

    n_timesteps: Count
    policy: str | None = None
    n_envs: Annotated[Count, Field(le=MAX_ENVS)] = 1
    env_kwargs: Arguments = {}
    env_wrapper: list[ClassCall] = []
    eval_env_kwargs: Arguments = {}
    training_only_kwargs: list[str] = []
    monitor_kwargs: MonitorOptions = MonitorOptions()
    vec_env_wrapper: list[ClassCall] = []
    frame_stack: Annotated[Count, Field(le=MAX_STACKED_FRAMES)] | None = None
    normalize: Normalization | None = None
    noise_type: Literal["normal", "ornstein-uhlenbeck", "fading"] | None = None
    noise_std: Annotated[Number, Field(ge=0)] | None = None
    callback: list[ClassCall] = []
    overlap: bool = False
    single_env: bool = False
    eval_freq: Integer = 25_000
    eval_episodes: Annotated[Integer, Field(ge=0, le=MAX_EPISODES)] = 5
    n_eval_envs: Annotated[Count, Field(le=MAX_ENVS)] = 1
    save_freq: Integer = -1
    vae_path: str | None = written_only_if_set(None)
    random_features: bool = written_only_if_set(False)
    dataset: list[str] = written_only_if_set([])
    actions_normalized: bool | None = Field(default=None, exclude_if=lambda value: value is None)
    noise: str | None = written_only_if_set(None)
    layer_norm: bool = written_only_if_set(False)
    scale_features: bool = written_only_if_set(False)
    asymmetric_critic: bool = written_only_if_set(False)
    prioritized_replay: Prioritized | None = written_only_if_set(None)
    mirror: bool = written_only_if_set(False)
    recency_bias: Annotated[Number, Field(ge=0)] = written_only_if_set(0.0)
    eval_env: str | None = written_only_if_set(None)
    skillset: str | None = written_only_if_set(None)
    commit_for: Count | None = written_only_if_set(None)
    look_ahead: LookAhead | None = written_only_if_set(None)
    stuck_after: Annotated[Integer, Field(ge=2)] | None = written_only_if_set(None)
    stuck_tolerance: Annotated[Number, Field(ge=0)] | None = Field(default=None, exclude_if=lambda value: value is None)
    freeze: list[str] = written_only_if_set([])
    hand_over_std: Annotated[Number, Field(ge=0)] = written_only_if_set(0.2)
    learners: Annotated[Count, Field(le=MAX_LEARNERS)] | None = written_only_if_set(None)

    @property
    def n_learners(self) -> int:
        return self.learners or 1

    @field_validator("learners")
    @classmethod
    def _one_learner_is_unset(cls, value: int | None) -> int | None:
        return None if value == 1 else value

    @field_validator("freeze", mode="before")
    @classmethod
    def _one_or_many_layers(cls, value: Any) -> list[Any]:
        return as_list(value)

    @field_validator("noise", mode="before")
    @classmethod
    def _known_noise(cls, value: Any) -> Any:
        value = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
        if isinstance(value, str):
            parse_noise(value)
        return value

    @field_validator("stuck_after", mode="before")
    @classmethod
    def _zero_is_never(cls, value: Any) -> Any:
        return None if value == 0 else value

    @field_validator("dataset", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [str(name) if isinstance(name, os.PathLike | int) else name for name in as_list(value)]

    @field_validator("env_kwargs", "eval_env_kwargs", "monitor_kwargs", mode="before")
    @classmethod
    def _null_is_empty(cls, value: Any) -> Any:
        return {} if value is None else value

    @field_validator("normalize", "prioritized_replay", "look_ahead", mode="before")
    @classmethod
    def _switch_or_mapping(cls, value: Any) -> Any:
        if isinstance(value, bool):
            return {} if value else None
        return value

    @field_validator("env_wrapper", "vec_env_wrapper", "callback", mode="before")
    @classmethod
    def _class_calls(cls, value: Any) -> list[Any]:
        """Read RL Zoo's forms: a dotted path, `{path: {argument: value}}`, or a list of either."""
        calls: list[Any] = []
        for item in as_list(value):
            if isinstance(item, str):
                calls.append({"path": item})
            elif isinstance(item, dict) and len(item) == 1 and "path" not in item:
                ((path, kwargs),) = item.items()
                calls.append({"path": path, "kwargs": kwargs or {}})
            elif isinstance(item, dict) and "path" not in item:
                raise ValueError(f"indent a class's arguments under its name; {list(item)} are at the same level")
            else:
                calls.append(item)
        return calls
