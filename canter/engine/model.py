"""What every engine algorithm shares: two copies of the weights, and when each is brought up to date."""

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Self

from stable_baselines3.common.base_class import BaseAlgorithm

from canter.engine.bridge import TorchLearner
from canter.engine.burst import Learners


class TorchModule:
    """An attribute, such as `model.policy`, that has the engine's latest weights whenever it is read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, model: "EngineModel", module: Any) -> None:
        vars(model)[self._name] = module

    def __get__(self, model: "EngineModel | None", owner: type) -> Any:
        if model is None:
            return self
        model.sync()
        model._torch_is_shared = True
        return vars(model)[self._name]


class EngineModel(BaseAlgorithm):
    """An SB3 model whose weights live in JAX while it learns.

    Saving and predicting copy them to torch first. Code that takes a torch module itself may
    keep it or change it, so from then on the weights are copied both ways around every burst.
    """

    policy: Any = TorchModule()

    between_bursts: Callable[[], None] | None = None  # it may raise, to end a long run of updates
    _torch_learners: dict[str, TorchLearner]
    _learners: Learners
    _torch_is_stale = False
    _torch_is_shared = False

    @abstractmethod
    def _find_torch_learners(self) -> dict[str, TorchLearner]: ...

    def sync(self) -> None:
        """Bring the torch policy and its optimisers up to date."""
        if self._torch_is_stale:
            for name, torch_learner in self._torch_learners.items():
                torch_learner.write(self._learners[name])
            self._torch_is_stale = False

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

    def _setup_model(self) -> None:
        with self.borrowing_torch():
            super()._setup_model()  # type: ignore[safe-super]

    def _excluded_save_params(self) -> list[str]:
        ours = ["between_bursts", "_torch_learners", "_learners", "_torch_is_stale", "_torch_is_shared"]
        return [*super()._excluded_save_params(), *ours]

    def _read_torch(self) -> None:
        with self.borrowing_torch():
            self._torch_learners = self._find_torch_learners()
        self._learners = {name: torch_learner.read() for name, torch_learner in self._torch_learners.items()}

    @contextlib.contextmanager
    def _updating(self) -> Iterator[None]:
        """Around each change of `_learners`."""
        if self._torch_is_shared:
            self._read_torch()
        try:
            yield
        finally:
            self._torch_is_stale = True
        if self._torch_is_shared:
            self.sync()

    @contextlib.contextmanager
    def borrowing_torch(self) -> Iterator[None]:
        """For code that keeps no torch module afterwards."""
        was_shared = self._torch_is_shared
        try:
            yield
        finally:
            self._torch_is_shared = was_shared
