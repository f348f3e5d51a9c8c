"""`train(spec)`: the one path that every run takes."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from canter.agent.agent import load
from canter.agent.evaluation import Evaluation, evaluate
from canter.algos.arguments import constructor_arguments
from canter.algos.engine_choice import resolve
from canter.algos.model import build_model
from canter.config.classes import instantiate
from canter.config.spec import RunSpec
from canter.pipeline.single import make_env
from canter.pipeline.vector import RawSpaces, make_training_envs
from canter.runs import zoo_files
from canter.runs.folder import RunFolder
from canter.runs.record import Record
from canter.runs.spaces import space_to_json
from canter.training.progress import ProgressDisplay
from canter.training.signals import stop_requests
from canter.training.supervisor import Supervisor
from canter.training.threads import compute_threads


@dataclass(frozen=True)
class Outcome:
    run: RunFolder
    record: Record
    test: Evaluation | None  # of the best model, on episodes that had no part in choosing it
    signal: int | None  # that interrupted the run


def train(spec: RunSpec, log_folder: Path, command: str = "") -> Outcome:
    """The run's folder is made only once everything in the spec has been seen to work."""
    constructor_arguments(spec)
    callbacks = [instantiate("callback", call, BaseCallback) for call in spec.callback]  # type: ignore[type-abstract]
    with contextlib.ExitStack() as cleanup:
        envs = cleanup.enter_context(contextlib.closing(make_training_envs(spec)))
        eval_env = cleanup.enter_context(make_env(spec))
        for space in (eval_env.observation_space, eval_env.action_space):
            space_to_json(space)
        spec, explanation = resolve(spec, envs.observation_space)
        cleanup.enter_context(compute_threads(spec))
        model = build_model(spec, envs)

        run = RunFolder.create(log_folder, spec.algo, spec.env)
        record = Record.start(spec, command)
        record.write(run.record)
        zoo_files.write_settings(run, spec, command)
        for rank in range(spec.n_envs):
            envs.env_method("log_episodes_to", run.monitor(rank), indices=rank)
        print(f"Training {spec.algo} on {spec.env_id} for {spec.n_timesteps:,} steps, seed {spec.seed}, in {run.path}")
        print(explanation, flush=True)
        return _learn(model, run, record, eval_env, callbacks)


def _learn(
    model: BaseAlgorithm, run: RunFolder, record: Record, eval_env: gym.Env[Any, Any], callbacks: list[BaseCallback]
) -> Outcome:
    spec, test = record.spec, None
    spaces = RawSpaces(eval_env.observation_space, eval_env.action_space)
    with stop_requests() as stop, ProgressDisplay(spec.n_timesteps) as progress:
        supervisor = Supervisor(run, record, spaces, eval_env, progress, stop)
        try:
            model.learn(spec.n_timesteps, [*callbacks, supervisor])
            supervisor.save_final_model()
            if stop.signal is None:
                supervisor.evaluate()
                test = evaluate(load(run.checkpoint(None)), eval_env, spec.eval_episodes, spec.seeds.test)
                record.test_score = test.mean_return
            record.status = "finished" if test else "interrupted"
        except BaseException as error:
            record.status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            raise
        finally:
            supervisor.write_record()
    return Outcome(run, record, test, None if test else stop.signal)
