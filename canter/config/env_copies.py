"""Checks that an env object survives the trip to a worker process.

A pickle can be wrong without an error: EzPickle keeps only the constructor's arguments, and a PyBullet env keeps the
number of a connection that the worker lacks. So the env and its copy in a new process must play the same episode.
"""

import copy
import os
import pickle
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import batch_space

from canter.common.errors import CanterError
from canter.config.env_forms import env_object, is_sb3_vec_env, is_vector_class, layers_of
from canter.config.objects import label_of

STEPS, SECONDS = 200, 120
PLAY_THE_COPY = "import sys; from canter.config.env_copies import play_pickled; play_pickled(sys.argv[1])"
_faithful: set[str] = set()


def check_copyable(name: str) -> None:
    """Refuse an env object whose copy in a worker process would behave differently. Other forms pass."""
    if name in _faithful or (env := env_object(name)) is None:
        return
    if problem := _problem_with_copy(env):
        raise CanterError(
            f"each run needs its own copy of the env {label_of(name)}, and {problem}. "
            "Pass a function that makes the env instead."
        )
    _faithful.add(name)


def _problem_with_copy(env: Any) -> str | None:
    try:
        cloudpickle.dumps(env)  # first, so that an env with a live connection is never moved
    except Exception as error:
        return f"it cannot be pickled ({error})"
    expected = _play(env)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "env.pickle")
        try:
            file.write_bytes(cloudpickle.dumps(env))
            variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            command = [sys.executable, "-c", PLAY_THE_COPY, str(file)]
            subprocess.run(command, env=variables, capture_output=True, timeout=SECONDS, check=True)
        except Exception:
            return "a pickled copy does not work in another process"
        played = pickle.loads(file.read_bytes())
    return None if data_equivalence(expected, played) else "a pickled copy plays differently from the same seed"


def play_pickled(path: str) -> None:
    """Replace the pickled env in a file by the steps that it plays."""
    file = Path(path)
    file.write_bytes(pickle.dumps(_play(pickle.loads(file.read_bytes()))))


def _play(env: Any) -> list[Any]:
    """Play seeded random actions until the first episode ends, and leave the global generators as they were."""
    states = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        return _steps_of(env)
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def _steps_of(env: Any) -> list[Any]:
    is_sb3 = is_sb3_vec_env(env)
    actions = batch_space(env.action_space, env.num_envs) if is_sb3 else copy.deepcopy(env.action_space)
    actions.seed(0)
    if is_sb3:
        env.seed(0)
    steps = [copy.deepcopy(env.reset() if is_sb3 else env.reset(seed=0)[0])]
    bare = layers_of(env)[-1]
    has_masks = hasattr(bare, "action_masks") if is_vector_class(type(env)) else env.has_wrapper_attr("action_masks")
    for _ in range(0 if has_masks else STEPS):  # a random action may be a forbidden one
        observation, reward, *ends, _ = env.step(actions.sample())
        steps.append(copy.deepcopy((observation, reward, ends)))
        if any(np.asarray(each).any() for each in ends):
            break
    return steps
