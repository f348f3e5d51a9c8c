"""The worker processes in which ARS scores its candidates when `n_envs` is above 1."""

import contextlib
from collections.abc import Iterator
from typing import Any

from sb3_contrib.common.vec_env.async_eval import AsyncEval
from stable_baselines3.common.vec_env import DummyVecEnv

from canter.config.spec import RunSpec
from canter.pipeline.vector import add_vector_layers, worker_env_factory


@contextlib.contextmanager
def candidate_workers(model: Any, spec: RunSpec) -> Iterator[AsyncEval]:
    make_env = worker_env_factory(spec)
    factories: list[Any] = [lambda: add_vector_layers(spec, DummyVecEnv([make_env]))] * spec.n_envs
    with contextlib.closing(AsyncEval(factories, model.policy, n_eval_episodes=model.n_eval_episodes)) as workers:
        workers.seed(spec.seeds.train)
        if (normalizer := model.get_vec_normalize_env()) and spec.trained_agent:
            # Workers start with fresh statistics, and ARS takes this count off each of theirs.
            workers.sync_obs_rms(normalizer.obs_rms.copy())
            model.old_count = normalizer.obs_rms.count
        yield workers
