"""ARS whose candidates act in NumPy. Acting is nearly all that it computes."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import sb3_contrib
import torch
from sb3_contrib.common.vec_env.async_eval import AsyncEval
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.policies import BasePolicy

from canter.algos.numpy_policy import greedy_function


class Candidate:
    """A copy of the policy that plays with other weights."""

    _vector: np.ndarray

    def __init__(self, policy: BasePolicy) -> None:
        self._policy = copy.deepcopy(policy)
        self._act: Callable[[Any], np.ndarray] | None = None  # made where it plays, since it cannot be pickled

    def load_from_vector(self, weights: torch.Tensor | np.ndarray) -> None:
        if self._act:  # it reads views of this vector
            self._vector[:] = torch.as_tensor(weights).numpy()
            return
        self._vector = np.array(torch.as_tensor(weights).numpy(), np.float32)
        self._policy.load_from_vector(self._vector)
        self._act = greedy_function(self._policy)

    def predict(self, observation: Any, *args: Any, **kwargs: Any) -> tuple[np.ndarray, Any]:
        return (self._act(observation), None) if self._act else self._policy.predict(observation, *args, **kwargs)


class ARS(sb3_contrib.ARS):
    def evaluate_candidates(
        self, candidate_weights: torch.Tensor, callback: BaseCallback, async_eval: AsyncEval | None
    ) -> torch.Tensor:
        if async_eval is not None:  # whose workers have a candidate each
            return super().evaluate_candidates(candidate_weights, callback, async_eval)
        assert self.env is not None
        on_step = functools.partial(self._trigger_callback, callback=callback, n_envs=self.env.num_envs)
        candidate, scores, self.ep_info_buffer = Candidate(self.policy), [], []  # type: ignore[assignment]
        callback.on_rollout_start()
        for weights in candidate_weights.cpu():
            candidate.load_from_vector(weights)
            returns, lengths = np.array(
                evaluate_policy(
                    candidate, self.env, self.n_eval_episodes, callback=on_step, return_episode_rewards=True, warn=False
                )
            )
            scores.append(returns.sum() + self.alive_bonus_offset * lengths.sum())
            self._mimic_monitor_wrapper(returns, lengths.astype(int))
        callback.on_rollout_end()
        return torch.tensor(scores, dtype=torch.float32, device=self.device)
