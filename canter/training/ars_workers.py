"""The worker processes in which ARS scores its candidates when `n_envs` is above 1."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

from sb3_contrib import ARS
from sb3_contrib.common.vec_env import async_eval
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import CloudpickleWrapper

from canter.algos.ars import Candidate
from canter.algos.registry import find_algo
from canter.common.processes.children import close_workers
from canter.config.spec import RunSpec
from canter.training.setup.envs import wrap_for_training
from canter.vec_env.layers import add_vector_layers
from canter.vec_env.training_envs import LocalEnvs, for_workers, portable_env_factory
from canter.vec_env.workers import start_worker


def has_workers(spec: RunSpec) -> bool:
    return find_algo(spec.algo).searches_weights and spec.n_envs > 1


class _Candidates(async_eval.AsyncEval):
    """SB3-Contrib's pool with our processes in it, which report their errors and cannot hang."""

    def __init__(self) -> None:
        self.remotes: Any = []

    def close(self) -> None:
        close_workers(self.remotes)


@contextlib.contextmanager
def candidate_workers(model: ARS, spec: RunSpec, seed: int) -> Iterator[async_eval.AsyncEval]:
    spec = for_workers(spec)
    make_env = portable_env_factory(spec)

    def make_layers() -> VecEnv:
        return add_vector_layers(spec, LocalEnvs(lambda: wrap_for_training(spec, make_env()), 1))

    arguments = CloudpickleWrapper(Candidate(model.policy)), model.n_eval_episodes

    def loop(pipe: Any, envs: VecEnv) -> None:
        far_end: Any = io.BytesIO()  # which it only closes
        async_eval._worker(pipe, far_end, CloudpickleWrapper(lambda: envs), *arguments)

    with contextlib.closing(_Candidates()) as workers:
        workers.remotes.extend(start_worker(rank, loop, make_layers) for rank in range(spec.n_envs))
        workers.seed(seed)
        if normalizer := model.get_vec_normalize_env():
            # Workers start with fresh statistics, and ARS takes this count off each of theirs.
            assert not isinstance(normalizer.obs_rms, dict)
            workers.sync_obs_rms(normalizer.obs_rms.copy())
            model.old_count = normalizer.obs_rms.count
        yield workers
