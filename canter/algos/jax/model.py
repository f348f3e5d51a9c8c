"""What every engine algorithm shares: the copies of its weights, and when each is brought up to date."""

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import jax
import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from canter.algos.jax.bridge import TorchLearner
from canter.algos.watch import Watch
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
    Once it changes something that the engine does not follow, every method falls back to SB3's own.
    """

    policy: Any = TorchPart()

    jax_device: Any = None  # JAX's default
    has_callbacks = True  # of the user's, which may look at anything
    between_bursts: Callable[[], None] | None = None  # it may raise, to end a long run of updates
    is_looked_at: Callable[[int], bool] | None = None  # the weights, right after that env step
    on_fallback: Callable[[int, str], None] | None = None  # with the step and the reason
    fallback_reason: str | None = None  # what the engine does not cover, once SB3 has taken over
    is_updating = False  # an exception from a signal handler could then lose the weights
    _acting_learner: ClassVar[str]
    _acting_weights: Weights
    _torch_learners: dict[str, TorchLearner]
    _learners: Learners
    _torch_is_stale = False
    _torch_is_shared = False
    _unsaved: tuple[str, ...] = (
        *("jax_device", "has_callbacks", "between_bursts", "is_looked_at", "is_updating"),
        *("on_fallback", "fallback_reason", "_watch", "_design", "_acting_flat", "_acting_weights"),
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
        with self.borrowing_torch() if self.use_sde else contextlib.nullcontext():  # for which SB3 logs the actor's std
            super().dump_logs(*args)

    def _setup_model(self) -> None:
        with self.borrowing_torch():
            super()._setup_model()  # type: ignore[safe-super]

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        if self.fallback_reason is None:  # before SB3 shows the model to the callbacks
            with self.borrowing_torch():
                self._torch_learners, self._design = self._find_torch_learners(), self._find_design()
            self._watch = Watch(self, [each.optimizer for each in self._torch_learners.values()])
            self._read_torch()
            learner = self._learners[self._acting_learner]
            self._acting_flat = np.array(learner.flat)
            self._acting_weights = learner.layout.unpack(self._acting_flat)  # views
            option = next(filter(None, (each.unknown_option() for each in self._torch_learners.values())), None)
            self._fall_back_for(self._watch.change_to_learning() or (option and f"an optimiser with {option}"))
        return super()._setup_learn(*args, **kwargs)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *self._unsaved]

    def _can_act(self) -> bool:
        """Ask after any callback has run. If so, the acting weights hold what it may have written."""
        if self.has_callbacks and self.fallback_reason is None:
            self._fall_back_for(self._watch.change_to_acting(self._torch_is_shared))
            if self._torch_is_shared and self.fallback_reason is None:
                self._act_on_torch_weights()
        return self.fallback_reason is None

    def _can_learn(self) -> bool:
        """Likewise."""
        if self.has_callbacks and self.fallback_reason is None:
            self._fall_back_for(self._watch.change_to_learning(self._torch_is_shared) or self._lack())
        return self.fallback_reason is None

    def _lack(self) -> str | None:
        """What keeps the engine from the next update, though nothing that is watched has changed."""
        # An actor's loss still passes through the critics. Any other would have no gradient, which torch refuses.
        learners = self._torch_learners.items() if self._torch_is_shared else ()
        return next((f"a wholly frozen {name}" for name, each in learners if name != "actor" and each.is_frozen), None)

    def _fall_back_for(self, reason: str | None) -> None:
        if reason:
            self.sync()
            self.fallback_reason = reason
            if self.on_fallback:
                self.on_fallback(self.num_timesteps, reason)

    def _read_torch(self) -> None:
        learners = {name: each.read(self.has_callbacks) for name, each in self._torch_learners.items()}
        self._learners = jax.device_put(learners, self.jax_device, may_alias=False)

    def _act_on_torch_weights(self) -> None:
        self._torch_learners[self._acting_learner].flat_weights(out=self._acting_flat)

    def _noise_from_torch(self, part: str, latent: np.ndarray) -> np.ndarray:
        """gSDE's, by the matrices that a callback can see and draw anew."""
        with torch.no_grad():
            return np.asarray(vars(self)[part].action_dist.get_noise(torch.from_numpy(latent)).numpy())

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
        return float(self._torch_learners[self._acting_learner].optimizer.param_groups[0]["lr"])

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
