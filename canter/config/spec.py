"""The one description of a run: frozen, plain data, and stored in each of its checkpoints."""

import copy
import hashlib
import os
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_validator

from canter.config import objects
from canter.config.credentials import hide_replaced_secrets, hide_secrets
from canter.config.noise import parse_noise
from canter.config.skills import LookAhead, PackedSkills
from canter.config.types import Arguments, Count, Fraction, Frozen, Integer, Number, Positive
from canter.config.values import as_list

Engine = Literal["auto", "jax", "sb3"]
VectorLayer = Literal["vec_env_wrapper", "frame_stack", "transpose", "normalize"]
OUR_LAYER_ORDER: tuple[VectorLayer, ...] = ("vec_env_wrapper", "frame_stack", "transpose", "normalize")
ZOO_LAYER_ORDER: tuple[VectorLayer, ...] = ("vec_env_wrapper", "normalize", "frame_stack", "transpose")
MAX_ENVS = MAX_STACKED_FRAMES = 10_000
MAX_EPISODES = 1_000_000


def without_module(env: str) -> str:
    """Return the id in `module:Id`, or the plain name of a class, a factory or an env object."""
    return objects.label_of(env) if objects.is_local(env) else env.rpartition(":")[2]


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


class Encoder(Frozen):
    """A VAE's encoder file. `content` is pickled with the spec, and is a member of each checkpoint."""

    sha256: str
    content: bytes = Field(default=b"", exclude=True, repr=False)
    input_space: JsonValue = None  # the observation space that it encodes, once an env has been made

    @classmethod
    def of(cls, content: bytes, input_space: JsonValue = None) -> "Encoder":
        return cls(sha256=hashlib.sha256(content).hexdigest(), content=content, input_space=input_space)


def _written_only_if_set(default: Any) -> Any:
    """Declare a field that dumps omit while it is empty, so that adding it changed no stored run's digest."""
    return Field(default=default, exclude_if=lambda value: not value)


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
    :param dataset: The data for bc and marwil: folders or files of JSON lines, or `minari:ID`.
    :param actions_normalized: Whether the dataset's actions are scaled to [-1, 1], or are in the env's units.
    :param noise: Exploration noise, such as `ou_0.2`. See docs/exploration.md.
    :param layer_norm: Put a LayerNorm before each hidden activation of the actor and the critics.
    :param prioritized_replay: True, or the arguments of prioritized experience replay.
    :param eval_env: Another env to evaluate on, with the same spaces.
    :param skillset: A skill set's YAML file, or the name of a shipped one. The agent then chooses among its skills.
    :param commit_for: The most env steps that a skill runs. By default the skill set decides.
    :param look_ahead: True, or the planner's arguments, to use the skills only for exploration.
    :param stuck_after: End an evaluation episode after this many equal actions in a row. 0 is never.
    :param stuck_tolerance: The difference, in the env's units, up to which actions count as equal (default 0.001).
    :param freeze: The names of the policy's layers whose weights are not trained.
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
    freeze: list[str] = _written_only_if_set([])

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


class Seeds(Frozen):
    """The seeds of separate random streams, so that neither a run's phases nor neighbouring runs share episodes."""

    train: int
    evaluation: int
    test: int


