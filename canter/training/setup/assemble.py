"""Puts together what a spec describes: its envs, its model and its callbacks."""

import contextlib
import functools
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import unwrap_wrapper

from canter.agent.wrapper_statistics import lost_statistics
from canter.algos.auto.choice import resolve
from canter.algos.build.fit import check_fit
from canter.algos.build.model import build_model
from canter.algos.build.policy_choice import (
    choose_policy,
    fit_extractor,
    fit_to_policy,
    with_choices_unscaled,
    with_images_unscaled,
)
from canter.algos.registry import find_algo
from canter.algos.spaces.actions import REACH, BoxActions
from canter.algos.spaces.wrapper import AdaptSpaces
from canter.common.errors import CanterError, SettingError
from canter.common.space_json import space_to_json
from canter.common.spaces import RawSpaces, is_nested, misfit_spaces
from canter.common.text import counted
from canter.config.classes import instantiate
from canter.config.spec import Encoder, RunSpec
from canter.datasets.dataset import load_dataset
from canter.datasets.fit import Fit
from canter.datasets.recording import RecordEpisodes, open_writer
from canter.offline.experience import DatasetExperience
from canter.runs.record import Recording
from canter.skills.choosing import CountPrimitiveSteps
from canter.skills.feature import add_look_ahead, as_the_policy_meets_it, try_skills
from canter.training.evaluation.shared_env import SharedEnv
from canter.training.setup.checks import checked_settings
from canter.training.setup.threads import compute_threads
from canter.training.setup.vec_env_choice import resolve_vec_env
from canter.vae.encoding import wrappers_in_use
from canter.vae.storage import to_bytes
from canter.vae.wrapper import EncodeObservation
from canter.vec_env.memory import EnvMemory, check_workers_fit
from canter.vec_env.single import Layer, make_env
from canter.vec_env.training_envs import make_training_envs
from canter.wrappers.base import Env

if TYPE_CHECKING:
    from canter.teleop.learning import Teleoperation


@dataclass(frozen=True)
class RunContext:
    spec: RunSpec  # resolved
    explanation: str  # of what `auto` chose
    model: BaseAlgorithm
    callbacks: list[BaseCallback]
    eval_envs: list[Env]
    lender: SharedEnv | None  # with `single_env`
    teleop: "Teleoperation | None"

    @property
    def is_evaluated(self) -> bool:
        """Not where that would drive the one env away from the person who is there to stop it."""
        return not (self.teleop and self.spec.single_env)

    @property
    def spaces(self) -> RawSpaces:
        return RawSpaces.of(self.eval_envs[0])


def has_candidate_workers(spec: RunSpec) -> bool:
    return find_algo(spec.algo).searches_weights and spec.n_envs > 1


def assemble(
    spec: RunSpec,
    live_callbacks: Sequence[BaseCallback],
    cleanup: contextlib.ExitStack,
    record_folder: Path | None = None,
    recording: Recording | None = None,
    keeps_policy: bool = False,
) -> RunContext:
    """`cleanup` closes every env, and any window. `keeps_policy` is for weights that are about to be loaded."""
    spec = checked_settings(spec)
    teleop = _teleoperation(spec, record_folder, cleanup)
    callbacks = [instantiate("callback", call, BaseCallback, secrets=spec.secrets) for call in spec.callback]  # type: ignore[type-abstract]
    callbacks += live_callbacks
    with contextlib.ExitStack() as eval_cleanup:
        # These first: a mistake shows itself here, and not in a worker process.
        eval_envs: list[Env] = [teleop.relay] if teleop and spec.single_env else []
        memory = EnvMemory("n_eval_envs", spec.n_eval_envs)
        while len(eval_envs) < spec.n_eval_envs:
            eval_envs.append(memory.count(eval_cleanup.enter_context(make_env(spec.for_evaluation()))))
        if spec.skills:
            try_skills(spec, eval_envs[0])
        check_fit(spec, policys_env := as_the_policy_meets_it(spec, eval_envs[0]))
        spec = _with_encoder_of(eval_envs[0], spec)
        spec, about_policy = (spec, []) if keeps_policy else choose_policy(spec, policys_env)
        spec, about_settings = fit_to_policy(spec, policys_env)
        if not (keeps_policy or spec.init_from):
            spec = with_images_unscaled(spec, eval_envs[0].observation_space)
            spec = with_choices_unscaled(spec, eval_envs[0].observation_space)
        adapted = AdaptSpaces(policys_env, spec)
        about_settings += _about_adapters(spec, adapted)
        recorder = _recorder(recording, spec, eval_envs[0]) if recording else None
        spec, about_envs = resolve_vec_env(spec, eval_envs[0], bool(callbacks))
        check_workers_fit(_workers_of(spec), memory.of_first_env)
        _check_statistics(spec, eval_envs[0], keeps_policy)
        owner = eval_cleanup.pop_all()
    lender = SharedEnv(eval_envs[0]) if spec.single_env and not teleop else None
    if lender is None:  # or else the training envs close it
        cleanup.enter_context(owner)
    count = 1 if has_candidate_workers(spec) else spec.n_envs
    envs = make_training_envs(spec, count, teleop.relay if teleop else lender, _around_each(spec, recorder))
    cleanup.callback(envs.close)
    trained_on = RawSpaces(*(envs.get_attr(f"{role}_space", 0)[0] for role in RawSpaces._fields))
    if misfit_spaces(trained_on, adapted):
        name = "eval_env" if spec.eval_env else "eval_env_kwargs"
        raise SettingError(name, f"{name} must leave the env's spaces as they are in training.")
    spec = fit_extractor(spec, envs.observation_space)
    spec, explanation = resolve(spec, envs.observation_space, envs.action_space)
    cleanup.enter_context(compute_threads(spec))
    if teleop:
        callbacks.insert(0, teleop)
        about_envs.append("Teleoperation: one env, and updates between its episodes. Press m to let the agent drive.")
    counter = CountPrimitiveSteps(envs) if spec.chooses_skills else None
    model = build_model(spec, counter or envs, bool(callbacks))
    if counter:
        counter.model = model
    if spec.look_ahead:
        add_look_ahead(model, spec, eval_envs[0])
    if spec.dataset:
        about_envs += _give_dataset(model, spec, eval_envs[0], is_resumed=keeps_policy)
    return RunContext(
        spec,
        "\n".join([explanation, *about_envs, *about_policy, *about_settings]),
        model,
        callbacks,
        eval_envs,
        lender,
        teleop,
    )


