"""What an error that ended learning says about the model."""

import traceback
from collections.abc import Collection

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm

from canter.algos.weights import check_weights
from canter.common.errors import DivergedError, NotFiniteError


def check_soundness(model: BaseAlgorithm, error: BaseException, callbacks: Collection[object]) -> None:
    """Raises if the model has diverged. After any other error, it is as good as ever."""
    try:
        check_weights(model)
    except DivergedError as divergence:
        raise divergence from None
    if _is_refused_by_a_distribution(error, callbacks):
        raise DivergedError(f"at step {model.num_timesteps:,}, the policy's output holds NaN or infinity.") from None
    # An evaluation has added its own step to the error.
    if any(isinstance(each, NotFiniteError) and _is_of_action(each) for each in (error, error.__context__)):
        raise with_step(model, error) from None


def with_step(model: BaseAlgorithm, error: BaseException) -> BaseException:
    if isinstance(error, NotFiniteError):
        return DivergedError(f"at step {model.num_timesteps + model.n_envs:,}, {error}.")
    return error


def _is_of_action(error: NotFiniteError) -> bool:
    """`check_finite` starts its message with the field."""
    return str(error).startswith("the action")


def _is_refused_by_a_distribution(error: BaseException, callbacks: Collection[object]) -> bool:
    """By one of the policy's. An env or a callback may use torch's distributions too."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    owners = [frame.f_locals.get("self") for frame in frames]
    return (
        isinstance(error, ValueError)
        and frames[-1].f_globals.get("__name__", "").startswith("torch.distributions")
        and not any(isinstance(owner, gym.Env) or any(owner is each for each in callbacks) for owner in owners)
    )
