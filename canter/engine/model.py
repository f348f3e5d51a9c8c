"""What every engine algorithm shares: the copies of its weights, and when each is brought up to date."""

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import jax
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from canter.engine.bridge import TorchLearner
from canter.engine.learner import Learners
from canter.engine.networks import Weights


class TorchPart:
    """An attribute, such as `model.policy`, that has the engine's latest weights whenever it is read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, model: "EngineModel", part: Any) -> None:
        vars(model)[self._name] = part

    def __get__(self, model: "EngineModel | None", owner: type) -> Any:
        if model is None:
            return self
        model.sync()
        model._torch_is_shared = True
        return vars(model)[self._name]


class EngineModel(BaseAlgorithm):
    """An SB3 model whose weights live in JAX while it learns, with a NumPy copy of one learner to act on.

    Saving and predicting copy them to torch first. Code that takes a torch module itself may
    keep it or change it, so from then on the weights are copied both ways around every burst.
    """

    policy: Any = TorchPart()

    jax_device: Any = None  # JAX's default
    has_callbacks = True  # of the user's, which may look at anything
    between_bursts: Callable[[], None] | None = None  # it may raise, to end a long run of updates
    is_looked_at: Callable[[int], bool] = staticmethod(lambda step: False)  # the weights, right after that env step
    is_updating = False  # an exception from a signal handler could then lose the weights
    _acting_learner: ClassVar[str]
    _acting_weights: Weights
    _torch_learners: dict[str, TorchLearner]
    _learners: Learners
    _torch_is_stale = False
    _torch_is_shared = False
    _unsaved: tuple[str, ...] = (
        *("jax_device", "has_callbacks", "between_bursts", "is_looked_at", "is_updating"),
        *("_design", "_acting_flat", "_acting_weights"),
        *("_torch_learners", "_learners", "_torch_is_stale", "_torch_is_shared", "_sde_matrices"),
    )

    @abstractmethod
    def _find_torch_learners(self) -> dict[str, TorchLearner]: ...

    def _find_design(self) -> Any:
        """What is compiled into the update."""
        return self.policy.activation_fn.__name__

    def sync(self) -> None:
        """Bring the torch policy and its optimisers up to date."""
        if self._torch_is_stale:
            for name, torch_learner in self._torch_learners.items():
                torch_learner.write(self._learners[name])
            self._torch_is_stale = False

    @contextlib.contextmanager
    def borrowing_torch(self) -> Iterator[None]:
        """For code that keeps no torch module afterwards."""
        was_shared = self._torch_is_shared
        try:
            yield
        finally:
            self._torch_is_shared = was_shared

    def learn(self, *args: Any, **kwargs: Any) -> Self:
        super().learn(*args, **kwargs)  # type: ignore[safe-super]
        self.sync()
        return self

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        with self.borrowing_torch():
            return super().predict(*args, **kwargs)

    def save(self, *args: Any, **kwargs: Any) -> None:
        with self.borrowing_torch():
            super().save(*args, **kwargs)

    def dump_logs(self, *args: Any) -> None:
        with self.borrowing_torch():
            super().dump_logs(*args)

    def _setup_model(self) -> None:
        with self.borrowing_torch():
            super()._setup_model()  # type: ignore[safe-super]

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        result = super()._setup_learn(*args, **kwargs)
        self._read_torch()
        learner = self._learners[self._acting_learner]
        self._acting_flat = np.array(learner.flat)
        self._acting_weights = learner.layout.unpack(self._acting_flat)  # views
        return result

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *self._unsaved]

    def _read_torch(self) -> None:
        with self.borrowing_torch():
            self._torch_learners, self._design = self._find_torch_learners(), self._find_design()
        learners = {name: torch_learner.read() for name, torch_learner in self._torch_learners.items()}
        self._learners = jax.device_put(learners, self.jax_device, may_alias=False)

    def _act_on_latest_weights(self) -> None:
        """It waits for the updates under way."""
        np.copyto(self._acting_flat, np.asarray(self._learners[self._acting_learner].flat))

    def _between_calls(self) -> None:
        """Calls that were all queued at once could not be called off."""
        self._learners[self._acting_learner].flat.block_until_ready()
        if self.between_bursts:
            self.between_bursts()

    def _next_learning_rate(self) -> float:
        self._update_learning_rate([learner.optimizer for learner in self._torch_learners.values()])
        return self.lr_schedule(self._current_progress_remaining)

    def _is_due_new_sde_matrices(self, steps_into_rollout: int) -> bool:
        period = self.sde_sample_freq
        return self.use_sde and (steps_into_rollout % period == 0 if period > 0 else steps_into_rollout == 0)

    @contextlib.contextmanager
    def _updating(self) -> Iterator[None]:
        """Around each change of `_learners`."""
        if self._torch_is_shared:
            self._read_torch()
        try:
            self.is_updating = True
            yield
        finally:
            self._torch_is_stale, self.is_updating = True, False
        if self._torch_is_shared:
            self.sync()
