"""`canter skills fit`: runs trials of each skill, and writes them as CSV beside the models that it fits to them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from canter.agent.evaluation import isolated_seed
from canter.common.errors import CanterError
from canter.common.files import atomic_write, prepare_output, write_text
from canter.common.machine import usable_memory
from canter.common.tables import as_csv
from canter.common.threads import torch_threads
from canter.config.skills import PackedSkills
from canter.skills.model_training import Report, fit, input_names, memory_columns
from canter.skills.models_file import MODELS, header_arrays
from canter.skills.runner import LoadedSkill, SkillRunner
from canter.skills.states import StateLayout
from canter.skills.trials import Trials, run_trials
from canter.wrappers.base import Env

BYTES_PER_NUMBER = 40  # of a trial's state: its start and its end, in arrays and in CSV text


def fit_skill_models(
    packed: PackedSkills,
    env: Env,
    folder: Path,
    *,
    commit_for: int,
    trials: int,
    updates: int,
    seed: int,
    after_trial: Callable[[], None],
) -> tuple[dict[str, Report], int]:
    """Run `trials` trials of each skill and fit its models. Return the reports by skill, and the env steps taken."""
    states, runner = StateLayout(env.observation_space), SkillRunner(packed, commit_for, env.action_space)
    for skill in runner.skills:
        memory_columns(skill, states)  # refuses a bad pattern before the trials
    if trials * len(runner.skills) * (len(states.names) + 10) * BYTES_PER_NUMBER > usable_memory():
        raise CanterError(f"{trials:,} trials of each skill do not fit in memory. Lower -n.")
    prepare_output(folder / MODELS)
    arrays = header_arrays(packed, commit_for) | {"columns": np.array(states.names)}
    reports = {}
    with isolated_seed(seed), torch_threads(1):
        results, steps = run_trials(env, runner, trials, seed, after_trial)
        for skill, rows in zip(runner.skills, results, strict=True):
            write_text(folder / f"{skill.name}.csv", _as_csv(skill, rows, states))
        for skill, rows in zip(runner.skills, results, strict=True):
            model, reports[skill.name] = fit(skill, rows, states, updates)
            arrays |= {f"skills/{skill.name}/{key}": array for key, array in model.items()}
    with atomic_write(folder / MODELS) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)
    return reports, steps


def _as_csv(skill: LoadedSkill, trials: Trials, states: StateLayout) -> str:
    names = [*input_names(skill, states), *(f"end_{name}" for name in np.array(states.names)[states.can_change])]
    numbers = np.hstack([trials.starts, trials.parameters, trials.ends[:, states.can_change]]).tolist()
    rows = [{name: float(f"{x:.7g}") for name, x in zip(names, row, strict=True)} for row in numbers]
    return as_csv([row | {"success": int(won)} for row, won in zip(rows, trials.successes, strict=True)])
