"""With `single_env` or an env object, evaluation uses the training env between two training episodes."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.env_util import unwrap_wrapper

from canter.common.patching import replaced
from canter.training.ars_limit import CandidateLimit
from canter.vec_env.monitor import monitor_of
from canter.wrappers.base import Env, Reset


class SharedEnv(gym.Wrapper[Any, Any, Any, Any]):
    """The env as training sees it. It calls `between_episodes` before each reset."""

    def __init__(self, env: Env, seed: int = 0) -> None:
        super().__init__(env)
        self.between_episodes: Callable[[], None] = lambda: None
        self._seeds = np.random.default_rng([seed, 1])
        self._was_evaluated = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        self.between_episodes()
        if seed is not None:
            self._seeds = np.random.default_rng([seed, 1])
        elif self._was_evaluated:
            # Evaluation seeded the env. Left so, training would repeat the same episodes after each.
            seed = int(self._seeds.integers(2**31))
        self._was_evaluated = False
        return self.env.reset(seed=seed, **{"options": options} if options else {})

    def lend(self) -> int | None:
        """For a vector env, in place of `reset`. If evaluation used it, returns the seed to restart it from."""
        self.between_episodes()
        was_evaluated, self._was_evaluated = self._was_evaluated, False
        return int(self._seeds.integers(2**31)) if was_evaluated else None

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """Meanwhile the env's episodes are not logged as training episodes."""
        self._was_evaluated = True
        with monitor_of(self.env).logging_paused(), contextlib.ExitStack() as cleanup:
            if isinstance(limiter := unwrap_wrapper(self.env, CandidateLimit), CandidateLimit):
                cleanup.enter_context(replaced(limiter, "limit", math.inf))
            yield
