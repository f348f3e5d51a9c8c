"""`--learners N`: checks the settings, starts the other learners, and makes the run's model one of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from canter.algos.arguments import with_defaults
from canter.algos.own.buffers import is_own_buffer
from canter.common.errors import CanterError, SettingError
from canter.common.machine import usable_cores
from canter.common.processes.children import WorkerProcess, close_workers
from canter.common.text import counted
from canter.config.env_forms import env_object
from canter.config.features import Feature, require_settings
from canter.config.python_config import module_name_of
from canter.config.spec import RunSpec
from canter.learners.callbacks import pickled_for_other_learners
from canter.learners.cores import on_own_cores
from canter.learners.group import ConnectionLostError
from canter.learners.model import join
from canter.learners.others import SECONDS_TO_ANSWER, OtherLearners, Process
from canter.learners.worker import serve
from canter.training.callback import TrainingCallback
from canter.training.context import RunContext
from canter.training.hooks import Learn, TrainingHooks
from canter.training.pools.jobs import check_sendable
from canter.vec_env.cluster import LOOPBACK
from canter.vec_env.memory import check_learners_fit

ALGOS = ("a2c", "ddpg", "ppo", "sac", "td3", "tqc")


class LearnersFeature(Feature, TrainingHooks):
    _processes: Sequence[Process]

    def prepare(self, spec: RunSpec) -> RunSpec:
        if spec.algo not in ALGOS:
            raise SettingError(
                "learners", f"{spec.algo_name} has one learner. These can have more: {', '.join(ALGOS)}."
            )
        obstacles = {
            "single_env": spec.single_env,
            "--teleop": spec.teleop,
            "--vec-env ray": spec.vec_env == "ray",
            "an env object. Pass a function that makes the env": any(
                env_object(name) is not None for name in filter(None, (spec.env, spec.eval_env))
            ),
            f"--device {spec.device}, since they compute on CPUs": spec.device not in ("auto", "cpu"),
        }
        for obstacle, is_given in obstacles.items():
            if is_given:
                raise SettingError("learners", f"several learners do not go with {obstacle}.")
        check_sendable(spec)
        reason = "the learners agree on each update after their rollouts"
        return require_settings(spec, reason, overlap=False).model_copy(update={"device": "cpu"})

    def before_envs(self, context: RunContext) -> None:
        if context.outputs.ray and context.recording:
            raise CanterError("--record does not work with learners on Ray.")

    def attach(self, context: RunContext) -> None:
        if is_own_buffer(getattr(context.model, "replay_buffer", None)):
            raise SettingError("learners", "several learners do not go with a replay buffer class of your own.")
        self._callbacks = pickled_for_other_learners(context.callbacks)
        (self._start_on_ray if context.outputs.ray else self._start_here)(context)
        context.notes += _about(context)

    def _start_here(self, context: RunContext) -> None:
        count, workers = context.spec.n_learners, list[WorkerProcess]()
        check_learners_fit(count, getattr(context.model, "replay_buffer", None))
        context.cleanup.callback(close_workers, workers)
        for rank in range(1, count):
            workers.append(WorkerProcess(f"learner {rank}", serve, rank, LOOPBACK, context.outputs.python_config))
        self._processes, self._host = workers, LOOPBACK

    def _start_on_ray(self, context: RunContext) -> None:
        from canter.learners.ray_tasks import own_address, start_ray_learners  # Ray must be set up before its import

        spec, config = context.spec, context.outputs.python_config
        cpus = max(spec.num_threads or 1, spec.env_processes or 1)
        module = config and module_name_of(Path(config))
        self._processes, self._host = start_ray_learners(spec.n_learners, cpus, module, context.cleanup), own_address()

    def wrap_learn(self, learn: Learn, training: TrainingCallback) -> Learn:
        others = OtherLearners(self._processes, training)

        def learn_together(**arguments: Any) -> None:
            if not training.outputs.ray:
                training.context.cleanup.enter_context(on_own_cores(0, training.context.spec.n_learners))
            try:
                join(training.model, others.start(self._host, self._callbacks))
                training.before_record.append(others.fetch_logs)
                training.before_resume_checkpoint += [others.fetch_logs, others.fetch_buffers]
                learn(**arguments)
            except ConnectionLostError as error:
                raise others.wait_for_failure(SECONDS_TO_ANSWER) or error from None
            finally:
                others.is_ending = True

        return learn_together


def _about(context: RunContext) -> list[str]:
    spec, count, arguments = context.spec, context.spec.n_learners, with_defaults(context.spec)
    batch = arguments.get("batch_size") or arguments["n_steps"] * spec.n_envs
    notes = [
        f"Learners: {count} on {'Ray' if context.outputs.ray else 'this machine'}, each with "
        f"{counted(spec.n_envs, 'env')} and batches of {batch:,}. So an update learns from {batch * count:,} samples, "
        f"and the run makes 1/{count} as many updates as one learner would."
    ]
    if not context.outputs.ray and count > usable_cores():
        notes.append(f"This machine has {counted(usable_cores(), 'core')}, so the learners will wait for each other.")
    if spec.save_replay_buffer:
        notes.append("replay_buffer.pkl will hold the transitions of learner 0 only.")
    return notes
