"""Turns a suite into cells. A cell is one method on one env with one seed."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from canter.algos.arguments import constructor_arguments
from canter.benchmarking.suite import Method, Suite
from canter.common.errors import CanterError
from canter.config.callback_objects import with_callbacks_named
from canter.config.own_code import Code, own_code
from canter.config.presets import Entry
from canter.config.settings_data import Exact, FromYaml
from canter.config.spec import RunSpec
from canter.training.options import PathLike, plan_run
from canter.training.setup.checks import checked_settings

POINTS_ON_A_CURVE = 10
Overrides = Sequence[tuple[str, Mapping[str, Any]]]


class Cell(NamedTuple):
    method: Method
    spec: RunSpec  # still without the dataset or the agent that another method provides
    python_config: str | None
    code: Code
    spec_with: Callable[[Path | None, Path | None], RunSpec]  # the spec, given that dataset and that agent's run


def cells_of(suite: Suite, origin: str, overrides: Overrides, conf_file: Path | None, **options: Any) -> list[Cell]:
    """List the cells seed by seed, so that an interrupted benchmark has some runs of every method.

    :param origin: The suite's name, for error messages.
    :param overrides: Settings from the flags, each group with its flag.
    :param options: Further arguments of `plan_run`, such as `engine`.
    """
    cells = [
        _cell(suite, env, method, origin, overrides, method.conf_file or conf_file, **options)
        for env in suite.envs
        for method in suite.algos
        if env in suite.envs_of(method)
    ]
    return [cell._replace(spec=cell.spec.model_copy(update={"seed": n})) for n in suite.seed_list for cell in cells]


def _cell(
    suite: Suite, env: str, method: Method, origin: str, overrides: Overrides, config: PathLike | None, **options: Any
) -> Cell:
    steps = suite.n_timesteps.get(env) if isinstance(suite.n_timesteps, dict) else suite.n_timesteps
    own = {"n_timesteps": steps} if steps else {}
    own_kwargs = type(suite.env_kwargs)({f"env_kwargs.{name}": value for name, value in suite.env_kwargs.items()})
    parts = suite.hyperparams, own_kwargs, own, method.hyperparams
    layers = [*((origin, part if isinstance(part, Exact) else FromYaml(part)) for part in parts), *overrides]
    layers = [(name, with_callbacks_named(part)) for name, part in layers]
    if method.engine:
        options["engine"] = method.engine
    if method.policy:  # a heuristic takes only the env's arguments
        layers = [(name, _about_the_env(part)) for name, part in layers]
        options["entry"] = Entry(origin, {"n_timesteps": 1})

    def described(data: Path | None, start: Path | None) -> tuple[RunSpec, str | None]:
        settings = [*layers, (origin, {"dataset": str(data)})] if data else layers
        run = plan_run(method.algo, env, settings, 0, config, suite.gym_packages, init_from=start, **options)
        spec = run.spec
        with run.request.naming_origins():
            constructor_arguments(spec)
        if not any("eval_freq" in part for _, part in layers):
            spec = spec.model_copy(update={"eval_freq": max(spec.n_timesteps // POINTS_ON_A_CURVE, 1)})
        return spec, run.outputs.python_config

    spec, python_config = described(None, None)
    if method.algo:  # checked with placeholders for what other methods will provide
        dataset = spec.dataset or ([method.data_from] if method.data_from else [])
        checked_settings(spec.model_copy(update={"dataset": dataset, "init_from": method.init_from}))
        if spec.eval_episodes == 0 and env in suite.targets:
            raise CanterError(f"the target for {env} is met in an evaluation, so eval_episodes cannot be 0.")
    code = own_code([spec], python_config, [method.policy] if method.policy else [])
    return Cell(method, spec, python_config, code, lambda data, start: described(data, start)[0])


def _about_the_env(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    kept = {name: value for name, value in settings.items() if "env_kwargs" in name}
    return type(settings)(kept) if isinstance(settings, Exact) else kept
