"""From what a user asked for, on the command line or in Python, to the runs of several seeds."""

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import cloudpickle
from pydantic import Field

from canter.common.errors import CanterError
from canter.common.text import counted
from canter.config.options import NonNegative, Options
from canter.config.own_code import own_code
from canter.config.types import Count
from canter.training.options import RunPlan, plan_run
from canter.training.pools.jobs import PoolConfig, check_sendable
from canter.training.seeds.running import SeedRun, SeedRunner

MAX_SEEDS = 1000
_NEEDS_A_PERSON = "a person drives one run at a time"
_NOT_ON_RAY = "the seeds train on this machine. To spread runs over a cluster, use canter benchmark --ray"
# Why an option does not go with --seeds.
REFUSED = {
    "seed": "both choose the seeds. To name them, list them after --seeds",
    "resume": "each seed is a run of its own, which you resume by its folder",
    "teleop": _NEEDS_A_PERSON,
    "key_map": _NEEDS_A_PERSON,
    "record_folder": _NEEDS_A_PERSON,
    "record": "one dataset would mix the episodes of all seeds. Record each in a run of its own",
    "ray": _NOT_ON_RAY,
    "gpus_per_job": _NOT_ON_RAY,
}


class _HowMany(Options):
    seeds: Count


class _Which(Options):
    seeds: Annotated[list[NonNegative], Field(min_length=1)]


def seed_list(seeds: Any) -> list[int]:
    """The seeds that a user means by a number, which is how many from 0 on, or by a collection of them."""
    seeds = seeds.tolist() if hasattr(seeds, "tolist") else seeds
    if isinstance(seeds, list | tuple | range):
        chosen: Sequence[int] = _Which.take({"seeds": list(seeds[: MAX_SEEDS + 1])}).seeds
    elif seeds == 0:
        raise CanterError("--seeds: one number is how many seeds, so it cannot be 0. For that seed, use --seed 0.")
    else:
        chosen = range(min(_HowMany.take({"seeds": seeds}).seeds, MAX_SEEDS + 1))
    if len(chosen) > MAX_SEEDS:
        raise CanterError(f"--seeds: one number is how many seeds, and there can be at most {MAX_SEEDS:,}.")
    if repeated := [seed for seed, count in collections.Counter(chosen).items() if count > 1]:
        raise CanterError(f"--seeds has {repeated[0]} twice.")
    return list(chosen)


def refuse_single_run_options(options: Mapping[str, Any]) -> None:
    for name, reason in REFUSED.items():
        if options.get(name) is not None and options[name] is not False:
            raise CanterError(f"--{name.replace('_', '-')} does not go with --seeds: {reason}.")
    if options.get("vec_env") == "ray":
        raise CanterError(f"--vec-env ray does not go with --seeds: {_NOT_ON_RAY}.")


def train_seeds(
    seeds: Sequence[int],
    n_jobs: int | None,
    overrides: Sequence[tuple[str, Mapping[str, Any]]],
    command_of: Callable[[int, int | None], str],
    **options: Any,
) -> tuple[list[SeedRun], int | None]:
    """Train a run for each seed. Returns how each ended, and the signal that stopped them, if one did.

    :param n_jobs: The runs to train at a time. -1 is one for each core.
    :param overrides: Groups of settings, each with the name of its origin.
    :param command_of: Gives the command that repeats one seed, with the threads that were chosen here, if any.
    :param options: Those of `plan_run`.
    """
    workers = PoolConfig.take({"n_jobs": n_jobs, "num_threads": options.get("num_threads")})
    at_a_time = min(workers.n_jobs or 1, len(seeds))
    # A run that has the machine to itself chooses its threads as it does without --seeds.
    threads = workers.threads if at_a_time > 1 and options.get("num_threads") is None else None
    options |= {"seed": seeds[0], "num_threads": threads or options.get("num_threads")}
    plan = plan_run(overrides=overrides, **options)
    _check(plan, at_a_time)
    is_given = any("callback" in settings for _, settings in overrides)
    callbacks = _pickled(plan.request.callback_objects) if is_given else None
    code = own_code([plan.spec], plan.outputs.python_config, plan.request.callback_objects)
    runs = [SeedRun(seed, dataclasses.replace(plan.outputs, command=command_of(seed, threads))) for seed in seeds]
    with workers.pool(len(seeds)) as pool, plan.request.naming_origins():
        what = f"{plan.spec.algo_name} on {plan.spec.env_id} for {plan.spec.n_timesteps:,} steps"
        plan.outputs.say(f"Training {what}, on {counted(len(seeds), 'seed')}, {pool.size} at a time.")
        SeedRunner(plan, runs, pool, callbacks, code.digests).run()
        return runs, pool.signal


def _check(plan: RunPlan, at_a_time: int) -> None:
    plan.outputs.check()
    if at_a_time > 1 and plan.spec.single_env:
        raise CanterError("single_env allows one env, so --n-jobs must be 1.")
    if at_a_time > 1 and plan.outputs.verbose > 1:
        raise CanterError("--verbose 2 would mix the tables of several runs. Use --n-jobs 1, or read progress.csv.")
    check_sendable(plan.spec)


def _pickled(callbacks: Sequence[Any]) -> bytes:
    try:
        return bytes(cloudpickle.dumps(list(callbacks)))
    except Exception as error:
        raise CanterError(f"each seed needs its own copy of the callback, which cannot be pickled: {error}.") from None
