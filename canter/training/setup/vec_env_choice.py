"""Resolves `--vec-env auto`: whether the envs are slow enough to be split among processes."""

import copy
import math
import pickle
import time
from typing import Any

import cloudpickle
import numpy as np

from canter.agent.evaluation import isolated_seed
from canter.algos.registry import find_algo
from canter.algos.spaces.actions import ChoiceActions
from canter.common.errors import CanterError
from canter.common.machine import usable_cores
from canter.config.spec import RunSpec
from canter.vec_env.training_envs import portable_env_factory
from canter.wrappers.base import Env

SECONDS_TO_START_WORKERS, SECONDS_PER_MESSAGE = 4.0, 0.00015
MAX_PROCESSES = 8  # each takes about 400 MB
PROBED_STEPS, PROBED_SECONDS = 50, 0.1
MIN_STEPS_WORTH_PROBING = 1000


def resolve_vec_env(spec: RunSpec, spare_env: Env, must_stay: bool) -> tuple[RunSpec, list[str]]:
    """Returns the resolved spec, and notes for the user. `spare_env` may be stepped, to time it.

    :param must_stay: The envs are one vector env, or callbacks may reach for `training_env.envs`.
    """
    most = min(spec.n_envs, spec.num_threads or max(usable_cores() // spec.n_learners, 1), MAX_PROCESSES)
    algo = find_algo(spec.algo)
    if spec.vec_env == "split":
        return spec.model_copy(update={"env_processes": spec.env_processes or most}), []
    if spec.vec_env != "auto":
        return spec, []
    here = spec.model_copy(update={"vec_env": "dummy"})
    must_stay |= algo.searches_weights or spec.n_timesteps < MIN_STEPS_WORTH_PROBING
    most -= spec.overlap  # the updates have a core of their own
    if must_stay or most < 2 or not _can_pickle_env(spec):
        return here, []
    step_seconds = _measure_step(spare_env, algo.masked)
    processes = fastest_split(spec, step_seconds, most)
    measured = f"a step takes {step_seconds * 1000:.2f} ms"
    if processes == 1:
        return here, [f"Envs: {spec.n_envs} in this process ({measured})."]
    split = spec.model_copy(update={"vec_env": "split", "env_processes": processes})
    return split, [f"Envs: {spec.n_envs} in {processes} processes ({measured})."]


def fastest_split(spec: RunSpec, step_seconds: float, most: int) -> int:
    """The number of processes, up to `most`, in which the envs would take the least time."""

    def seconds(processes: int) -> float:
        together = math.ceil(spec.n_envs / processes) * step_seconds + (processes - 1) * SECONDS_PER_MESSAGE
        return spec.n_timesteps / spec.n_envs * together + (SECONDS_TO_START_WORKERS if processes > 1 else 0)

    return min(range(1, most + 1), key=seconds)


def _measure_step(env: Env, is_masked: bool) -> float:
    """The seconds of a step. It is the median, since the first steps pay for imports and for Gymnasium's checks."""
    actions, times = copy.deepcopy(env.action_space), list[float]()
    actions.seed(0)
    with isolated_seed(0):
        env.reset(seed=0)
        while len(times) < PROBED_STEPS and (sum(times) < PROBED_SECONDS or len(times) < 3):
            action = _allowed_action(env) if is_masked else actions.sample()
            started = time.perf_counter()
            _, _, terminated, truncated, _ = env.step(action)
            times.append(time.perf_counter() - started)
            if terminated or truncated:
                env.reset()
    return sorted(times)[len(times) // 2]


def _allowed_action(env: Env) -> Any:
    """Draw an action that the env's masks allow, since it may refuse any other."""
    choices = ChoiceActions(env.action_space)
    masks = choices.masks_to_policy(env.get_wrapper_attr("action_masks")())
    scores = np.split(masks + np.random.random(len(masks)), np.cumsum(choices.counts)[:-1])
    return choices.to_env(np.reshape([each.argmax() for each in scores], choices.space.shape)[()])


def _can_pickle_env(spec: RunSpec) -> bool:
    try:
        cloudpickle.dumps(portable_env_factory(spec))
    except (pickle.PicklingError, TypeError, CanterError):
        return False
    return True
