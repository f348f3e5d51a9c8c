"""What a run and a model on the engine tell each other."""

from collections.abc import Callable

from stable_baselines3.common.base_class import BaseAlgorithm

from canter.algos.jax.adapter import Adapter


def connect_to_run(
    model: BaseAlgorithm,
    between_bursts: Callable[[], None],
    on_fallback: Callable[[int, str], None],
    reads_weights_at: Callable[[int], bool],
) -> Callable[[], bool]:
    """Give the engine the run's hooks.

    :param model: A model on the engine.
    :param between_bursts: Called between compiled calls. It may raise, to end a long series of updates.
    :param on_fallback: Called with the step and the reason, if stock SB3 has to take over.
    :param reads_weights_at: Whether the run will read the weights right after that env step.
    :return: A function that tells whether an update is under way, during which an exception could lose the weights.
    """
    assert isinstance(model, Adapter)
    engine = model.engine
    engine.schedule.between_bursts, engine.schedule.reads_weights_at = between_bursts, reads_weights_at
    engine.on_fallback = on_fallback
    return lambda: engine.weights.is_updating
