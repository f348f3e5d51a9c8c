"""`train(spec)`: the one path that every run takes, and each way in which it can end."""

import contextlib
import functools
import inspect
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from sb3_contrib import ARS
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from canter.agent.evaluation import Evaluation
from canter.algos.own.storage import loads_itself
from canter.common.errors import CanterError, DivergedError, NotFiniteError, RunError, hide_credentials
from canter.common.processes.exits import exits_as_errors
from canter.common.processes.hangs import Rescue, exit_if_hung
from canter.common.processes.terminal import ignoring_closed_output
from canter.config.objects import is_local
from canter.config.own_algos import is_own_algo
from canter.config.spec import RunSpec
from canter.runs.folder import RunFolder
from canter.runs.logs import open_logs
from canter.runs.record import Record
from canter.runs.zoo import side_files
from canter.training import ars_workers
from canter.training.ars_limit import candidate_limit
from canter.training.callback import TrainingCallback
from canter.training.context import RunContext
from canter.training.failures import raise_if_diverged, raise_if_her_had_no_episode, with_step
from canter.training.hooks import Learn, TrainingHooks
from canter.training.logger import open_logger, plan_reporting, set_logger
from canter.training.next_commands import resume_command
from canter.training.outputs import Outputs
from canter.training.recording import mark_dataset
from canter.training.setup.build import build_run
from canter.training.signals import StopLearning, stop_requests
from canter.training.warm_start import warm_start
from canter.vec_env.time_limits import has_time_limit


@dataclass(frozen=True)
class Outcome:
    run: RunFolder
    record: Record
    test: Evaluation | None = None  # of the best model, on episodes that had no part in choosing it
    signal: int | None = None  # that came during the run
    final_test: Evaluation | None = None  # of the final model, if the outputs ask for it


def train(
    spec: RunSpec,
    outputs: Outputs,
    callback_objects: Sequence[BaseCallback] = (),
    trust: bool = False,
    origin: str | None = None,
) -> Outcome:
    """Train a new run. Its folder is made only once everything in the spec has been seen to work.

    :param spec: What to train.
    :param outputs: Where the run is stored, and how it reports.
    :param callback_objects: Callback objects, which a spec cannot hold.
    :param trust: Whether code that is stored with the agent to start from may run.
    :param origin: The name of the preset that the settings came from, to show the user.
    """
    outputs.check()
    with ignoring_closed_output(), exits_as_errors(), contextlib.ExitStack() as cleanup:
        context = RunContext(spec, outputs, cleanup, outputs.recording, keeps_policy=bool(spec.trained_agent))
        features = build_run(context, callback_objects)
        spec, notes = context.spec, context.notes
        for needed in ("callback", *(["log_interval"] if outputs.log_interval != -1 else [])):
            if not learn_takes(context.model, needed):
                raise CanterError(f"{spec.algo_name}.learn() must take an argument named {needed}, as SB3's does.")
        if origin:
            notes.insert(0, f"Settings: {origin}")
        if math.isfinite(limit := candidate_limit(spec)) and not has_time_limit(context.eval_envs[0]):
            notes.append(f"The env has no time limit, so a candidate's episode is truncated after {limit:,} steps.")
        if spec.trained_agent or spec.init_from:
            notes.append(warm_start(context, trust))
            spec = context.spec  # which may have taken a saved replay buffer's size

        stop = cleanup.enter_context(stop_requests())
        run = cleanup.enter_context(outputs.new_run_folder(spec))
        try:
            reporting = plan_reporting(outputs, spec)
            set_logger(context.model, cleanup.enter_context(open_logger(reporting, outputs.verbose, spec, run)))
            record = Record.start(
                spec,
                callback_objects,
                command=outputs.command,
                reporting=reporting,
                python_config=outputs.python_config,
                has_callback_objects=bool(callback_objects),
            )
            training = TrainingCallback(context, run, record, stop)
            open_logs(run, context.envs)
            mark_dataset(record)
            training.save_resume_checkpoint()  # this also writes run.json, so every run has a resume checkpoint
        except BaseException:
            if not run.record.exists():
                shutil.rmtree(run.path, ignore_errors=True)
            raise
        side_files.write_settings(run, spec, outputs.command)
        what = f"{spec.algo_name} on {spec.env_id} for {spec.n_timesteps:,} steps"
        outputs.say(f"Training {what}, seed {spec.seed}, in {run.path}", *notes)
        return learn_and_finish(training, features)


def learn_and_finish(training: TrainingCallback, features: Sequence[TrainingHooks]) -> Outcome:
    """Learn from the model's present step on. However that ends, save what is sound and record the run's status."""
    run, record, stop = training.run, training.record, training.stop
    record.needs_trust = is_local(record.spec.algo) or (is_own_algo(record.spec.algo) and loads_itself(training.model))
    training.outputs.observer.on_start(
        run, record, training.context.notes, lambda: None if stop.signal else int(training.model.num_timesteps)
    )
    with exit_if_hung(Rescue(lambda: stop.is_between_updates, functools.partial(_save_a_hung_run, training))):
        try:
            with exits_as_errors(), training.reporting():
                _learn_or_fail(training, features)
                training.save_final()
                is_finished, test, final_test = _final_scores(training)
        except BaseException as error:
            record.status, record.error = "failed", hide_credentials(str(error)) or type(error).__name__
            record.diverged = isinstance(error, DivergedError)
            with contextlib.suppress(RunError):  # on a full disk, the first error says it all
                training.write_record()
            if training.outputs.resumable:
                error.add_note(_how_to_resume(run, record))
            raise
    try:
        training.save_replay_buffer()  # last, since it may fill the disk
    except RunError as error:
        message = f"{error} All else was saved, and the agent is in {run.checkpoint(None)}"
        if is_finished:
            raise RunError(message) from None
        training.outputs.warn(message)
    finally:
        record.status = "finished" if is_finished else "interrupted"
        training.write_record()
    return Outcome(run, record, test, stop.signal, final_test)


