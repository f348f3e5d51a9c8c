"""Changes how an off-policy model samples, and leaves its buffer one that plain SB3 can open."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm


@contextlib.contextmanager
def sampling_with(buffer: Any, sample: Callable[..., Any], method: str = "sample") -> Iterator[None]:
    """Replace one of the buffer's methods for a while."""
    own = vars(buffer)
    replaced = {name: own[name] for name in [method] if name in own}
    own[method] = sample
    try:
        yield
    finally:
        del own[method]
        own |= replaced


def with_sampling(
    mixin: type, model_class: type[BaseAlgorithm], stock_class: type[BaseAlgorithm], **attributes: Any
) -> type[BaseAlgorithm]:
    """Put `mixin` just before the stock class. The engine's adapter stays in front, since it has its own sampler."""
    ours = type(stock_class.__name__, (mixin, stock_class), attributes)
    return ours if model_class is stock_class else type(model_class.__name__, (model_class, ours), {})
