"""The live parts of one run."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from canter.algos.exploration.explorer import Explorer
from canter.common.spaces import RawSpaces
from canter.config.spec import RunSpec
from canter.runs.record import Record, Recording
from canter.training.outputs import Outputs
from canter.vec_env.env_groups import EnvGroup, WorkerEnvGroup
from canter.wrappers.base import Env


@dataclass
class RunContext:
    """`training.setup.build` fills it in step by step, and shows it to each feature on the way."""

    spec: RunSpec  # once the model exists, every `auto` in it is resolved
    outputs: Outputs
    cleanup: contextlib.ExitStack  # closes the envs, and any window, when the run ends
    recording: Recording | None = None  # the dataset that training episodes are added to
    keeps_policy: bool = False  # stored weights are about to be loaded, so the policy must stay as the spec has it
    is_resumed: bool = False
    callbacks: list[BaseCallback] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # lines that tell the user what was chosen for them
    eval_envs: list[Env] = field(default_factory=list)
    envs: VecEnv = field(init=False)  # for training
    given_normalizer: VecNormalize | None = None  # that was around the user's VecEnv
    model: BaseAlgorithm = field(init=False)

    # A feature may set the rest.
    only_env: Env | None = None  # one that exists already, and that training must use
    worker_class: type[EnvGroup] = WorkerEnvGroup  # holds the envs in a worker process
    model_arguments: dict[str, Any] = field(default_factory=dict)
    explorers: list[Explorer] = field(default_factory=list)
    has_external_episodes: bool = False  # someone else ends them, so evaluating and stopping wait for an episode's end
    is_evaluated: bool = True
    may_evaluate_now: Callable[[], bool] = lambda: True
    after_evaluation: list[Callable[[Record], None]] = field(default_factory=list)

    @property
    def spaces(self) -> RawSpaces:
        return RawSpaces.of(self.eval_envs[0])
