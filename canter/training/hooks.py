"""The hooks by which a feature takes part in training, in the order of their calls. See `canter.config.features`."""

from collections.abc import Callable

from canter.training.callback import TrainingCallback
from canter.training.context import RunContext

Learn = Callable[..., object]  # `model.learn` with its arguments. It takes further keywords


class TrainingHooks:
    """One instance serves one run, so it may keep state from hook to hook."""

    def before_envs(self, context: RunContext) -> None:
        """No env exists yet. A feature may supply the training env, or the class of the env workers."""

    def fit_to_env(self, context: RunContext) -> None:
        """The evaluation envs exist. A feature may check them, and complete the spec from them."""

    def before_model(self, context: RunContext) -> None:
        """The spec is resolved. A feature may wrap the training envs, or add model arguments and explorers."""

    def attach(self, context: RunContext) -> None:
        """The model exists. Stored weights are loaded after this."""

    def wrap_learn(self, learn: Learn, training: TrainingCallback) -> Learn:
        """Return a function that runs `learn`, as in another thread or with workers beside it."""
        return learn
