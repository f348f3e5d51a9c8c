"""`--resume`: the same run, in the same folder, from its resume checkpoint."""

import contextlib
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pydantic
from stable_baselines3.common.callbacks import BaseCallback

from canter.algos.auto.choice import for_this_machine
from canter.algos.exploration.noise import parameter_noise_of
from canter.algos.weights import borrowing_torch, optimizers_of
from canter.common.errors import CanterError, DamagedFileError, first_problem
from canter.common.processes import exits_as_errors, join_for_shell, outliving_the_terminal
from canter.common.reading import Archive, reading
from canter.common.spaces import misfit_spaces
from canter.config.spec import RunSpec
from canter.runs.buffer_file import read_buffer
from canter.runs.checkpoint import Checkpoint, read_checkpoint, read_tensors
from canter.runs.folder import RunFolder
from canter.runs.lock import holding
from canter.runs.logs import open_logs, rewind_logs
from canter.runs.record import Record, Recording, Resumption
from canter.runs.replay_buffer import end_open_episodes
from canter.runs.resume_checkpoint import COUNTERS, ResumeState, remove_leftovers
from canter.runs.search import offering_a_good_checkpoint
from canter.runs.trust import unpickle_policy, vet_imports
from canter.runs.zoo import side_files
from canter.training.callback import TrainingCallback
from canter.training.logger import open_logger
from canter.training.outputs import Outputs
from canter.training.recording import mark_dataset, recording_of_resume
from canter.training.refill import transitions_to_refill
from canter.training.session import Outcome, run_session
from canter.training.setup.assemble import RunContext, assemble
from canter.training.signals import stop_requests
from canter.training.warm_start import load_learned


def open_to_resume(path: Path) -> tuple[RunFolder, Record]:
    """`path` is the run's folder, or a file in it."""
    folder = path.parent if path.is_file() else path
    with offering_a_good_checkpoint(folder):
        run = RunFolder.open(folder)
    if run.zoo:
        raise CanterError(f"{folder} is RL Zoo's, which saves too little to resume. Start from its weights with -i.")
    return run, Record.read(run.record)


def resume(
    run: RunFolder,
    changes: Mapping[str, Any],
    outputs: Outputs,
    live_callbacks: Sequence[BaseCallback] = (),
    trust: bool = False,
) -> Outcome:
    """Nothing in the folder is changed until all of it has been read."""
    outputs.check()
    with outliving_the_terminal(), exits_as_errors(), contextlib.ExitStack() as cleanup:
        cleanup.enter_context(holding(run))
        record = Record.read(run.record)
        if record.status == "finished" and changes.get("n_timesteps") in (None, record.step, record.spec.n_timesteps):
            outputs.say(f"{run.path} has nothing left to do. To train it further, give -n a higher total.")
            return Outcome(run, record)
        vet_imports(record.spec.model_dump(), run.path, trust)
        with offering_a_good_checkpoint(run.path):
            point = read_checkpoint(run.resume_checkpoint)
            with reading(point.path):
                state = ResumeState.model_validate(point.notes["resume"])
            if trust:
                unpickle_policy(point.path)
            spec = _changed(for_this_machine(record.spec), changes, point.step)
            spec = spec.model_copy(update=_contents(record.spec, point))
            recording = recording_of_resume(record, outputs, trust)
            rig = assemble(spec, live_callbacks, cleanup, outputs.record_folder, recording, keeps_policy=True)
            seed = rig.spec.seed_after_resume(len(record.resumes) + 1)
            _restore(rig, point, state, seed)
            refill = _restore_buffer(rig.model, point, state)
            stop = cleanup.enter_context(stop_requests())
            supervisor = TrainingCallback(rig, run, record, outputs, stop, refill)

        record.resumes.append(Resumption(step=point.step, seed=seed))
        record.spec, record.engine, record.resume_step = rig.spec, rig.spec.engine, point.step
        record.status, record.error, record.diverged, record.test_score = "running", None, False, None
        record.test_score_cut, about_code = False, record.note_code(outputs.python_config, live_callbacks)
        record.reporting.recording = recording or record.reporting.recording
        record.reporting.resume_interval = outputs.resume_interval or record.reporting.resume_interval
        logger = open_logger(record.reporting, outputs.verbose, rig.spec, run, resumed_at=point.step)
        rig.model.set_logger(cleanup.enter_context(logger))
        if recording:
            mark_dataset(record)
        remove_leftovers(run, state.buffer)
        rewind_logs(run, state.log_sizes, outputs.warn)
        supervisor.evaluator.repair_log(outputs.warn)
        record.resumes[-1].episodes = open_logs(run, rig.model.env)
        side_files.write_settings(run, rig.spec, record.command)
        supervisor.plan_resume_checkpoint()
        supervisor.write_record()  # last, so that a run that cannot go on keeps its status and its scores
        heading = f"Resuming {run.path} at step {point.step:,} of {rig.spec.n_timesteps:,}"
        outputs.say(heading, rig.explanation, *about_code)
        _say_what_differs(outputs, record.reporting.recording, recording, refill)
        return run_session(supervisor)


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
        raise CanterError(first_problem(error)) from None
    if changed.dataset and not spec.dataset:
        raise CanterError("this run has no dataset. For a new run from its weights, use --init-from.")
    if changed.teleop and changed.n_envs > 1:
        raise CanterError(
            f"--teleop drives one env, and this run has {changed.n_envs}. Start from its weights with -i."
        )
    if changed.n_timesteps != spec.n_timesteps and changed.n_timesteps < step:
        raise CanterError(f"-n is the new total, and the run is at step {step:,}, past {changed.n_timesteps:,}.")
    return changed.model_copy(update={"user_settings": frozenset(changes)})


