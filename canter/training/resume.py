"""`--resume`: the same run, in the same folder, from its resume checkpoint."""

import contextlib
import dataclasses
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pydantic
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from canter.agent.agent import spaces_of
from canter.agent.own_model import require_trust
from canter.algos.auto.choice import for_this_machine
from canter.algos.exploration.noise import parameter_noise_of
from canter.algos.own.buffers import MEMBER, restore_buffer_attributes
from canter.algos.weights import borrowing_torch, optimizers_of
from canter.common.errors import CanterError, DamagedFileError, describe_validation_error
from canter.common.processes.exits import exits_as_errors
from canter.common.processes.terminal import ignoring_closed_output, join_for_shell
from canter.common.reading import Archive, reading
from canter.common.spaces import space_mismatch
from canter.config.own_algos import is_own_algo
from canter.config.spec import RunSpec
from canter.runs.buffer_file import read_buffer
from canter.runs.checkpoint import Checkpoint, read_checkpoint, read_tensors, restore_members
from canter.runs.folder import RunFolder
from canter.runs.lock import lock_run
from canter.runs.logs import open_logs, rewind_logs
from canter.runs.record import Record, Recording, Resumption
from canter.runs.replay_buffer import truncate_unfinished_episodes
from canter.runs.resume_checkpoint import COUNTERS, ResumeState, remove_leftovers
from canter.runs.search import suggest_readable_checkpoint
from canter.runs.trust import check_algo_class, check_imports, check_objects_to_learn, unpickle_objects, unpickle_policy
from canter.runs.zoo import side_files
from canter.training.callback import TrainingCallback
from canter.training.context import RunContext
from canter.training.learned_state import load_learned_state
from canter.training.logger import open_logger, set_logger
from canter.training.outputs import Outputs
from canter.training.recording import mark_dataset, recording_of_resume
from canter.training.refill import transitions_to_refill
from canter.training.setup.build import build_run
from canter.training.signals import stop_requests
from canter.training.train import Outcome, learn_and_finish, learn_takes


def open_to_resume(path: Path) -> tuple[RunFolder, Record]:
    """`path` is the run's folder, or a file in it."""
    folder = path.parent if path.is_file() else path
    with suggest_readable_checkpoint(folder):
        run = RunFolder.open(folder)
    if run.zoo:
        raise CanterError(f"{folder} is from RL Zoo or the Hub, and holds too little to resume. Start from it with -i.")
    return run, Record.read(run.record)


def resume(
    run: RunFolder,
    changes: Mapping[str, Any],
    outputs: Outputs,
    callback_objects: Sequence[BaseCallback] = (),
    trust: bool = False,
) -> Outcome:
    """Continue a run. Nothing in its folder is changed until all of it has been read.

    :param run: The run's folder.
    :param changes: New values for fields of the spec, out of `options.CHANGEABLE`, or objects that are given again.
    :param outputs: How the run reports from now on.
    :param callback_objects: Callback objects, which a run cannot store.
    :param trust: Whether code that is stored in the run may run.
    """
    outputs.check()
    with ignoring_closed_output(), exits_as_errors(), contextlib.ExitStack() as cleanup:
        cleanup.enter_context(lock_run(run))
        record = Record.read(run.record)
        if record.status == "finished" and changes.get("n_timesteps") in (None, record.step, record.spec.n_timesteps):
            record.needs_trust = trust
            outputs.say(f"{run.path} has nothing left to do. To train it further, give -n a higher total.")
            return Outcome(run, record)
        check_imports(record.spec.model_dump(), run.path, trust)
        with suggest_readable_checkpoint(run.path):
            checkpoint = dataclasses.replace(read_checkpoint(run.resume_checkpoint), is_trusted=trust)
            with reading(checkpoint.path):
                state = ResumeState.model_validate(checkpoint.notes["resume"])
            if trust:
                unpickle_objects(checkpoint.path, record.spec)
                unpickle_policy(checkpoint.path)
            spec = _changed(for_this_machine(record.spec), changes, checkpoint.step)
            check_algo_class(spec, run.path)
            check_objects_to_learn(spec)
            with reading(checkpoint.path), Archive(checkpoint.path) as archive:
                spec = restore_members(spec, archive)  # only the bytes: what names code comes from the vetted run.json
            recording = recording_of_resume(record, outputs, trust)
            context = RunContext(spec, outputs, cleanup, recording, keeps_policy=True, is_resumed=True)
            features = build_run(context, callback_objects)
            seed = context.spec.seed_after_resume(len(record.resumes) + 1)
            restore_model(context, checkpoint, state, seed)
            if is_own_algo(spec.algo) and run.best_model.exists():  # which the run may load, to test it
                require_trust(context.model, dataclasses.replace(read_checkpoint(run.best_model), is_trusted=trust))
            refill = restore_buffer(context.model, checkpoint, state)
            stop = cleanup.enter_context(stop_requests())
            training = TrainingCallback(context, run, record, stop, refill)

        training.other_buffers = {rank: name for rank, name in state.other_buffers.items() if rank < spec.n_learners}
        earlier_learners = None if spec.learners == record.spec.learners else record.spec.n_learners
        record.resumes.append(Resumption(step=checkpoint.step, seed=seed, earlier_learners=earlier_learners))
        record.spec, record.engine, record.resume_step = context.spec, context.spec.engine, checkpoint.step
        record.status, record.error, record.diverged = "running", None, False
        record.test_score, record.test_score_cut = None, False
        about_code = record.record_code_changes(outputs.python_config, callback_objects)
        record.reporting.recording = recording or record.reporting.recording
        record.reporting.resume_interval = outputs.resume_interval or record.reporting.resume_interval
        logger = open_logger(record.reporting, outputs.verbose, context.spec, run, resumed_at=checkpoint.step)
        set_logger(context.model, cleanup.enter_context(logger))
        if recording:
            mark_dataset(record)
        remove_leftovers(run, state.buffers)
        rewind_logs(run, state.log_sizes, outputs.warn)
        training.metrics.rewind(state.unwritten_metrics)
        training.evaluator.repair_log(outputs.warn)
        record.resumes[-1].episodes = open_logs(run, context.envs)
        side_files.write_settings(run, context.spec, record.command)
        training.plan_resume_checkpoint()
        training.write_record()  # last, so that a run that cannot go on keeps its status and its scores
        heading = f"Resuming {run.path} at step {checkpoint.step:,} of {context.spec.n_timesteps:,}"
        outputs.say(heading, *context.notes, *about_code)
        _say_what_differs(outputs, record.reporting.recording, recording, refill)
        if dropped := len(state.other_buffers) - len(training.other_buffers):
            outputs.warn(f"With fewer learners, the run goes on without {dropped} of its replay buffers.")
        return learn_and_finish(training, features)


