"""What the two adapters share: translating the model, syncing on access, and falling back to stock SB3."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any, ClassVar, Generic, Self, TypeVar

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from canter.algos.jax.torch_random import TorchRandom, normal
from canter.algos.jax.traced import check_traces
from canter.algos.jax.weight_sync import TorchNetwork, WeightSync
from canter.algos.translate.table import check_optimizer, check_trainable, translate
from canter.algos.translate.translator import NotCoveredError
from canter.algos.watch import Watch
from canter.engine.algorithm import Algorithm, Metrics


class TorchPart:
    """An attribute, such as `model.policy`, that has the engine's latest weights whenever it is read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, model: "Adapter", part: Any) -> None:
        vars(model)[self._name] = part

    def __get__(self, model: "Adapter | None", owner: type) -> Any:
        if model is None:
            return self
        model.engine.weights.write_torch()
        model.engine.weights.is_shared = True
        return vars(model)[self._name]


class UpdateSchedule:
    """Decides when bursts start, and when their results are awaited."""

    def __init__(self, model: "Adapter") -> None:
        self._model = model
        self.between_bursts: Callable[[], None] = lambda: None  # it may raise, to end a long series of updates
        self.reads_weights_at: Callable[[int], bool] = lambda step: False  # whether the run does, after that env step

    def _next_hyperparams(self) -> Any:
        model, kind = self._model, self._model.engine.algorithm.hyperparams
        optimizers = [network.optimizer for network in model.engine.weights.networks.values()]
        model._update_learning_rate(optimizers)
        values = {"learning_rate": float(optimizers[0].param_groups[0]["lr"])}
        for name in kind._fields:
            if name not in values and (value := getattr(model, name, None)) is not None:
                values[name] = float(value(model._current_progress_remaining) if callable(value) else value)
        return kind(**values)

    def _wait_between_bursts(self) -> None:
        """Bursts that were all queued at once could not be called off."""
        self._model.engine.weights.acting_state.flat.block_until_ready()
        self.between_bursts()

    def _log(self, metrics: Metrics, hyperparams: Any) -> None:
        for name, value in self._model.engine.algorithm.summarize(metrics, hyperparams).items():
            self._model.logger.record(f"train/{name}", value)


SamplerT = TypeVar("SamplerT")
ScheduleT = TypeVar("ScheduleT", bound=UpdateSchedule)


@dataclasses.dataclass(eq=False, repr=False)
class EngineState(Generic[SamplerT, ScheduleT]):
    """All that a model on the engine has beside SB3's attributes. None of it is saved."""

    weights: WeightSync
    sampler: SamplerT
    schedule: ScheduleT
    has_callbacks: bool = True  # of the user's, which may read or change anything
    on_fallback: Callable[[int, str], None] | None = None  # with the step and the reason
    fallback_reason: str | None = None  # what the engine does not cover, once SB3 has taken over
    # These are made when learning starts.
    algorithm: Algorithm = dataclasses.field(init=False)
    random: TorchRandom = dataclasses.field(init=False)
    watch: Watch = dataclasses.field(init=False)