def _contents(vetted: RunSpec, point: Checkpoint) -> dict[str, Any]:
    """The bytes that run.json lacks. What names code is taken from there alone."""
    skills = (
        vetted.skills and point.spec.skills and vetted.skills.model_copy(update={"content": point.spec.skills.content})
    )
    return {"encoder": point.spec.encoder, "skills": skills}


def _restore(rig: RunContext, point: Checkpoint, state: ResumeState, seed: int) -> None:
    model: Any = rig.model
    if misfit := misfit_spaces(point.spaces, rig.eval_envs[0]):
        raise CanterError(f"the run does not fit {rig.spec.env_id} as it is now: {misfit}.")
    load_learned(model, rig.spec, point)
    with borrowing_torch(model), reading(point.path), Archive(point.path) as archive:
        for name, optimizer in optimizers_of(model).items():
            optimizer.load_state_dict(read_tensors(archive, name))
    model.num_timesteps = point.step
    model._update_current_progress_remaining(point.step, rig.spec.n_timesteps)
    for name in state.counters.keys() & set(COUNTERS):
        setattr(model, name, state.counters[name])
    if (noise := parameter_noise_of(model)) and state.noise_scale:
        noise.scale = state.noise_scale
    if hasattr(model, "exploration_rate"):
        model.exploration_rate = point.exploration_rate
    model.ep_info_buffer = deque(state.recent_episodes, model._stats_window_size)
    model.ep_success_buffer = deque(state.recent_successes, model._stats_window_size)
    model.set_random_seed(seed)


def _restore_buffer(model: Any, point: Checkpoint, state: ResumeState) -> int:
    """Returns the transitions that it must hold before the next update, if it was lost."""
    if getattr(model, "replay_buffer", None) is None or not point.step:
        return 0
    if not (state.buffer and (path := point.path.with_name(state.buffer)).exists()):
        return transitions_to_refill(model)
    try:
        read_buffer(path, model.replay_buffer)
    except DamagedFileError as error:
        raise DamagedFileError(f"{error} Delete it to resume with a new buffer.") from None
    end_open_episodes(model.replay_buffer)
    return state.refill
