"""One stretch of learning, from a run's start or its resume checkpoint, and each way in which it can end."""

import contextlib
import functools
from dataclasses import dataclass
from typing import Any

from canter.a3c.workers import Workers
from canter.agent.evaluation import Evaluation
from canter.algos.registry import find_algo
from canter.common.errors import DivergedError, RunError, without_passwords
from canter.common.processes import Rescue, ending_if_hung, exits_as_errors, saving
from canter.common.shell import command_to_type
from canter.runs.folder import RunFolder
from canter.runs.record import Record
from canter.runs.resume_checkpoint import making_room
from canter.runs.zoo import side_files
from canter.training.ars_workers import candidate_workers
from canter.training.callback import TrainingCallback
from canter.training.failures import check_soundness, with_step
from canter.training.fallback import note_fallback
from canter.training.setup.assemble import has_candidate_workers
from canter.training.signals import StopLearning


@dataclass(frozen=True)
class Outcome:
    run: RunFolder
    record: Record
    test: Evaluation | None = None  # of the best model, on episodes that had no part in choosing it
    signal: int | None = None  # that came during the run


def resume_command(run: RunFolder, record: Record) -> str:
    config = ["-conf", record.python_config] if record.python_config else []
    return command_to_type("train", "--resume", run.path, *config)


def run_session(supervisor: TrainingCallback) -> Outcome:
    run, record, stop = supervisor.run, supervisor.record, supervisor.stop
    rescue = Rescue(lambda: stop.is_between_updates, functools.partial(_rescue, supervisor))
    with ending_if_hung(rescue):
        try:
            with exits_as_errors(), supervisor.progress:
                _learn(supervisor)
                _save(supervisor)
                is_finished, test = _score(supervisor)
        except BaseException as error:
            record.status, record.error = "failed", without_passwords(str(error)) or type(error).__name__
            record.diverged = isinstance(error, DivergedError)
            with contextlib.suppress(RunError):  # on a full disk, the first error says it all
                supervisor.write_record()
            if supervisor.outputs.resumable:
                error.add_note(
                    f"The resume checkpoint is at step {record.resume_step:,}: {resume_command(run, record)}"
                )
            raise
    try:
        supervisor.save_replay_buffer()  # last, since it may fill the disk
    except RunError as error:
        message = f"{error} All else was saved, and the agent is in {run.checkpoint(None)}"
        if is_finished:
            raise RunError(message) from None
        supervisor.outputs.warn(message)
    finally:
        record.status = "finished" if is_finished else "interrupted"
        supervisor.write_record()
    return Outcome(run, record, test, stop.signal)


def _save(supervisor: TrainingCallback) -> None:
    """The model first, since a replay buffer may not fit the disk."""
    with saving():
        supervisor.refill.restore_settings()
        supervisor.save_model(supervisor.run.final_model)
        making_room(supervisor.run, lambda: side_files.write_normalizer(supervisor.run, supervisor.training_env))
        supervisor.save_resume_checkpoint()


def _score(supervisor: TrainingCallback) -> tuple[bool, Evaluation | None]:
    """Returns whether the run came to its end, and the test of its best model."""
    if not (supervisor.stop.signal or supervisor.is_called_off):
        with contextlib.suppress(StopLearning), supervisor.stop.armed():
            if not supervisor.evaluator.is_on:
                return True, None
            supervisor.evaluate()
            return True, supervisor.evaluator.test_best_model()
    return False, None


def _rescue(supervisor: TrainingCallback, signal: int) -> None:
    """In another thread than the main one, which hangs. The process ends after this."""
    supervisor.stop.give_up_on_main_thread(signal)
    supervisor.progress.close()
    if supervisor.stop.is_between_updates:
        _save(supervisor)
    record = supervisor.record
    record.status = "interrupted"
    supervisor.write_record()
    if supervisor.outputs.resumable:
        print(f"The resume checkpoint is at step {record.resume_step:,}: {resume_command(supervisor.run, record)}")


def _learn(supervisor: TrainingCallback) -> None:
    try:
        _learn_until_stopped(supervisor)
    except BaseException as error:
        if supervisor.stop.signal and not isinstance(error, DivergedError):
            return  # the same signal may have killed the env's simulator
        check_soundness(supervisor.model, error, supervisor.rig.callbacks)
        supervisor.refill.restore_settings()
        with contextlib.suppress(RunError):  # the earlier point stands, and the error will give its step
            supervisor.save_resume_checkpoint()
        if (clearer := with_step(supervisor.model, error)) is not error:
            raise clearer from None
        raise


def _learn_until_stopped(supervisor: TrainingCallback) -> None:
    model, stop = supervisor.model, supervisor.stop
    try:
        with contextlib.ExitStack() as cleanup, stop.armed():
            if supervisor.rig.spec.init_from and supervisor.evaluator.is_on and not supervisor.evaluator.history:
                supervisor.evaluate()  # so that the best model is never worse than the one that was handed over
            if supervisor.rig.spec.engine == "jax":
                _attach_to_engine(model, supervisor)
            steps, arguments = _learn_arguments(supervisor, cleanup)
            learn = functools.partial(model.learn, steps, supervisor, reset_num_timesteps=False, **arguments)
            if teleop := supervisor.rig.teleop:
                try:
                    teleop.run(learn, model, supervisor.rig.spec, _seed_of_session(supervisor), stop)
                finally:
                    supervisor.is_called_off |= teleop.cockpit.was_quit
            else:
                learn()
    except StopLearning:
        if supervisor.locals:  # or else training never started
            supervisor.on_training_end()


def _attach_to_engine(model: Any, supervisor: TrainingCallback) -> None:
    model.between_bursts = supervisor.stop.check  # it has no torch optimiser to hook
    model.on_fallback = functools.partial(note_fallback, supervisor.rig.spec, supervisor.record, supervisor.outputs.say)
    model.is_looked_at = supervisor.looks_at
    supervisor.stop.engine_is_updating = lambda: model.is_updating


def _learn_arguments(supervisor: TrainingCallback, cleanup: contextlib.ExitStack) -> tuple[int, dict[str, Any]]:
    model, spec, record = supervisor.model, supervisor.rig.spec, supervisor.record
    arguments: dict[str, Any] = {}
    if (interval := record.reporting.log_interval) != -1:
        arguments["log_interval"] = interval if interval > 0 else None
    if has_candidate_workers(spec):
        arguments["async_eval"] = cleanup.enter_context(candidate_workers(model, spec, _seed_of_session(supervisor)))
    if spec.algo == "a3c":
        arguments["crew"] = Workers(spec, supervisor.training_env)
        if spec.eval_freq > 0 and supervisor.evaluator.is_on:
            cleanup.enter_context(supervisor.evaluating_in_a_process())
    # SB3 adds the steps to its counter. ARS's schedules take them for the total, so the supervisor ends it.
    done = 0 if find_algo(spec.algo).searches_weights else model.num_timesteps
    return max(spec.n_timesteps - done, 0), arguments


def _seed_of_session(supervisor: TrainingCallback) -> int:
    resumes = supervisor.record.resumes
    return resumes[-1].seed if resumes else supervisor.rig.spec.seeds.train
