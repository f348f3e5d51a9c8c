"""The one description of a run: frozen, plain data, and stored in each of its checkpoints."""

import copy
import hashlib
import os
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_validator

from canter.config.credentials import hide, hide_as_before
from canter.config.noise import parse_noise
from canter.config.skills import LookAhead, PackedSkills
from canter.config.types import Arguments, Count, Fraction, Frozen, Integer, Number, Positive

Engine = Literal["auto", "jax", "sb3"]
VectorLayer = Literal["vec_env_wrapper", "frame_stack", "transpose", "normalize"]
OUR_LAYER_ORDER: tuple[VectorLayer, ...] = ("vec_env_wrapper", "frame_stack", "transpose", "normalize")
ZOO_LAYER_ORDER: tuple[VectorLayer, ...] = ("vec_env_wrapper", "normalize", "frame_stack", "transpose")
MOST_ENVS, MOST_STACKED_FRAMES, MOST_EPISODES = 10_000, 10_000, 1_000_000


def without_module(env: str) -> str:
    """An env's id, from `module:Id`."""
    return env.rpartition(":")[2]


class ClassCall(Frozen):
    """A class, by its dotted path, and the keyword arguments to call it with."""

    path: str
    kwargs: Arguments = {}


class Normalization(Frozen):
    """VecNormalize's arguments. Without a `gamma` of its own, it takes the algorithm's."""

    norm_obs: bool = True
    norm_reward: bool = True
    clip_obs: Positive = 10.0
    clip_reward: Positive = 10.0
    gamma: Fraction | None = None
    epsilon: Positive = 1e-8
    norm_obs_keys: list[str] | None = None


class Prioritized(Frozen):
    alpha: Annotated[Number, Field(ge=0)] = 0.6
    beta0: Fraction = 0.4
    eps: Positive = 1e-6


class MonitorOptions(Frozen):
    """Of SB3's Monitor's arguments, those that make sense in a run."""

    info_keywords: list[str] = []
    allow_early_resets: Literal[True] = True


class Encoder(Frozen):
    """An encoder's file. Its bytes go with a spec to other processes, and a checkpoint has them as a member."""

    sha256: str
    content: bytes = Field(default=b"", exclude=True, repr=False)
    input_space: JsonValue = None  # what it is given, once an env has shown that

    @classmethod
    def of(cls, content: bytes, input_space: JsonValue = None) -> "Encoder":
        return cls(sha256=hashlib.sha256(content).hexdigest(), content=content, input_space=input_space)


def _written_only_if_set(default: Any) -> Any:
    """For fields that came after format 1. A benchmark finds its finished runs by a digest of their settings."""
    return Field(default=default, exclude_if=lambda value: not value)


class Settings(Frozen):
    """The keys of a preset that Canter reads itself. All others go to the algorithm's constructor."""

    n_timesteps: Count
    policy: str | None = None  # chosen from the observations
    n_envs: Annotated[Count, Field(le=MOST_ENVS)] = 1
    env_kwargs: Arguments = {}
    env_wrapper: list[ClassCall] = []
    eval_env_kwargs: Arguments = {}
    training_only_kwargs: list[str] = []  # of env_kwargs, those that evaluation leaves at the env's defaults
    monitor_kwargs: MonitorOptions = MonitorOptions()
    vec_env_wrapper: list[ClassCall] = []
    frame_stack: Annotated[Count, Field(le=MOST_STACKED_FRAMES)] | None = None
    normalize: Normalization | None = None
    noise_type: Literal["normal", "ornstein-uhlenbeck", "fading"] | None = None
    noise_std: Annotated[Number, Field(ge=0)] | None = None
    callback: list[ClassCall] = []
    overlap: bool = False
    single_env: bool = False
    eval_freq: Integer = 25_000
    eval_episodes: Annotated[Integer, Field(ge=0, le=MOST_EPISODES)] = 5
    n_eval_envs: Annotated[Count, Field(le=MOST_ENVS)] = 1
    save_freq: Integer = -1
    vae_path: str | None = _written_only_if_set(None)
    random_features: bool = _written_only_if_set(False)
    dataset: list[str] = _written_only_if_set([])
    actions_normalized: bool | None = Field(default=None, exclude_if=lambda value: value is None)
    noise: str | None = _written_only_if_set(None)
    layer_norm: bool = _written_only_if_set(False)
    prioritized_replay: Prioritized | None = _written_only_if_set(None)
    eval_env: str | None = _written_only_if_set(None)
    skillset: str | None = _written_only_if_set(None)
    commit_for: Count | None = _written_only_if_set(None)
    look_ahead: LookAhead | None = _written_only_if_set(None)
    stuck_after: Annotated[Integer, Field(ge=2)] | None = _written_only_if_set(None)
    stuck_tolerance: Annotated[Number, Field(ge=0)] | None = Field(default=None, exclude_if=lambda value: value is None)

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
        names = [] if value is None else value if isinstance(value, list | tuple) else [value]
        return [str(name) if isinstance(name, os.PathLike | int) else name for name in names]

    @field_validator("env_kwargs", "eval_env_kwargs", "monitor_kwargs", mode="before")
    @classmethod
    def _null_is_empty(cls, value: Any) -> Any:
        return {} if value is None else value

    @field_validator("normalize", "prioritized_replay", "look_ahead", mode="before")
    @classmethod
    def _switch_or_mapping(cls, value: Any) -> Any:
        return ({} if value else None) if isinstance(value, bool) else value

    @field_validator("env_wrapper", "vec_env_wrapper", "callback", mode="before")
    @classmethod
    def _class_calls(cls, value: Any) -> list[Any]:
        """RL Zoo's forms: a dotted path, `{path: {argument: value}}`, or a list of either."""
        calls: list[Any] = []
        for item in [] if value is None else value if isinstance(value, list) else [value]:
            if isinstance(item, str):
                calls.append({"path": item})
            elif isinstance(item, dict) and len(item) == 1 and "path" not in item:
                ((path, kwargs),) = item.items()
                calls.append({"path": path, "kwargs": kwargs or {}})
            elif isinstance(item, dict) and "path" not in item:
                raise ValueError(f"indent a class's arguments under its name; {list(item)} stand side by side")
            else:
                calls.append(item)
        return calls


