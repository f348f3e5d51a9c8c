"""An actor and an entropy coefficient that learn at only some of the critics' updates."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from canter.engine.algorithm import Metrics, Update
from canter.engine.layers import Array
from canter.engine.train_state import TrainStates


def delayed(update_actor: Callable[[], Update], states: TrainStates, is_due: Array) -> Update:
    skipped = dict.fromkeys(["actor_loss", *(["ent_coef_loss"] if "log_ent_coef" in states else [])], jnp.zeros(()))
    states, metrics = jax.lax.cond(is_due, update_actor, lambda: (states, skipped))
    return states, metrics | {"actor_is_due": is_due}


def without_skipped(metrics: Metrics) -> Metrics:
    """Keep the actor's and the coefficient's losses only for the updates at which they learned."""
    is_due = metrics.pop("actor_is_due") > 0
    return metrics | {name: metrics[name][is_due] for name in ("actor_loss", "ent_coef_loss") if name in metrics}
