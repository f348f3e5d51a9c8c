"""`--algo a3c`: each env's process also holds a worker that learns, and one more process evaluates."""

import contextlib

from canter.a3c.actor import Actor
from canter.a3c.evaluation import BackgroundEvaluation
from canter.a3c.policy import A3CPolicy
from canter.a3c.workers import LearningGroup, Workers
from canter.agent.hooks import AgentHooks, Predictor
from canter.common.errors import CanterError
from canter.config.features import Feature
from canter.config.spec import RunSpec
from canter.training.callback import TrainingCallback
from canter.training.context import RunContext
from canter.training.hooks import Learn, TrainingHooks


class A3CFeature(Feature, AgentHooks, TrainingHooks):
    def prepare(self, spec: RunSpec) -> RunSpec:
        if spec.single_env or spec.vec_env == "ray" or spec.device not in ("auto", "cpu"):
            raise CanterError(
                f"{spec.algo}'s workers each have an env, and share this machine's memory. "
                "So it cannot have single_env, --vec-env ray or a --device other than cpu."
            )
        # The workers are its parallelism, so it needs no GPU and no further threads.
        return spec.model_copy(update={"vec_env": "subproc", "device": "cpu", "num_threads": spec.num_threads or 1})

    def before_envs(self, context: RunContext) -> None:
        context.worker_class = LearningGroup
        context.notes.append(f"Workers: {context.spec.n_envs}, asynchronous, so the seed will not repeat this run.")

    def wrap_learn(self, learn: Learn, training: TrainingCallback) -> Learn:
        spec = training.context.spec

        def learn_with_workers() -> None:
            evaluates = spec.eval_freq > 0 and training.evaluator.is_on
            with BackgroundEvaluation(training).running() if evaluates else contextlib.nullcontext():
                learn(workers=Workers(spec, training.training_env))

        return learn_with_workers

    def wrap_policy(self, policy: Predictor) -> Predictor:
        return Actor(policy) if isinstance(policy, A3CPolicy) and policy.device.type == "cpu" else policy
