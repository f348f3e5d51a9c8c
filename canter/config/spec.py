"""The one description of a run: frozen, plain data, and stored in each of its checkpoints."""

import copy
import hashlib
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, JsonValue, model_validator

from canter.config import objects
from canter.config.credentials import hide_replaced_secrets, hide_secrets
from canter.config.settings import Settings, written_only_if_set
from canter.config.skills import PackedSkills
from canter.config.types import Arguments, Count, Frozen, Integer

Engine = Literal["auto", "jax", "sb3"]
VectorLayer = Literal["vec_env_wrapper", "frame_stack", "transpose", "normalize"]
MAX_PRIVILEGED_SIZE = 1_000_000
OUR_LAYER_ORDER: tuple[VectorLayer, ...] = ("vec_env_wrapper", "frame_stack", "transpose", "normalize")
ZOO_LAYER_ORDER: tuple[VectorLayer, ...] = ("vec_env_wrapper", "normalize", "frame_stack", "transpose")


def without_module(env: str) -> str:
    """Return the id in `module:Id`, or the plain name of a class, a factory or an env object."""
    return objects.label_of(env) if objects.is_local(env) else env.rpartition(":")[2]


class Encoder(Frozen):
    """A VAE's encoder file. `content` is pickled with the spec, and is a member of each checkpoint."""

    sha256: str
    content: bytes = Field(default=b"", exclude=True, repr=False)
    input_space: JsonValue = None  # the observation space that it encodes, once an env has been made

    @classmethod
    def of(cls, content: bytes, input_space: JsonValue = None) -> "Encoder":
        return cls(sha256=hashlib.sha256(content).hexdigest(), content=content, input_space=input_space)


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
    :param robots: For the quadruped envs, the description of each `urdf` that their arguments name.
    :param privileged_size: With `asymmetric_critic`, the number of entries that only the critics see.
    :param dataset_sha256: The digest of the files of `dataset`.
    :param init_from: The run, of any algorithm, whose actor, critic and statistics the run starts from.
    :param evaluation_seed: The evaluation seed of the `init_from` run, so that their scores compare.
    :param teleop: Train in a window, where a person can take over.
    :param key_map: The file with the keys for `teleop`.
    :param user_settings: The settings that the user gave. They are honoured or refused, never changed. Not stored.
    :param secrets: The values of the markers in the other fields, by name. Workers get them, but they are not stored.
    """

    algo: str
    base_algo: str | None = written_only_if_set(None)
    env: str
    seed: Annotated[Integer, Field(ge=0)]
    hyperparams: Arguments = {}
    gym_packages: list[str] = []
    trained_agent: str | None = None
    replace_layers: bool = written_only_if_set(False)
    truncate_last_trajectory: bool = True
    save_replay_buffer: bool = False
    vec_env: Literal["auto", "dummy", "split", "subproc", "ray", "native"] = "dummy"
    env_processes: Count | None = None
    engine: Engine = "auto"
    device: str = "auto"
    num_threads: Count | None = None
    layer_order: tuple[VectorLayer, ...] = OUR_LAYER_ORDER
    encoder: Encoder | None = written_only_if_set(None)
    skills: PackedSkills | None = written_only_if_set(None)
    robots: Annotated[dict[str, JsonValue], Field(repr=False)] = written_only_if_set({})
    privileged_size: Annotated[Integer, Field(ge=0, le=MAX_PRIVILEGED_SIZE)] = written_only_if_set(0)
    dataset_sha256: str | None = written_only_if_set(None)
    init_from: str | None = written_only_if_set(None)
    evaluation_seed: int | None = written_only_if_set(None)
    teleop: bool = written_only_if_set(False)
    key_map: Annotated[str | None, BeforeValidator(lambda path: path and str(path))] = written_only_if_set(None)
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

    @property
    def total_envs(self) -> int:
        """The training envs of all learners."""
        return self.n_envs * self.n_learners

    def round_to_n_envs(self, frequency: int) -> int:
        """Round a frequency down to a multiple of the training envs, as RL Zoo does. 0 means never."""
        return max(frequency // self.total_envs, 1) * self.total_envs if frequency > 0 else 0

    def seed_after_resume(self, number: int) -> int:
        """Return the training seed for the run's `number`th resume."""
        return int(np.random.SeedSequence(self.seed, spawn_key=[number]).generate_state(1)[0] >> 1)

    @property
    def seeds(self) -> Seeds:
        # 31 bits leave room for the offsets of envs and episodes under NumPy's limit of 32.
        train, evaluation, test = (np.random.SeedSequence(self.seed).generate_state(3) >> 1).tolist()
        return Seeds(train=train, evaluation=self.evaluation_seed or evaluation, test=test)