class Adapter(BaseAlgorithm):
    """It goes before an SB3 class, whose weights then live in JAX while it learns.

    Once a callback changes something that the engine does not follow, every method falls back to SB3's own.
    """

    algorithm_class: ClassVar[type[Algorithm]]
    engine: EngineState[Any, Any]
    policy: Any = TorchPart()
    learners: Any = None  # see `Algorithm.learners`

    @classmethod
    @functools.cache
    def around(cls, model_class: type[BaseAlgorithm], algorithm: type[Algorithm]) -> type[BaseAlgorithm]:
        """Return the subclass of an SB3 class whose updates are the algorithm's."""
        members = {name: TorchPart() for name in _torch_parts(algorithm)}
        return type(model_class.__name__, (cls, model_class), {**members, "algorithm_class": algorithm})

    @contextlib.contextmanager
    def borrowing_torch(self) -> Iterator[None]:
        """Enclose code that takes torch modules, and keeps none of them afterwards."""
        was_shared = self.engine.weights.is_shared
        try:
            yield
        finally:
            self.engine.weights.is_shared = was_shared

    def learn(self, *args: Any, **kwargs: Any) -> Self:
        super().learn(*args, **kwargs)  # type: ignore[safe-super]
        self.engine.weights.write_torch()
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

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "engine"]

    def _setup_model(self) -> None:
        with self.borrowing_torch():
            super()._setup_model()  # type: ignore[safe-super]

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        if self.engine.fallback_reason is None:  # before SB3 shows the model to the callbacks
            try:
                with self.borrowing_torch():
                    self._start_engine()
                reason = self.engine.watch.change_to_learning() or self._wholly_frozen()
            except NotCoveredError as error:  # as for an optimiser's option that a checkpoint has brought
                reason = str(error)
            self._fall_back_for(reason)
        return super()._setup_learn(*args, **kwargs)

    def _start_engine(self) -> None:
        traces = check_trainable(self.policy)
        check_traces(self, traces)
        self.engine.has_callbacks |= traces.are_reachable  # so that each step looks for changes
        engine, kind, layers, networks = self.engine, self.algorithm_class, {}, {}
        for name, paths in kind.networks.items():
            part, optimizer = getattr(self, name), attrgetter(paths.optimizer)(self)
            if torch.is_tensor(part):
                check_optimizer(optimizer, {part})
                networks[name] = TorchNetwork({name: part}, {}, optimizer)
            elif part is not None:
                layers[name], params, stats = translate(part, traces)
                target = translate(getattr(self, paths.target), traces) if paths.target else None
                if target and target.layer != layers[name]:
                    raise NotCoveredError(f"a {paths.target} that is built unlike its {name}")
                networks[name] = TorchNetwork(params, stats, optimizer, target.params if target else None)
                networks[name].without_gradient = traces.without_gradient
        static = [field.name for field in dataclasses.fields(kind)]
        fields: dict[str, Any] = {name: getattr(self, name) for name in static} | layers
        engine.algorithm = kind(**fields)
        engine.weights.start(networks, keeps_gradients=engine.has_callbacks)
        actor = getattr(self, next(iter(networks)))
        engine.random = TorchRandom(sde_owner=actor.action_dist if self.use_sde and engine.has_callbacks else None)
        optimizers = [each.optimizer for each in networks.values()]
        engine.watch = Watch(self, optimizers, [*static, *_torch_parts(kind)], traces=traces)

    def _can_act(self) -> bool:
        """Ask this after any callback has run. If it is true, the acting weights hold what the callback wrote."""
        engine = self.engine
        if engine.has_callbacks and engine.fallback_reason is None:
            self._fall_back_for(engine.watch.change_to_acting(engine.weights.is_shared))
            if engine.weights.is_shared and engine.fallback_reason is None:
                self._act_on_torch_weights()
        elif engine.fallback_reason is None:
            self._fall_back_for(engine.watch.traces.change())
        return engine.fallback_reason is None

    def _can_learn(self) -> bool:
        """Ask this before each update, since a callback may have run."""
        engine = self.engine
        if engine.has_callbacks and engine.fallback_reason is None:
            self._fall_back_for(engine.watch.change_to_learning(engine.weights.is_shared) or self._obstacle())
        elif engine.fallback_reason is None:
            self._fall_back_for(engine.watch.traces.change())
        return engine.fallback_reason is None

    def _obstacle(self) -> str | None:
        """Name what keeps the engine from the next update, though nothing that is watched has changed."""
        return self._wholly_frozen() if self.engine.weights.is_shared else None

    def _wholly_frozen(self) -> str | None:
        # An actor's loss still passes through the critics. Any other would have no gradient, which torch refuses.
        networks = self.engine.weights.networks.items()
        return next((f"a wholly frozen {name}" for name, each in networks if name != "actor" and each.is_frozen), None)

    def _fall_back_for(self, reason: str | None) -> None:
        if reason:
            self.engine.weights.write_torch()
            self.engine.fallback_reason = reason
            if self.engine.on_fallback:
                self.engine.on_fallback(self.num_timesteps, reason)

    def _act_on_torch_weights(self) -> None:
        self.engine.weights.act_on_torch()

    def _renew_sde_matrices(self, random: TorchRandom, steps_into_rollout: int) -> None:
        """Draw gSDE's matrices at the steps where SB3's loop would."""
        period, weights = self.sde_sample_freq, self.engine.weights
        if steps_into_rollout % period == 0 if period > 0 else steps_into_rollout == 0:
            actor = getattr(self.engine.algorithm, next(iter(weights.networks)))
            std = actor.sde.std(weights.acting_params[actor.log_std])
            random.sde_matrices = std * normal(self.n_envs, *actor.sde.shape)


def _torch_parts(algorithm: type[Algorithm]) -> set[str]:
    """Return the model's attributes through which the algorithm's weights can be reached."""
    paths = (path for name, network in algorithm.networks.items() for path in (name, *network) if path)
    return {path.partition(".")[0] for path in paths}
