"""`--teleop`: a person drives or watches the one training env, and the model learns between its episodes."""

import functools

from canter.algos.registry import algos_where, find_algo
from canter.common.errors import CanterError, SettingError
from canter.config.features import Feature, require_settings
from canter.config.spec import RunSpec
from canter.training.callback import TrainingCallback
from canter.training.context import RunContext
from canter.training.hooks import Learn, TrainingHooks


class TeleopFeature(Feature, TrainingHooks):
    def prepare(self, spec: RunSpec) -> RunSpec:
        if not find_algo(spec.algo).off_policy:
            fitting = algos_where(lambda each: each.off_policy)
            raise CanterError(f"--teleop needs a replay buffer, and {spec.algo} has none. These have: {fitting}.")
        if spec.vec_env not in ("auto", "dummy"):
            raise CanterError(f"--teleop drives one env in this process, so it cannot have --vec-env {spec.vec_env}.")
        if spec.vec_env_wrapper:
            raise SettingError("vec_env_wrapper", "with --teleop, a person's actions could not pass a vec_env_wrapper.")
        reason = "--teleop drives one env, and updates between its episodes"
        return require_settings(spec, reason, n_envs=1, overlap=False).model_copy(update={"vec_env": "dummy"})

    def before_envs(self, context: RunContext) -> None:
        from canter.teleop.learning import Teleoperation  # it imports pygame, which playing a stored run does not need

        teleop = self._teleop = Teleoperation(context.spec, context.outputs.record_folder, context.cleanup)
        context.callbacks.append(teleop)  # before the user's
        context.only_env, context.has_external_episodes = teleop.learner_env, True
        context.may_evaluate_now = lambda: not teleop.loop.was_quit
        note = "Teleoperation: one env, and updates between its episodes. Press m to let the agent drive."
        context.notes.append(note)
        if context.spec.single_env:
            # An evaluation would drive the only env while the person could not take over.
            context.eval_envs, context.is_evaluated = [teleop.learner_env], False

    def wrap_learn(self, learn: Learn, training: TrainingCallback) -> Learn:
        return functools.partial(self._teleop.run, learn, training)