def _workers_of(spec: RunSpec) -> int:
    """The processes that will hold training envs on this machine, beside the run's own."""
    if spec.vec_env == "subproc" or has_candidate_workers(spec):
        return spec.n_envs
    return min(spec.env_processes or spec.n_envs, spec.n_envs) - 1 if spec.vec_env == "split" else 0


def _check_statistics(spec: RunSpec, env: Env, keeps_policy: bool) -> None:
    """A new run is refused. One that goes on from stored weights is told, since they need the same wrappers."""
    if loss := lost_statistics(spec, env):
        if not keeps_policy or loss.setting in spec.user_settings:
            raise SettingError(loss.setting, loss.refusal)
        print(loss.warning, file=sys.stderr)


def _about_adapters(spec: RunSpec, env: AdaptSpaces) -> list[str]:
    actions = env.action_adapter
    is_stretched = isinstance(actions, BoxActions) and actions.is_stretched.any()
    if spec.look_ahead and (is_stretched or is_nested(actions.raw) or not env.observation_adapter.changes_nothing):
        needs = "a bounded Box of actions, and observations that SB3 reads as they are"
        raise SettingError("look_ahead", f"look_ahead needs {needs}. Those of {spec.env_id} are not.")
    reach = f"Actions: {spec.algo} needs bounds, so where one is missing it tries values near 0 or near the other bound"
    return [f"{reach}, up to {REACH:,} away. Give the env's actions bounds to change that."] if is_stretched else []


def _around_each(spec: RunSpec, recorder: Layer | None) -> Layer:
    """A recording holds the env's own steps, whatever the policy chooses from."""
    return lambda env: as_the_policy_meets_it(spec, recorder(env) if recorder else env)


def _recorder(recording: Recording, spec: RunSpec, env: Env) -> Layer:
    if spec.dataset:
        raise CanterError("--record has nothing to record, since learning from a dataset steps no env.")
    if spec.vec_env == "ray" or has_candidate_workers(spec):
        raise CanterError(
            f"--record does not work with {'--vec-env ray' if spec.vec_env == 'ray' else 'n_envs above 1'}."
        )
    return functools.partial(RecordEpisodes, writer=open_writer(recording.output, spec, env, recording.flatten_actions))


def _give_dataset(model: Any, spec: RunSpec, env: Env, is_resumed: bool) -> list[str]:
    """Returns what there is to say about it."""
    notes: list[str] = []
    dataset = load_dataset(Fit.of(spec, env, notes.append, is_resumed))
    arguments = model.gamma, model.validation_split, spec.seeds.train
    model.experience = experience = DatasetExperience(dataset, env.observation_space, model.env, *arguments)
    held_out = counted(experience.held_out_episodes, "episode")
    return [f"Dataset: {dataset}. Held out: {held_out}. A step is one update.", *notes]


def _teleoperation(spec: RunSpec, record_folder: Path | None, cleanup: contextlib.ExitStack) -> "Teleoperation | None":
    if not spec.teleop:
        if record_folder:
            raise CanterError("--record-folder needs --teleop.")
        return None

    from canter.teleop.learning import Teleoperation  # with pygame

    return Teleoperation(spec, record_folder, cleanup)


def _with_encoder_of(env: Env, spec: RunSpec) -> RunSpec:
    """Only an env shows what its encoder is given, and draws random features."""
    wrapper = unwrap_wrapper(env, EncodeObservation)
    if not isinstance(wrapper, EncodeObservation) or (spec.encoder and spec.encoder.input_space):
        return spec
    content = spec.encoder.content if spec.encoder and not spec.random_features else to_bytes(wrapper.encoding.vae)
    encoder = Encoder.of(content, space_to_json(wrapper.env.observation_space))
    return spec.model_copy(update={"encoder": encoder, "env_wrapper": wrappers_in_use(spec, env)})