def _say_what_differs(
    outputs: Outputs, recorded_to: Recording | None, recording: Recording | None, refill: int
) -> None:
    if refill:
        outputs.warn(
            "The resume checkpoint lacks its replay buffer. The trained policy refills it, "
            f"and updates go on once it holds {refill:,} transitions."
        )
    if recording:
        outputs.say(f"Recording goes on, to {recording.output}")
    elif recorded_to:
        outputs.warn(
            f"Nothing is recorded, since {recorded_to.output} has no mark of this run. "
            f"To record there, add: {join_for_shell(['--record', recorded_to.output])}"
        )


def _changed(spec: RunSpec, changes: Mapping[str, Any], step: int) -> RunSpec:
    packages = list(dict.fromkeys([*changes.get("gym_packages", ()), *spec.gym_packages]))
    stored = spec.model_dump() | {"secrets": spec.secrets}
    try:
        changed = RunSpec.model_validate(stored | dict(changes) | {"gym_packages": packages})
    except pydantic.ValidationError as error:
        raise CanterError(describe_validation_error(error)) from None
    if changed.dataset and not spec.dataset:
        raise CanterError("this run has no dataset. For a new run from its weights, use --init-from.")
    if changed.teleop and changed.n_envs > 1:
        raise CanterError(
            f"--teleop drives one env, and this run has {changed.n_envs}. Start from its weights with -i."
        )
    if changed.n_timesteps != spec.n_timesteps and changed.n_timesteps < step:
        raise CanterError(f"-n is the new total, and the run is at step {step:,}, past {changed.n_timesteps:,}.")
    if changed.learners != spec.learners and "num_threads" not in changes:
        changed = changed.model_copy(update={"num_threads": None})  # they were chosen for the earlier share of cores
    return changed.model_copy(update={"user_settings": frozenset(changes)})


def restore_model(context: RunContext, checkpoint: Checkpoint, state: ResumeState, seed: int) -> None:
    """Put the model back into the state that it was saved in, with a new seed."""
    model = context.model
    if checkpoint.step and not learn_takes(model, "reset_num_timesteps"):
        raise CanterError(f"{context.spec.algo_name}.learn() takes no reset_num_timesteps, so it can only start anew.")
    if misfit := space_mismatch(spaces_of(checkpoint), context.eval_envs[0]):
        raise CanterError(f"the run does not fit {context.spec.env_id} as it is now: {misfit}.")
    load_learned_state(model, context.spec, checkpoint, resumes=True)
    with borrowing_torch(model), reading(checkpoint.path), Archive(checkpoint.path) as archive:
        for name, optimizer in optimizers_of(model).items():
            optimizer.load_state_dict(read_tensors(archive, name))
    model.num_timesteps = checkpoint.step
    model._update_current_progress_remaining(checkpoint.step, context.spec.n_timesteps)
    for name in state.counters.keys() & set(COUNTERS):
        setattr(model, name, state.counters[name])
    if (noise := parameter_noise_of(model)) and state.noise_scale:
        noise.scale = state.noise_scale
    if hasattr(model, "exploration_rate"):
        model.exploration_rate = checkpoint.exploration_rate
    model.ep_info_buffer = deque(state.recent_episodes, model._stats_window_size)
    model.ep_success_buffer = deque(state.recent_successes, model._stats_window_size)
    model.set_random_seed(seed)


def restore_buffer(model: BaseAlgorithm, checkpoint: Checkpoint, state: ResumeState) -> int:
    """Fill the replay buffer. If it was lost, returns how many transitions it must hold before the next update."""
    if not isinstance(model, OffPolicyAlgorithm) or model.replay_buffer is None:
        return 0
    if not (state.buffer and (path := checkpoint.path.with_name(state.buffer)).exists()):
        return transitions_to_refill(model) if checkpoint.step else 0
    with reading(checkpoint.path), Archive(checkpoint.path) as archive:
        if MEMBER in archive.namelist():
            saved = read_tensors(archive, MEMBER.removesuffix(".pth"))
            if not restore_buffer_attributes(model.replay_buffer, saved):
                return transitions_to_refill(model)
    try:
        read_buffer(path, model.replay_buffer)
    except DamagedFileError as error:
        raise DamagedFileError(f"{error} Delete it to resume with a new buffer.") from None
    truncate_unfinished_episodes(model.replay_buffer)
    return state.refill
