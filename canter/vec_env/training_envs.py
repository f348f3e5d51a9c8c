"""The envs that a model learns in: in this process or in workers, here or on a cluster."""

import contextlib
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from canter.algos.spaces.wrapper import AdaptSpaces
from canter.common.errors import CanterError
from canter.common.finite import check_finite
from canter.common.processes import Child, close_children
from canter.config.spec import RunSpec
from canter.envs.lookup import find_env
from canter.vec_env import cluster
from canter.vec_env.env_groups import Group, Groups, MakeEnv, Nearby, Remote, WorkersGroup
from canter.vec_env.layers import add_vector_layers
from canter.vec_env.single import Layer, make_env
from canter.vec_env.time_limits import with_candidate_limit
from canter.vec_env.workers import serve_group, start_worker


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


class LocalEnvs(_Guarded, Group):
    pass


class WorkerEnvs(_Guarded, Groups):
    pass


class BusyGroup(_Guarded, WorkersGroup):
    """Its envs are stepped from within its own process, by a chore that goes on between calls."""

    _chore: Any = None

    def employ(self, make_chore: Callable[..., Any], *arguments: Any) -> None:
        """The chore's `work()` does a little, and says whether there is more to do."""
        self._chore = make_chore(self, *arguments)

    def ask_chore(self, method: str, *arguments: Any) -> Any:
        return getattr(self._chore, method)(*arguments)

    def work_until(self, is_called: Callable[[], bool]) -> None:
        while self._chore and not is_called():
            if not self._chore.work():
                time.sleep(0.005)


def make_training_envs(
    spec: RunSpec, count: int, only_env: gym.Env[Any, Any] | None = None, watcher: Layer | None = None
) -> VecEnv:
    """`only_env` is one that was made already. `watcher` wraps each env where its observations are raw."""
    envs: VecEnv
    if spec.vec_env == "dummy":
        envs = LocalEnvs(lambda: _for_training(spec, only_env or make_env(spec), watcher), count)
    else:
        with contextlib.ExitStack() as cleanup:
            start = _on_the_cluster if spec.vec_env == "ray" else _on_this_machine
            envs = WorkerEnvs(start(spec, worker_env_factory(spec, watcher), count, cleanup), cleanup)
    try:
        return add_vector_layers(spec, envs)
    except BaseException:
        envs.close()
        raise


def _on_this_machine(spec: RunSpec, make: MakeEnv, count: int, cleanup: contextlib.ExitStack) -> Sequence[Remote]:
    is_split = spec.vec_env == "split"
    processes = min(spec.env_processes or count, count) if is_split else count
    sizes = [len(ranks) for ranks in np.array_split(range(count), processes)]
    workers, kind = list[Child](), BusyGroup if (spec.algo == "a3c") else WorkersGroup
    cleanup.callback(close_children, workers)
    for rank in range(is_split, len(sizes)):
        workers.append(start_worker(rank, serve_group, functools.partial(kind, make, sizes[rank], count)))
    if not is_split:
        return workers
    return [Nearby(cleanup.enter_context(contextlib.closing(Group(make, sizes[0], count)))), *workers]


def _on_the_cluster(spec: RunSpec, make: MakeEnv, count: int, cleanup: contextlib.ExitStack) -> Sequence[Remote]:
    cluster.connect(None, [spec])

    from canter.vec_env.ray_workers import RayWorker, close_ray_workers

    # A whole CPU each where there are enough, since actors that find none would wait for ever.
    cpus, workers = 1.0 if cluster.free_cpus() >= count else 0.0, list[RayWorker]()
    cleanup.callback(close_ray_workers, workers)
    workers.extend(RayWorker(rank, make, cpus) for rank in range(count))
    return workers


def worker_env_factory(spec: RunSpec, watcher: Layer | None = None) -> MakeEnv:
    make = portable_env_factory(spec)
    return lambda: _for_training(spec, make(), watcher)


def portable_env_factory(spec: RunSpec) -> MakeEnv:
    """A function that makes the builder's first half in another process."""
    # An env that a notebook or a Python config registered is unknown there.
    registration = find_env(spec.env, spec.gym_packages)

    def make_in_worker() -> gym.Env[Any, Any]:
        try:
            find_env(spec.env, spec.gym_packages)
        except CanterError:
            gym.registry[registration.id] = registration
        return make_env(spec)

    return make_in_worker


def _for_training(spec: RunSpec, env: gym.Env[Any, Any], watcher: Layer | None) -> gym.Env[Any, Any]:
    env = with_candidate_limit(spec, env)
    return AdaptSpaces(watcher(env) if watcher else env, spec)
