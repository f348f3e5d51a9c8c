"""Names the cause of an error that ended learning, such as a model that has diverged."""

import traceback
from collections.abc import Collection

import gymnasium as gym
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm

from canter.algos.weights import check_weights
from canter.common.errors import DivergedError, NotFiniteActionError, NotFiniteError, RunError


def raise_if_diverged(model: BaseAlgorithm, error: BaseException, callbacks: Collection[object]) -> None:
    """Raise a `DivergedError` in place of `error` if the weights or the actions are no longer finite."""
    try:
        check_weights(model)
    except DivergedError as divergence:
        raise divergence from None
    if _is_refused_by_a_distribution(error, callbacks):
        raise DivergedError(f"at step {model.num_timesteps:,}, the policy's output holds NaN or infinity.") from None
    # An evaluation has added its own step to the error.
    if any(isinstance(each, NotFiniteActionError) for each in (error, error.__context__)):
        raise with_step(model, error) from None


def raise_if_her_had_no_episode(model: BaseAlgorithm, error: BaseException) -> None:
    buffer = getattr(model, "replay_buffer", None)
    if isinstance(buffer, HerReplayBuffer) and str(error).startswith("Unable to sample before the end"):
        raise RunError(
            f"HER samples whole episodes, and none had ended at the first update, at step {model.num_timesteps:,}. "
            "Train again with a learning_starts above an episode's length times n_envs."
        ) from None


def with_step(model: BaseAlgorithm, error: BaseException) -> BaseException:
    """Add the step to an error about NaN or infinity, which the env that raised it did not know."""
    if isinstance(error, NotFiniteError):
        return DivergedError(f"at step {model.num_timesteps + model.n_envs:,}, {error}.")
    return error


def _is_refused_by_a_distribution(error: BaseException, callbacks: Collection[object]) -> bool:
    """Whether the policy's distribution raised it. An env or a callback may use torch's distributions too."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    owners = [frame.f_locals.get("self") for frame in frames]
    return (
        isinstance(error, ValueError)
        and frames[-1].f_globals.get("__name__", "").startswith("torch.distributions")
        and not any(isinstance(owner, gym.Env) or any(owner is each for each in callbacks) for owner in owners)
    )
