"""Runs SB3's own rollout loop for a model on the engine, so that a callback meets the code that it was written for.

The loop takes `model.policy`, after which the weights would be copied around every burst. So it is given stand-ins.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from canter.algos.jax.adapter import Adapter


class StandIn:
    """It stands in for `model.policy` or `model.actor`. What it passes on to them reads no weights."""

    def __init__(self, model: Adapter, name: str) -> None:
        self._model, self._name = model, name

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self._model)[self._name], name)

    def set_training_mode(self, mode: bool) -> None:
        if self.training != mode:  # the engine never switches it back, and switching is slow
            vars(self._model)[self._name].set_training_mode(mode)

    def reset_noise(self, n_envs: int) -> None:
        with self._model.borrowing_torch():
            getattr(self._model, self._name).reset_noise(n_envs)


class _ModelWith:
    def __init__(self, model: Adapter, **parts: StandIn) -> None:
        vars(self).update(parts, _model=model)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._model, name, value)


def run_stock_loop(loop: Callable[..., Any], policy: StandIn, env: VecEnv, callback: BaseCallback, *rest: Any) -> Any:
    """Call `loop`, which is SB3's `collect_rollouts` bound to the model, with stand-ins for the model's modules."""
    model, function = loop.__self__, loop.__func__  # type: ignore[attr-defined]
    relay = SimpleNamespace(
        on_rollout_start=callback.on_rollout_start,
        on_step=callback.on_step,
        on_rollout_end=callback.on_rollout_end,
        update_locals=lambda variables: callback.update_locals(variables | {"self": model, "callback": callback}),
    )
    return function(_ModelWith(model, policy=policy, actor=StandIn(model, "actor")), env, relay, *rest)
