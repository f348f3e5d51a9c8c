"""Makes the VecEnv that a model learns in, with its envs in this process, in workers or on a cluster."""

import contextlib
import functools
from collections.abc import Sequence

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from canter.common.finite import check_finite
from canter.common.processes.children import WorkerProcess, close_workers
from canter.config.features import Wrap
from canter.config.spec import RunSpec
from canter.vec_env import cluster
from canter.vec_env.env_groups import EnvGroup, GroupedVecEnv, InProcessRemote, MakeEnv, Remote, WorkerEnvGroup
from canter.vec_env.layers import add_vector_layers
from canter.vec_env.native.batch import Batch
from canter.vec_env.native.envs import BatchVecEnv, Lend
from canter.vec_env.single import make_env
from canter.vec_env.workers import serve_group, start_worker
from canter.wrappers.base import Env


class FiniteChecks(VecEnv):
    """Refuses NaN and infinity. It is a mixin, since SB3's EvalCallback needs the user's wrappers to match ours."""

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


class LocalEnvs(FiniteChecks, EnvGroup):
    """Training envs that all run in this process."""


class WorkerEnvs(FiniteChecks, GroupedVecEnv):
    """Training envs that run in several processes."""


class NativeEnvs(FiniteChecks, BatchVecEnv):
    """Training envs that are one vector env."""


def make_native_envs(spec: RunSpec, batch: Batch, wrap: Wrap, lend: Lend | None) -> VecEnv:
    """Put the spec's vector layers around a vector env. `wrap` must add the space adapters, and nothing that steps."""
    return add_vector_layers(spec, NativeEnvs(batch, wrap, spec.monitor_kwargs.info_keywords, lend))


def make_training_envs(
    spec: RunSpec,
    count: int,
    wrap: Wrap = lambda env: env,
    only_env: Env | None = None,
    worker_class: type[EnvGroup] = WorkerEnvGroup,
) -> VecEnv:
    """Make `count` envs where `spec.vec_env` says, with the spec's vector layers around them.

    :param wrap: Applied to each env, outside its own wrappers. It must be picklable, unless `vec_env` is "dummy".
    :param only_env: An env that exists already, to use in place of a new one.
    :param worker_class: Holds the envs in a worker process on this machine.
    """
    envs: VecEnv
    if spec.vec_env == "dummy":
        envs = LocalEnvs(lambda: wrap(only_env or make_env(spec)), count)
    else:
        make = portable_env_factory(spec)
        with contextlib.ExitStack() as cleanup:
            if spec.vec_env == "ray":
                cluster.connect(None, [spec])
                from canter.vec_env.ray_workers import start_ray_workers  # `connect` must set Ray up before its import

                remotes: Sequence[Remote] = start_ray_workers(lambda: wrap(make()), count, cleanup)
            else:
                remotes = _on_this_machine(spec, lambda: wrap(make()), count, cleanup, worker_class)
            envs = WorkerEnvs(remotes, cleanup)
    try:
        return add_vector_layers(spec, envs)
    except BaseException:
        envs.close()
        raise


def _on_this_machine(
    spec: RunSpec, make: MakeEnv, count: int, cleanup: contextlib.ExitStack, worker_class: type[EnvGroup]
) -> Sequence[Remote]:
    is_split = spec.vec_env == "split"  # the first group then runs in this process
    processes = min(spec.env_processes or count, count) if is_split else count
    sizes = [len(ranks) for ranks in np.array_split(range(count), processes)]
    workers: list[WorkerProcess] = []
    cleanup.callback(close_workers, workers)
    for rank in range(1 if is_split else 0, len(sizes)):
        workers.append(start_worker(rank, serve_group, functools.partial(worker_class, make, sizes[rank], count)))
    if not is_split:
        return workers
    return [InProcessRemote(cleanup.enter_context(contextlib.closing(EnvGroup(make, sizes[0], count)))), *workers]


def for_workers(spec: RunSpec) -> RunSpec:
    """Leave out the evaluation env, which a pickled spec would take along, and which may be an object."""
    return spec.model_copy(update={"eval_env": None})


def portable_env_factory(spec: RunSpec) -> MakeEnv:
    """Return a function that calls `make_env(spec)`, and that works in another process too."""
    return functools.partial(make_env, for_workers(spec))
