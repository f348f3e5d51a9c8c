"""Training as a job for a pool, and the pool that a command's flags ask for."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from canter.common.errors import CanterError
from canter.common.machine import usable_cores, usable_memory
from canter.common.processes.signals import handling_stop_signals
from canter.config import objects
from canter.config.env_copies import check_copyable
from canter.config.options import Options
from canter.config.own_algos import is_own_algo
from canter.config.own_code import Code, Digests, edited_modules
from canter.config.python_config import add_cwd_to_path, module_name_of
from canter.config.request import callback_objects_in
from canter.config.spec import RunSpec
from canter.config.types import Count, Integer, Positive
from canter.runs.folder import RunFolder
from canter.training.outputs import Outputs, RunObserver
from canter.training.pools.compile_clock import ClockWithoutCompiling
from canter.training.pools.local_pool import LocalPool
from canter.training.pools.pool import Job, JobChannel, JobError, Pool, StoppedError, T
from canter.vec_env import cluster

if TYPE_CHECKING:
    from canter.agent.evaluation import Evaluation
    from canter.training.train import Outcome

ACCEPT_HINT = "If the change cannot matter to them, add --accept-code-changes."
WORKER_MEMORY = 250 * 2**20  # the least that a worker takes, with torch loaded
MAX_JOBS = 4096  # each has a thread in the command
GoesOn = Callable[["Evaluation"], bool]  # is asked after each evaluation


class _PoolOptions(Options):
    n_jobs: Integer | None = None
    ray: str | None = None
    gpus_per_job: Positive | None = None
    num_threads: Count = 1  # so that runs do not compete


POOL_OPTIONS = tuple(_PoolOptions.model_fields)


@dataclass(frozen=True)
class PoolConfig:
    n_jobs: int | None = None  # None means 1, or on a cluster as many as fit
    ray: str | None = None  # the cluster's address
    threads: int = 1  # of each job; on a cluster, also the CPUs that it asks for
    gpus_per_job: float = 0.0

    @classmethod
    def take(cls, options: dict[str, Any]) -> "PoolConfig":
        """Remove the pool's options from `options`, and set `num_threads` there for its runs."""
        given = _PoolOptions.take(options)
        n_jobs, options["num_threads"] = given.n_jobs, given.num_threads
        if n_jobs == -1:
            n_jobs = None if given.ray else max(usable_cores() // given.num_threads, 1)
        elif n_jobs is not None and not 1 <= n_jobs <= MAX_JOBS:
            raise CanterError(f"--n-jobs should be from 1 to {MAX_JOBS:,}, or -1 for one per core.")
        return cls(n_jobs, given.ray, given.num_threads, given.gpus_per_job or 0.0)

    @contextlib.contextmanager
    def pool(self, n_runs: int, code: Sequence[Code] = ()) -> Iterator[Pool]:
        """Open a pool for at most `n_runs` runs at once. `code` is the user's modules, which a cluster is sent."""
        with contextlib.ExitStack() as cleanup:
            if self.ray:
                cleanup.enter_context(cluster.connection(self.ray, code))
            pool = self._new_pool(n_runs)
            with pool.stopping_on_signals(), contextlib.closing(pool):
                yield pool

    def _new_pool(self, n_runs: int) -> Pool:
        if self.ray:
            from canter.training.pools.ray_pool import RayPool

            return RayPool(self.n_jobs, self.threads, self.gpus_per_job)
        if self.gpus_per_job:
            raise CanterError("--gpus-per-job is a request to Ray. Add --ray, or use --device.")
        size, memory = max(min(self.n_jobs or 1, n_runs), 1), usable_memory()
        if size > (room := max(memory // WORKER_MEMORY, 1)):
            raise CanterError(f"--n-jobs {self.n_jobs}: {memory / 2**30:.1f} GB hold {room} workers at the most.")
        return LocalPool(size)

    def config_for_workers(self, python_config: str | None) -> str | None:
        """The name by which workers find a Python config. On a cluster it arrives as a module."""
        return module_name_of(Path(python_config)) if python_config and self.ray else python_config


class _Reporter(RunObserver):
    def __init__(self, channel: JobChannel, goes_on: GoesOn | None) -> None:
        self._channel, self._goes_on = channel, goes_on
        self.without_compiling = ClockWithoutCompiling()

    def clock(self) -> float:
        return self.without_compiling()

    def warm_up(self, spec: RunSpec) -> None:
        if spec.engine == "sb3":  # an optimiser's first step would import it, which costs a worker's first run seconds
            importlib.import_module("torch._dynamo")

    def on_step(self) -> None:
        self._channel.on_step()

    def on_resume_checkpoint(self) -> None:
        self._channel.on_resume_checkpoint()

    def on_evaluation(self, result: "Evaluation") -> bool:
        return self._goes_on is None or self._goes_on(result)


def check_sendable(spec: RunSpec) -> None:
    """Refuse, before any work starts, an object that would not reach a worker as it is."""
    for env in filter(None, (spec.env, spec.eval_env)):
        check_copyable(env)
    objects.pack(spec.model_dump())


def with_code_check(job: Job[T], code: Digests, python_config: str | None) -> Job[T]:
    """Wrap a job so that it fails if the user's modules differ from `code`, as they may in a new worker."""
    return functools.partial(_do_with_code, job=job, code=code, python_config=python_config) if code else job


def _do_with_code(folder: Path, channel: JobChannel, *, job: Job[T], code: Digests, python_config: str | None) -> T:
    add_cwd_to_path()
    if edited := ", ".join(edited_modules(code, python_config)):
        raise JobError("changed", f"{edited} changed while this command ran, so its runs would not compare. Repeat it.")
    return job(folder, channel)


def prepare_imports(spec: RunSpec, python_config: str | None) -> list[Any]:
    """Give a worker the imports that the command had: the current folder and the config. Returns its callbacks."""
    add_cwd_to_path()
    return callback_objects_in(Path(python_config), spec) if python_config else []


def given_again(spec: RunSpec, stored_secrets: Mapping[str, Any]) -> dict[str, Any]:
    """What a stored run takes from its job's spec. After an accepted edit, an env's factory has another name."""
    return {"secrets": {**stored_secrets, **spec.secrets}} | ({"env": spec.env} if objects.is_local(spec.env) else {})


def train_or_resume(
    folder: Path,
    channel: JobChannel,
    spec: RunSpec,
    python_config: str | None,
    goes_on: GoesOn | None = None,
    trust: bool = False,
    is_new: bool = False,
    **outputs: Any,
) -> "Outcome":
    """Train a run in `folder`, or resume the one that is there. The run ends early if `goes_on` returns False.

    :param trust: Whether the user trusts the run that is there, or the one that the spec starts from.
    :param is_new: Whether this command began the run, so that only an earlier attempt of it can be there.
    """
    from canter.training.resume import resume
    from canter.training.train import train

    callbacks, observer = prepare_imports(spec, python_config), _Reporter(channel, goes_on)
    quiet = Outputs(verbose=0, run_folder=folder, python_config=python_config, observer=observer, **outputs)
    run = RunFolder.find(folder)
    listening = contextlib.nullcontext() if spec.engine == "sb3" else observer.without_compiling.listening()
    # Ignore a signal that comes while the run makes or closes its envs, and has no handler. The pool repeats it.
    with listening, handling_stop_signals(lambda *_: None):
        if run:
            trust = trust or (is_new and is_own_algo(spec.algo))  # whose `save` may use pickles
            outcome = resume(run, given_again(spec, {}), quiet, callbacks, trust)
        else:
            outcome = train(spec, quiet, callbacks, trust)
    if outcome.signal and outcome.record.status != "finished":
        raise StoppedError
    return outcome
