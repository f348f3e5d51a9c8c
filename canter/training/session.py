"""One stretch of learning, from a run's start or its resume point, and each way in which it can end."""

import contextlib
import functools
from dataclasses import dataclass
from typing import Any

from canter.agent.evaluation import Evaluation
from canter.algos.registry import find_algo
from canter.algos.weights import check_weights
from canter.errors import DivergedError, NotFiniteError, RunError
from canter.runs.folder import RunFolder
from canter.runs.record import Record
from canter.training.candidates import candidate_workers
from canter.training.commands import command_to_type
from canter.training.crew import Crew
from canter.training.rig import has_candidate_workers
from canter.training.stopping import StopLearning
from canter.training.supervisor import Supervisor


@dataclass(frozen=True)
class Outcome:
    run: RunFolder
    record: Record
    test: Evaluation | None = None  # of the best model, on episodes that had no part in choosing it
    signal: int | None = None  # that came during the run


def resume_command(run: RunFolder, record: Record) -> str:
    config = ["-conf", record.python_config] if record.python_config else []
    return command_to_type("train", "--resume", run.path, *config)


def run_session(supervisor: Supervisor) -> Outcome:
    run, record, stop = supervisor.run, supervisor.record, supervisor.stop
    test, is_finished = None, False
    try:
        with supervisor.progress:
            _learn(supervisor)
            supervisor.save_resume_point()
            supervisor.save_final_model()
            if not (stop.signal or supervisor.is_called_off):
                with contextlib.suppress(StopLearning), stop.armed():
                    if supervisor.rig.is_evaluated:
                        supervisor.evaluate()
                        test = supervisor.evaluator.test_best_model()
                    is_finished = True
    except BaseException as error:
        record.status, record.error = "failed", str(error) or type(error).__name__
        record.diverged = isinstance(error, DivergedError)
        with contextlib.suppress(RunError):  # on a full disk, the first error says it all
            supervisor.write_record()
        if supervisor.outputs.resumable:
            error.add_note(f"The resume point is at step {record.resume_step:,}: {resume_command(run, record)}")
        raise
    record.status = "finished" if is_finished else "interrupted"
    supervisor.write_record()
    return Outcome(run, record, test, stop.signal)


def _learn(supervisor: Supervisor) -> None:
    model, stop = supervisor.model, supervisor.stop
    try:
        with contextlib.ExitStack() as cleanup, stop.armed():
            if supervisor.rig.spec.init_from and not supervisor.evaluator.history:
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
    except Exception as error:
        if stop.signal and not isinstance(error, DivergedError):
            return  # the same signal may have killed the env's simulator
        _save_what_is_sound(supervisor, error)
        raise


def _attach_to_engine(model: Any, supervisor: Supervisor) -> None:
    model.between_bursts = supervisor.stop.check  # it has no torch optimiser to hook
    model.is_looked_at = supervisor.looks_at
    supervisor.stop.engine_is_updating = lambda: model.is_updating


def _learn_arguments(supervisor: Supervisor, cleanup: contextlib.ExitStack) -> tuple[int, dict[str, Any]]:
    model, spec, record = supervisor.model, supervisor.rig.spec, supervisor.record
    arguments: dict[str, Any] = {}
    if (interval := record.reporting.log_interval) != -1:
        arguments["log_interval"] = interval if interval > 0 else None
    if has_candidate_workers(spec):
        arguments["async_eval"] = cleanup.enter_context(candidate_workers(model, spec, _seed_of_session(supervisor)))
    if find_algo(spec.algo).asynchronous:
        arguments["crew"] = Crew(spec, supervisor.training_env)
        if spec.eval_freq > 0:
            cleanup.enter_context(supervisor.evaluating_in_a_process())
    # SB3 adds the steps to its counter. ARS's schedules take them for the total, so the supervisor ends it.
    done = 0 if find_algo(spec.algo).searches_weights else model.num_timesteps
    return max(spec.n_timesteps - done, 0), arguments


def _seed_of_session(supervisor: Supervisor) -> int:
    resumes = supervisor.record.resumes
    return resumes[-1].seed if resumes else supervisor.rig.spec.seeds.train


def _save_what_is_sound(supervisor: Supervisor, error: Exception) -> None:
    """After an env's error the model is as good as ever. Raises a clearer error where there is one."""
    model = supervisor.model
    try:
        check_weights(model)
    except DivergedError as divergence:
        raise divergence from None
    if isinstance(error, ValueError) and "to satisfy the constraint" in str(error):  # torch's distributions
        raise DivergedError(f"at step {model.num_timesteps:,}, the policy's output holds NaN or infinity.") from None
    if not (supervisor.stop.is_updating or "the action" in str(error)):
        with contextlib.suppress(RunError):  # the earlier point stands, and the error will give its step
            supervisor.save_resume_point()
    if isinstance(error, NotFiniteError):
        raise DivergedError(f"at step {model.num_timesteps + model.n_envs:,}, {error}.") from None