class Seeds(Frozen):
    """Separate random streams, so that neither a run's parts nor neighbouring runs share episodes."""

    train: int
    evaluation: int
    test: int


class RunSpec(Settings):
    algo: str
    env: str
    seed: Annotated[Integer, Field(ge=0)]
    hyperparams: Arguments = {}
    gym_packages: list[str] = []
    trained_agent: str | None = None
    truncate_last_trajectory: bool = True
    save_replay_buffer: bool = False
    vec_env: Literal["auto", "dummy", "split", "subproc", "ray"] = "dummy"
    env_processes: Count | None = None  # that the envs are split among, the run's own included
    engine: Engine = "auto"
    device: str = "auto"
    num_threads: Count | None = None
    layer_order: tuple[VectorLayer, ...] = OUR_LAYER_ORDER
    encoder: Encoder | None = _written_only_if_set(None)
    skills: PackedSkills | None = _written_only_if_set(None)
    dataset_sha256: str | None = _written_only_if_set(None)
    init_from: str | None = _written_only_if_set(None)
    evaluation_seed: int | None = _written_only_if_set(None)  # that run's, so that their scores compare
    teleop: bool = _written_only_if_set(False)
    key_map: Annotated[str | None, BeforeValidator(lambda path: path and str(path))] = _written_only_if_set(None)
    # The settings that the user gave, and no preset or earlier run. They are honoured or refused, never changed.
    user_settings: frozenset[str] = Field(default=frozenset(), exclude=True, repr=False)
    # Passwords and keys, by the names in the markers that stand for them. They go with a spec to its workers only.
    secrets: dict[str, JsonValue] = Field(default={}, exclude=True, repr=False)

    @model_validator(mode="after")
    def _secrets_set_apart(self) -> "RunSpec":
        """However the spec was made, as from an earlier release's run or one of RL Zoo's."""
        secrets = dict(self.secrets)
        fields = {name: hide(getattr(self, name), name, secrets) for name in ("env_kwargs", "eval_env_kwargs")}
        for name in ("env_wrapper", "vec_env_wrapper", "callback"):
            fields[name] = [
                call.model_copy(update={"kwargs": hide(call.kwargs, f"{name}.{index}", secrets)})
                for index, call in enumerate(getattr(self, name))
            ]
        vars(self).update(fields, secrets=secrets)  # it is frozen only from here on
        return self

    def __eq__(self, other: object) -> bool:
        """Whoever gave the settings."""
        return isinstance(other, RunSpec) and vars(self) | {"user_settings": 0} == vars(other) | {"user_settings": 0}

    def with_env_kwargs(self, env_kwargs: Arguments) -> "RunSpec":
        """In place of its own."""
        secrets = dict(self.secrets)
        hidden = hide_as_before(env_kwargs, self.env_kwargs, "env_kwargs", secrets)
        return self.model_copy(update={"env_kwargs": hidden, "secrets": secrets})

    @classmethod
    def of_env(cls, env: str, **fields: Any) -> "RunSpec":
        """For an env in which nothing is trained."""
        return cls(algo="sac", env=env, seed=0, n_timesteps=1, **fields)

    @property
    def is_encoded(self) -> bool:
        return self.encoder is not None or self.random_features

    @property
    def chooses_skills(self) -> bool:
        """Or else its actions are the env's own."""
        return self.skills is not None and self.look_ahead is None

    @property
    def env_id(self) -> str:
        return without_module(self.env)

    def for_evaluation(self) -> "RunSpec":
        """With the env that scores are taken in, and its arguments."""
        kept = {name: value for name, value in self.env_kwargs.items() if name not in self.training_only_kwargs}
        return self.model_copy(update={"env": self.eval_env or self.env, "env_kwargs": kept | self.eval_env_kwargs})

    def as_preset(self) -> dict[str, Any]:
        """Its settings as a config file would hold them."""
        settings = self.model_dump(include=set(Settings.model_fields), exclude_defaults=True)
        for name in settings.keys() & {"env_wrapper", "vec_env_wrapper", "callback"}:
            settings[name] = [{call.path: call.kwargs} if call.kwargs else call.path for call in getattr(self, name)]
        for name in settings.keys() & {"normalize", "prioritized_replay", "look_ahead"}:
            settings[name] = settings[name] or True
        return copy.deepcopy(settings | self.hyperparams)

    def in_whole_steps(self, frequency: int) -> int:
        """Like RL Zoo, round a frequency down to whole steps of all envs. 0 is never."""
        return max(frequency // self.n_envs, 1) * self.n_envs if frequency > 0 else 0

    def seed_after_resume(self, number: int) -> int:
        """Of the training stream, from the run's `number`th resume on."""
        return int(np.random.SeedSequence(self.seed, spawn_key=[number]).generate_state(1)[0] >> 1)

    @property
    def seeds(self) -> Seeds:
        # 31 bits leave room for the offsets of envs and episodes under NumPy's limit of 32.
        train, evaluation, test = (np.random.SeedSequence(self.seed).generate_state(3) >> 1).tolist()
        return Seeds(train=train, evaluation=self.evaluation_seed or evaluation, test=test)
