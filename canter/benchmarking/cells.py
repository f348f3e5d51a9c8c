"""Turns a suite into cells. A cell is one method on one env with one seed."""

import functools
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from canter.algos.arguments import constructor_arguments
from canter.benchmarking.fields import overlap, within
from canter.benchmarking.methods import KEYS_IN_A_GRID, Method
from canter.benchmarking.scoring import digest
from canter.benchmarking.suite import Suite
from canter.benchmarking.tasks import Task
from canter.common.errors import CanterError
from canter.config.callback_objects import with_callbacks_named
from canter.config.own_code import Code, own_code
from canter.config.presets import Entry
from canter.config.request import ALTERNATIVES, SYNONYMS
from canter.config.settings_data import Exact, FromYaml
from canter.config.spec import RunSpec
from canter.training.options import PathLike, RunPlan, plan_run
from canter.training.setup.checks import checked_settings

POINTS_ON_A_CURVE = 10
Overrides = Sequence[tuple[str, Mapping[str, Any]]]


class Cell(NamedTuple):
    method: Method
    task: Task
    spec: RunSpec  # still without the dataset or the agent that another method provides
    python_config: str | None
    code: Code
    preset: Entry
    spec_with: Callable[[Path | None, Path | None], RunSpec]  # the spec, given that dataset and that agent's run


def cells_of(
    suite: Suite,
    origin: str,
    overrides: Overrides,
    conf_file: Path | None,
    choose: Callable[[Callable[..., Cell]], Cell] = operator.call,
    **options: Any,
) -> list[Cell]:
    """List the cells seed by seed, so that an interrupted benchmark has some runs of every method.

    :param origin: The suite's name, for error messages.
    :param overrides: Settings from the flags, each group with its flag.
    :param choose: Makes a cell with the function that it is given, to which it may pass an earlier `preset`.
    :param options: Further arguments of `plan_run`, such as `engine`.
    """
    plan = functools.partial(_cell, suite, **options)
    cells = [
        choose(functools.partial(plan, task, method, origin, overrides, method.conf_file or conf_file))
        for task in suite.envs
        for method in suite.algos
        if method.runs_on(task)
    ]
    _refuse_twins(cells, origin)
    return [cell._replace(spec=cell.spec.model_copy(update={"seed": n})) for n in suite.seed_list for cell in cells]


def _refuse_twins(cells: Sequence[Cell], origin: str) -> None:
    first: dict[tuple[str, str], Cell] = {}
    for cell in cells:
        if (twin := first.setdefault((cell.method.title, digest(cell.spec.model_dump())), cell)) is not cell:
            raise CanterError(f"{origin}: {twin.task.title} and {cell.task.title} are the same env.")


def _layers(suite: Suite, task: Task, method: Method, origin: str, overrides: Overrides) -> Overrides:
    """The groups of settings, each of which overrides those before it."""
    steps = task.value_in(suite.n_timesteps) if isinstance(suite.n_timesteps, dict) else suite.n_timesteps
    of_task = within("env_kwargs", task.env_kwargs)
    swept = type(method.grid)({key: value for key, value in method.combination.items() if key not in KEYS_IN_A_GRID})
    parts = suite.hyperparams, within("env_kwargs", suite.env_kwargs), {"n_timesteps": steps} if steps else {}
    own = [(origin, part) for part in (*parts, of_task, *method.settings, swept)]
    # A name that shows a value must stay true.
    _refuse_overriding(task.title, of_task, [*((method.title, part) for part in (*method.settings, swept)), *overrides])
    _refuse_overriding(method.title, swept, overrides)
    return [*((name, part if isinstance(part, Exact) else FromYaml(part)) for name, part in own), *overrides]


def _refuse_overriding(title: str, settings: Mapping[str, Any], later: Overrides) -> None:
    for origin, part in later:
        for name, other in itertools.product(settings, part):
            if overlap(SYNONYMS.get(name, name), SYNONYMS.get(other, other)) or name in ALTERNATIVES.get(other, ()):
                raise CanterError(f"{origin} would override {name}, which '{title}' sets. Leave one of the two out.")


def _cell(
    suite: Suite, task: Task, method: Method, origin: str, overrides: Overrides, config: PathLike | None, **options: Any
) -> Cell:
    env, layers = task.env, _layers(suite, task, method, origin, overrides)
    layers = [(name, with_callbacks_named(part)) for name, part in layers]
    if method.engine:
        options["engine"] = method.engine
    if method.policy:  # a heuristic takes only the env's arguments
        layers = [(name, _about_the_env(part)) for name, part in layers]
        options["entry"] = Entry(origin, {"n_timesteps": 1})

    def described(data: Path | None, start: Path | None) -> tuple[RunSpec, RunPlan]:
        settings = [*layers, (origin, {"dataset": str(data)})] if data else layers
        run = plan_run(method.algo, env, settings, 0, config, suite.gym_packages, init_from=start, **options)
        spec = run.spec
        with run.request.naming_origins():
            constructor_arguments(spec)
        if "eval_freq" not in run.request.user_settings:
            spec = spec.model_copy(update={"eval_freq": max(spec.n_timesteps // POINTS_ON_A_CURVE, 1)})
        return spec, run

    spec, run = described(None, None)
    python_config = run.outputs.python_config
    if method.algo:  # checked with placeholders for what other methods will provide
        dataset = spec.dataset or ([method.data_from] if method.data_from else [])
        checked_settings(spec.model_copy(update={"dataset": dataset, "init_from": method.init_from}))
        if spec.eval_episodes == 0 and task.value_in(suite.targets) is not None:
            raise CanterError(f"the target for {task.title} is met in an evaluation, so eval_episodes cannot be 0.")
        if spec.eval_episodes == 0 and suite.model == "best":
            raise CanterError("evaluations choose the best model, so eval_episodes cannot be 0 with --model best.")
    code = own_code([spec], python_config, [method.policy] if method.policy else [])
    return Cell(
        method, task, spec, python_config, code, run.request.preset, lambda data, start: described(data, start)[0]
    )


def _about_the_env(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    kept = {name: value for name, value in settings.items() if "env_kwargs" in name}
    return type(settings)(kept) if isinstance(settings, Exact) else kept