class RunSpec(Settings):
    """Everything that defines a run: the Settings, and what flags and earlier runs add to them.

    :param algo: The algorithm's name, such as `td3`, or `module:Class` for the user's own.
    :param base_algo: For the user's own class, the stock algorithm whose presets and search space it takes.
    :param env: A Gymnasium id, `module:Id`, or the name of a class, a factory or an object (see `env_forms`).
    :param seed: The seed from which all of the run's seeds derive.
    :param hyperparams: The arguments of the algorithm's constructor.
    :param gym_packages: Modules to import, which register envs.
    :param trained_agent: The run or zip whose weights and statistics the run starts from (`-i`).
    :param replace_layers: Of the agent that the run starts from, keep only the layers whose sizes fit.
    :param truncate_last_trajectory: End the unfinished episodes in a loaded HER replay buffer.
    :param save_replay_buffer: Write replay_buffer.pkl at the end.
    :param vec_env: Where the envs step: in this process, split among a few, each in its own, on Ray, or with `native`
        in the env's own vector form.
    :param env_processes: The number of processes that the envs are split among, including the run's own.
    :param engine: What runs the updates: Canter's JAX engine, stock SB3, or with `auto` the engine where it fits.
    :param device: `auto`, `cpu`, `cuda`, ...
    :param num_threads: The number of threads for the updates.
    :param layer_order: The order of the VecEnv wrappers, innermost first. RL Zoo's runs have another.
    :param encoder: The loaded encoder of `vae_path`.
    :param skills: The loaded skills of `skillset`.
    :param dataset_sha256: The digest of the files of `dataset`.
    :param init_from: The run, of any algorithm, whose actor, critic and statistics the run starts from.
    :param evaluation_seed: The evaluation seed of the `init_from` run, so that their scores compare.
    :param teleop: Train in a window, where a person can take over.
    :param key_map: The file with the keys for `teleop`.
    :param user_settings: The settings that the user gave. They are honoured or refused, never changed. Not stored.
    :param secrets: The values of the markers in the other fields, by name. Workers get them, but they are not stored.
    """

    algo: str
    base_algo: str | None = _written_only_if_set(None)
    env: str
    seed: Annotated[Integer, Field(ge=0)]
    hyperparams: Arguments = {}
    gym_packages: list[str] = []
    trained_agent: str | None = None
    replace_layers: bool = _written_only_if_set(False)
    truncate_last_trajectory: bool = True
    save_replay_buffer: bool = False
    vec_env: Literal["auto", "dummy", "split", "subproc", "ray", "native"] = "dummy"
    env_processes: Count | None = None
    engine: Engine = "auto"
    device: str = "auto"
    num_threads: Count | None = None
    layer_order: tuple[VectorLayer, ...] = OUR_LAYER_ORDER
    encoder: Encoder | None = _written_only_if_set(None)
    skills: PackedSkills | None = _written_only_if_set(None)
    dataset_sha256: str | None = _written_only_if_set(None)
    init_from: str | None = _written_only_if_set(None)
    evaluation_seed: int | None = _written_only_if_set(None)
    teleop: bool = _written_only_if_set(False)
    key_map: Annotated[str | None, BeforeValidator(lambda path: path and str(path))] = _written_only_if_set(None)
    user_settings: frozenset[str] = Field(default=frozenset(), exclude=True, repr=False)
    secrets: dict[str, JsonValue] = Field(default={}, exclude=True, repr=False)

    @model_validator(mode="after")
    def _secrets_set_apart(self) -> "RunSpec":
        """Move secrets into `secrets`, however the spec was made, even from an older run or one of RL Zoo's."""
        secrets = dict(self.secrets)
        fields = {name: hide_secrets(getattr(self, name), name, secrets) for name in ("env_kwargs", "eval_env_kwargs")}
        for name in ("env_wrapper", "vec_env_wrapper", "callback"):
            fields[name] = [
                call.model_copy(update={"kwargs": hide_secrets(call.kwargs, f"{name}.{index}", secrets)})
                for index, call in enumerate(getattr(self, name))
            ]
        vars(self).update(fields, secrets=secrets)  # setattr would refuse, since the model is frozen
        return self

    def __eq__(self, other: object) -> bool:
        """Compare all fields but `user_settings`."""
        return isinstance(other, RunSpec) and vars(self) | {"user_settings": 0} == vars(other) | {"user_settings": 0}

    def __getstate__(self) -> dict[Any, Any]:
        """A pickled spec takes along the objects that it names, and that its worker could not import."""
        return super().__getstate__() | {"objects": objects.pack(self.model_dump())}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        objects.receive(state.pop("objects"))
        super().__setstate__(state)

    def with_env_kwargs(self, env_kwargs: Arguments) -> "RunSpec":
        """Return a copy with `env_kwargs` in place of its own."""
        secrets = dict(self.secrets)
        hidden = hide_replaced_secrets(env_kwargs, self.env_kwargs, "env_kwargs", secrets)
        return self.model_copy(update={"env_kwargs": hidden, "secrets": secrets})

    @classmethod
    def of_env(cls, env: str, **fields: Any) -> "RunSpec":
        """Return a spec that only describes an env, for commands that train nothing."""
        return cls(algo="sac", env=env, seed=0, n_timesteps=1, **fields)

    @property
    def algo_name(self) -> str:
        """The algorithm as folders and messages name it, such as `td3`, `my_module.MySAC` or a notebook's `MySAC`."""
        return objects.label_of(self.algo) if objects.is_local(self.algo) else self.algo.replace(":", ".")

    @property
    def is_encoded(self) -> bool:
        return self.encoder is not None or self.random_features

    @property
    def chooses_skills(self) -> bool:
        """Whether the agent's actions are skills, and not the env's own actions."""
        return self.skills is not None and self.look_ahead is None

    @property
    def env_id(self) -> str:
        return without_module(self.env)

    def for_evaluation(self) -> "RunSpec":
        """Return a copy whose `env` and `env_kwargs` are those of evaluation."""
        kept = {name: value for name, value in self.env_kwargs.items() if name not in self.training_only_kwargs}
        return self.model_copy(update={"env": self.eval_env or self.env, "env_kwargs": kept | self.eval_env_kwargs})

    def as_preset(self) -> dict[str, Any]:
        """Return the settings as a config file would hold them."""
        settings = self.model_dump(include=set(Settings.model_fields), exclude_defaults=True)
        for name in settings.keys() & {"env_wrapper", "vec_env_wrapper", "callback"}:
            settings[name] = [{call.path: call.kwargs} if call.kwargs else call.path for call in getattr(self, name)]
        for name in settings.keys() & {"normalize", "prioritized_replay", "look_ahead"}:
            settings[name] = settings[name] or True
        return copy.deepcopy(settings | self.hyperparams)

    def round_to_n_envs(self, frequency: int) -> int:
        """Round a frequency down to a multiple of `n_envs`, as RL Zoo does. 0 means never."""
        return max(frequency // self.n_envs, 1) * self.n_envs if frequency > 0 else 0

    def seed_after_resume(self, number: int) -> int:
        """Return the training seed for the run's `number`th resume."""
        return int(np.random.SeedSequence(self.seed, spawn_key=[number]).generate_state(1)[0] >> 1)

    @property
    def seeds(self) -> Seeds:
        # 31 bits leave room for the offsets of envs and episodes under NumPy's limit of 32.
        train, evaluation, test = (np.random.SeedSequence(self.seed).generate_state(3) >> 1).tolist()
        return Seeds(train=train, evaluation=self.evaluation_seed or evaluation, test=test)
