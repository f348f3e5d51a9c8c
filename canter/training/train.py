"""`train(spec)`: the one path that every run takes."""

import contextlib
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from canter.agent.evaluation import Evaluation
from canter.algos.arguments import constructor_arguments
from canter.algos.engine_choice import resolve
from canter.algos.fit import check_fit
from canter.algos.model import build_model
from canter.algos.registry import find_algo
from canter.config.classes import instantiate
from canter.config.spec import RunSpec
from canter.errors import CanterError, SettingError
from canter.pipeline.single import make_env
from canter.pipeline.vector import RawSpaces, make_training_envs, misfit_spaces
from canter.runs import zoo_files
from canter.runs.folder import RunFolder
from canter.runs.record import Record
from canter.runs.search import open_checkpoint
from canter.training.logger import open_logger
from canter.training.outputs import Outputs
from canter.training.progress import ProgressDisplay
from canter.training.signals import stop_requests
from canter.training.supervisor import StopLearning, StopOnFalse, Supervisor
from canter.training.threads import compute_threads
from canter.training.warm_start import warm_start
from canter.training.workers import candidate_workers


@dataclass(frozen=True)
class Outcome:
    run: RunFolder
    record: Record
    test: Evaluation | None  # of the best model, on episodes that had no part in choosing it
    signal: int | None  # that interrupted the run


def train(spec: RunSpec, outputs: Outputs, live_callbacks: Sequence[BaseCallback] = ()) -> Outcome:
    """A run's folder stays only once everything in the spec has been seen to work."""
    outputs.check()
    constructor_arguments(spec)
    callbacks = [*(instantiate("callback", call, BaseCallback) for call in spec.callback), *live_callbacks]  # type: ignore[type-abstract]
    has_workers = find_algo(spec.algo).searches_weights and spec.n_envs > 1
    with contextlib.ExitStack() as cleanup:
        # These first: a mistake shows itself here, and not in a worker process.
        eval_envs = [
            cleanup.enter_context(make_env(spec, **spec.model_dump()["eval_env_kwargs"]))
            for _ in range(spec.n_eval_envs)
        ]
        check_fit(spec, eval_envs[0])
        envs = cleanup.enter_context(contextlib.closing(make_training_envs(spec, 1 if has_workers else spec.n_envs)))
        if misfit_spaces(
            RawSpaces(*(envs.get_attr(role, 0)[0] for role in ("observation_space", "action_space"))), eval_envs[0]
        ):
            raise SettingError(
                "eval_env_kwargs", "eval_env_kwargs must leave the env's spaces as they are in training."
            )
        spec, explanation = resolve(spec, envs.observation_space)
        cleanup.enter_context(compute_threads(spec))
        model = build_model(spec, envs)
        notes = [explanation]
        if spec.trained_agent:
            carried = warm_start(model, spec, open_checkpoint(Path(spec.trained_agent), None, spec.gym_packages))
            notes.append(f"Starting from the {', '.join(carried)} of {spec.trained_agent}")

        run = RunFolder.create(outputs.log_folder, spec.algo, spec.env, outputs.uuid)
        try:
            model.set_logger(cleanup.enter_context(open_logger(outputs, spec, run)))
        except CanterError:
            shutil.rmtree(run.path)
            raise
        record = Record.start(spec, outputs.command)
        record.write(run.record)
        zoo_files.write_settings(run, spec, outputs.command)
        for rank in range(envs.num_envs):
            envs.env_method("log_episodes_to", run.monitor(rank), run.terms(rank), indices=rank)
        if outputs.verbose:
            print(
                f"Training {spec.algo} on {spec.env_id} for {spec.n_timesteps:,} steps, seed {spec.seed}, in {run.path}"
            )
            print(*notes, sep="\n", flush=True)
        arguments: dict[str, Any] = dict(outputs.learn_arguments)
        if has_workers:
            arguments["async_eval"] = cleanup.enter_context(candidate_workers(model, spec))
        progress = ProgressDisplay(spec.n_timesteps, silent=not (outputs.verbose or outputs.progress))
        return _learn(model, Supervisor(run, record, eval_envs, progress), callbacks, arguments)


def _learn(
    model: BaseAlgorithm, supervisor: Supervisor, callbacks: list[BaseCallback], arguments: dict[str, Any]
) -> Outcome:
    record, test = supervisor.record, None
    with stop_requests() as stop, supervisor.progress:
        everyone = StopOnFalse([*callbacks, supervisor], stop)
        try:
            try:
                model.learn(record.spec.n_timesteps, everyone, **arguments)
            except StopLearning:
                everyone.on_training_end()
            supervisor.save_final_model()
            if stop.signal is None:
                supervisor.evaluate()
                test = supervisor.test_best_model()
            record.status = "finished" if test else "interrupted"
        except BaseException as error:
            record.status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            raise
        finally:
            supervisor.write_record()
    return Outcome(supervisor.run, record, test, None if test else stop.signal)