def _learn_or_fail(training: TrainingCallback, features: Sequence[TrainingHooks]) -> None:
    """After an error, a model that has not diverged is saved as the resume checkpoint."""
    try:
        try:
            with contextlib.ExitStack() as cleanup, training.stop.armed():
                _learn(training, features, cleanup)
        except StopLearning:
            if training.locals:  # or else training never started
                training.on_training_end()
    except BaseException as error:
        if training.stop.signal and not isinstance(error, DivergedError):
            return  # the same signal may have killed the env's simulator
        raise_if_diverged(training.model, error, training.context.callbacks)
        raise_if_her_had_no_episode(training.model, error)
        training.refill.restore_settings()
        with contextlib.suppress(RunError):  # the earlier one stands, and the error will give its step
            training.save_resume_checkpoint()
        if isinstance(error, NotFiniteError):
            raise with_step(training.model, error) from None
        raise


def _learn(training: TrainingCallback, features: Sequence[TrainingHooks], cleanup: contextlib.ExitStack) -> None:
    model, spec, evaluator = training.model, training.context.spec, training.evaluator
    if spec.init_from and evaluator.is_on and not evaluator.history:
        training.evaluate()  # so that the best model is never worse than the one that the run started from
    if spec.engine == "jax":
        _connect_engine(training)
    arguments: dict[str, Any] = {}
    if (interval := training.record.reporting.log_interval) != -1:
        arguments["log_interval"] = interval if interval > 0 else None
    # SB3 adds these steps to its counter. ARS's schedules take them for the total, so the callback ends that run.
    steps = max(spec.n_timesteps - model.num_timesteps, 0)
    if isinstance(model, ARS):
        steps = spec.n_timesteps
        if ars_workers.has_workers(spec):
            arguments["async_eval"] = cleanup.enter_context(ars_workers.candidate_workers(model, spec, training.seed))
    if learn_takes(model, "reset_num_timesteps"):
        arguments["reset_num_timesteps"] = False
    learn: Learn = functools.partial(model.learn, steps, callback=training, **arguments)
    for feature in features:
        learn = feature.wrap_learn(learn, training)
    first_step = model.num_timesteps
    learn()
    if is_own_algo(spec.algo) and model.num_timesteps > first_step and not training.n_calls:
        training.outputs.warn(
            f"{spec.algo_name}.learn() never called its callback, so nothing was evaluated or saved until now."
        )


def learn_takes(model: BaseAlgorithm, argument: str) -> bool:
    """The user's own `learn` may have fewer arguments than SB3's."""
    parameters = inspect.signature(model.learn).parameters
    return argument in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _connect_engine(training: TrainingCallback) -> None:
    from canter.algos.jax.run_hooks import connect_to_run  # it imports JAX

    spec, record, stop = training.context.spec, training.record, training.stop

    def note_fallback(step: int, reason: str) -> None:
        """Stock SB3 has taken over. The spec stays as it is, so a resume starts on the engine again."""
        without = ", without overlap" if spec.overlap else ""
        note = f"sb3 on cpu from step {step:,}{without} (the jax engine does not cover {reason})"
        record.engine, record.fallbacks = "sb3", [*record.fallbacks, note]
        torch.set_num_threads(spec.num_threads or 1)  # until now they were the engine's
        training.outputs.say(f"Engine: {note}.")

    stop.engine_is_updating = connect_to_run(training.model, stop.check, note_fallback, training.reads_weights_at)


def _final_scores(training: TrainingCallback) -> tuple[bool, Evaluation | None, Evaluation | None]:
    """Evaluate the last weights. Returns whether the run came to its end, and the best and final models' tests."""
    if not (training.stop.signal or training.is_called_off):
        with contextlib.suppress(StopLearning), training.stop.armed():
            if not training.evaluator.is_on:
                return True, None, None
            training.evaluate()
            test = training.evaluator.test_best_model()
            if not training.outputs.tests_final_model:
                return True, test, None
            return True, test, training.evaluator.test_final_model()
    return False, None, None


def _save_a_hung_run(training: TrainingCallback, signal: int) -> None:
    """This runs in another thread, since the main one hangs. The process ends afterwards."""
    training.stop.give_up_on_main_thread(signal)
    training.progress.close()
    if training.stop.is_between_updates:
        training.save_final()
    training.record.status = "interrupted"
    training.write_record()
    if training.outputs.resumable:
        print(_how_to_resume(training.run, training.record))


def _how_to_resume(run: RunFolder, record: Record) -> str:
    return f"The resume checkpoint is at step {record.resume_step:,}: {resume_command(run.path, record)}"
