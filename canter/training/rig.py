"""Puts together what a spec describes: its envs, its model and its callbacks."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import unwrap_wrapper

from canter.algos.arguments import constructor_arguments
from canter.algos.engine_choice import resolve
from canter.algos.fit import check_fit, check_single_env, check_teleop
from canter.algos.model import build_model
from canter.algos.registry import find_algo
from canter.config.classes import instantiate
from canter.config.spec import Encoder, RunSpec
from canter.encoders.storage import to_bytes
from canter.encoders.wrapper import EncodeObservation
from canter.errors import CanterError, SettingError
from canter.pipeline.encoding import wrappers_in_use
from canter.pipeline.single import make_env
from canter.pipeline.training_envs import make_training_envs
from canter.pipeline.vector import RawSpaces, misfit_spaces
from canter.runs.spaces import space_to_json
from canter.training.env_choice import resolve_vec_env
from canter.training.lending import Lender
from canter.training.threads import compute_threads
from canter.wrappers.base import Env

if TYPE_CHECKING:
    from canter.training.teleoperation import Teleoperation


@dataclass(frozen=True)
class Rig:
    spec: RunSpec  # resolved
    explanation: str  # of what `auto` chose
    model: BaseAlgorithm
    callbacks: list[BaseCallback]
    eval_envs: list[Env]
    lender: Lender | None  # with `single_env`
    teleop: "Teleoperation | None"

    @property
    def is_evaluated(self) -> bool:
        """Not where that would drive the one env away from the person who is there to stop it."""
        return not (self.teleop and self.spec.single_env)

    @property
    def spaces(self) -> RawSpaces:
        return RawSpaces(self.eval_envs[0].observation_space, self.eval_envs[0].action_space)


def has_candidate_workers(spec: RunSpec) -> bool:
    return find_algo(spec.algo).searches_weights and spec.n_envs > 1


def assemble(
    spec: RunSpec,
    live_callbacks: Sequence[BaseCallback],
    cleanup: contextlib.ExitStack,
    record_folder: Path | None = None,
) -> Rig:
    """`cleanup` closes every env, and any window."""
    if spec.is_encoded and str(spec.policy).startswith(("Cnn", "MultiInput")):
        spec = spec.model_copy(update={"policy": None})  # a preset's choice for pixels
    constructor_arguments(spec)
    spec, teleop = _with_teleop(spec, record_folder, cleanup)
    check_single_env(spec)
    callbacks = [*(instantiate("callback", call, BaseCallback) for call in spec.callback), *live_callbacks]  # type: ignore[type-abstract]
    with contextlib.ExitStack() as eval_cleanup:
        # These first: a mistake shows itself here, and not in a worker process.
        eval_envs: list[Env] = [teleop.relay] if teleop and spec.single_env else []
        while len(eval_envs) < spec.n_eval_envs:
            eval_envs.append(eval_cleanup.enter_context(make_env(spec.for_evaluation())))
        check_fit(spec, eval_envs[0])
        spec = _with_encoder_of(eval_envs[0], spec)
        spec, about_envs = resolve_vec_env(spec, eval_envs[0], bool(callbacks))
        owner = eval_cleanup.pop_all()
    lender = Lender(eval_envs[0]) if spec.single_env and not teleop else None
    if lender is None:  # or else the training envs close it
        cleanup.enter_context(owner)
    envs = make_training_envs(
        spec, 1 if has_candidate_workers(spec) else spec.n_envs, teleop.relay if teleop else lender
    )
    cleanup.callback(envs.close)
    trained_on = RawSpaces(*(envs.get_attr(f"{role}_space", 0)[0] for role in RawSpaces._fields))
    if misfit_spaces(trained_on, eval_envs[0]):
        raise SettingError("eval_env_kwargs", "eval_env_kwargs must leave the env's spaces as they are in training.")
    spec, explanation = resolve(spec, envs.observation_space, envs.action_space)
    cleanup.enter_context(compute_threads(spec))
    if teleop:
        callbacks.insert(0, teleop)
        about_envs.append("Teleoperation: one env, and updates between its episodes. Press m to let the agent drive.")
    model = build_model(spec, envs, bool(callbacks))
    return Rig(spec, "\n".join([explanation, *about_envs]), model, callbacks, eval_envs, lender, teleop)


def _with_teleop(
    spec: RunSpec, record_folder: Path | None, cleanup: contextlib.ExitStack
) -> tuple[RunSpec, "Teleoperation | None"]:
    if not spec.teleop:
        if record_folder:
            raise CanterError("--record-folder needs --teleop.")
        return spec, None
    check_teleop(spec)
    spec = spec.model_copy(update={"n_envs": 1, "vec_env": "dummy", "overlap": False})

    from canter.training.teleoperation import Teleoperation  # with pygame

    return spec, Teleoperation(spec, record_folder, cleanup)


def _with_encoder_of(env: Env, spec: RunSpec) -> RunSpec:
    """Only an env shows what its encoder is given, and draws random features."""
    wrapper = unwrap_wrapper(env, EncodeObservation)
    if not isinstance(wrapper, EncodeObservation) or (spec.encoder and spec.encoder.input_space):
        return spec
    content = spec.encoder.content if spec.encoder and not spec.random_features else to_bytes(wrapper.encoding.vae)
    encoder = Encoder.of(content, space_to_json(wrapper.env.observation_space))
    return spec.model_copy(update={"encoder": encoder, "env_wrapper": wrappers_in_use(spec, env)})
