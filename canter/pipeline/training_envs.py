"""The envs that a model learns in: in this process, or in one worker each, here or on a cluster."""

import contextlib
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, subproc_vec_env
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from canter import cluster
from canter.config.spec import RunSpec
from canter.envs.lookup import find_env
from canter.errors import CanterError
from canter.pipeline.finite import check_finite
from canter.pipeline.single import make_env
from canter.pipeline.vector import add_vector_layers
from canter.pipeline.workers import start_worker
from canter.processes import close_children

MakeEnv = Callable[[], gym.Env[Any, Any]]


class _Guarded(VecEnv):
    """No layer of its own, since SB3's EvalCallback needs the user's layers to match the run's."""

    def reset(self) -> VecEnvObs:
        observations = super().reset()  # type: ignore[safe-super]
        check_finite("first observation", observations, per_env=True)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        check_finite("action", actions, per_env=True)
        super().step_async(actions)  # type: ignore[safe-super]

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = super().step_wait()  # type: ignore[safe-super]
        for rank in dones.nonzero()[0]:
            check_finite(f"last observation of env {rank}", infos[rank]["terminal_observation"])
        check_finite("observation", observations, per_env=True)
        check_finite("reward", rewards, per_env=True)
        return observations, rewards, dones, infos


class LocalEnvs(_Guarded, DummyVecEnv):
    def __init__(self, make_env: MakeEnv, count: int) -> None:
        with contextlib.ExitStack() as cleanup:
            super().__init__([lambda: cleanup.enter_context(contextlib.closing(make_env()))] * count)
            self._cleanup = cleanup.pop_all()

    def close(self) -> None:
        self._cleanup.close()  # every env, even if one of them raises


class WorkerEnvs(_Guarded, SubprocVecEnv):
    def __init__(self, start: Callable[[int], Any], close_all: Callable[[list[Any]], None], count: int) -> None:
        self.waiting, self._close_all = False, close_all
        self.remotes: Any = []
        try:
            self.remotes.extend(map(start, range(count)))
            self.remotes[0].send(("get_spaces", None))
            VecEnv.__init__(self, count, *self.remotes[0].recv())
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._close_all(self.remotes)


def make_training_envs(spec: RunSpec, count: int, only_env: gym.Env[Any, Any] | None = None) -> VecEnv:
    """`only_env` is one that was made already."""
    envs: VecEnv
    if spec.vec_env == "dummy":
        envs = LocalEnvs(lambda: only_env or make_env(spec), count)
    elif spec.vec_env == "subproc":
        make = worker_env_factory(spec)
        envs = WorkerEnvs(lambda rank: start_worker(rank, subproc_vec_env._worker, make), close_children, count)
    else:
        envs = _on_the_cluster(spec, count)
    try:
        return add_vector_layers(spec, envs)
    except BaseException:
        envs.close()
        raise


def _on_the_cluster(spec: RunSpec, count: int) -> VecEnv:
    cluster.connect(None, [spec])

    from canter.pipeline.ray_workers import RayWorker, close_ray_workers

    # A whole CPU each where there are enough, since actors that find none would wait for ever.
    make, cpus = worker_env_factory(spec), 1.0 if cluster.free_cpus() >= count else 0.0
    return WorkerEnvs(lambda rank: RayWorker(rank, make, cpus), close_ray_workers, count)


def worker_env_factory(spec: RunSpec) -> MakeEnv:
    """A function that makes the env in another process."""
    # An env that a notebook or a Python config registered is unknown there.
    registration = find_env(spec.env, spec.gym_packages)

    def make_in_worker() -> gym.Env[Any, Any]:
        try:
            find_env(spec.env, spec.gym_packages)
        except CanterError:
            gym.registry[registration.id] = registration
        return make_env(spec)

    return make_in_worker
