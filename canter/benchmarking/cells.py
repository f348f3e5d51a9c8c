"""A suite as cells: one method on one env and seed."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from canter.benchmarking.suite import Method, Suite
from canter.common.errors import CanterError
from canter.config.own_code import Code, own_code
from canter.config.presets import Entry
from canter.config.settings_data import Exact, FromYaml
from canter.config.spec import RunSpec
from canter.training.options import describe

POINTS_ON_A_CURVE = 10
Overrides = Sequence[tuple[str, Mapping[str, Any]]]


class Cell(NamedTuple):
    method: Method
    spec: RunSpec  # as yet without what other methods give it
    python_config: str | None
    code: Code
    spec_with: Callable[[Path | None, Path | None], RunSpec]  # from its data, and the run that it starts from


def cells_of(suite: Suite, origin: str, overrides: Overrides, conf_file: Path | None, **options: Any) -> list[Cell]:
    """Seed by seed, so that a benchmark that is cut short has something of everything."""
    firsts = [
        _cell(suite, origin, overrides, conf_file, options, env, method)
        for env in suite.envs
        for method in suite.algos
        if env in suite.envs_of(method)
    ]
    return [
        cell._replace(spec=cell.spec.model_copy(update={"seed": seed})) for seed in suite.seed_list for cell in firsts
    ]


def _cell(
    suite: Suite,
    origin: str,
    overrides: Overrides,
    conf_file: Path | None,
    options: dict[str, Any],
    env: str,
    method: Method,
) -> Cell:
    from canter.algos.arguments import constructor_arguments
    from canter.training.setup.checks import checked_settings

    steps = suite.n_timesteps.get(env) if isinstance(suite.n_timesteps, dict) else suite.n_timesteps
    own = {"n_timesteps": steps} if steps else {}
    own_kwargs = {f"env_kwargs.{name}": value for name, value in suite.env_kwargs.items()}
    parts = suite.hyperparams, own_kwargs, own, method.hyperparams
    layers = [*((origin, FromYaml(part)) for part in parts), *overrides]
    options = options | ({"engine": method.engine} if method.engine else {})
    if method.policy:  # which plays the bare env
        layers = [(name, _about_the_env(part)) for name, part in layers]
        options["entry"] = Entry(origin, {"n_timesteps": 1})
    config = method.conf_file or conf_file

    def described(data: Path | None, start: Path | None) -> tuple[RunSpec, str | None]:
        settings = [*layers, *[(origin, {"dataset": str(data)})] * bool(data)]
        run = describe(method.algo, env, settings, 0, config, suite.gym_packages, init_from=start, **options)
        spec = run.spec
        with run.request.naming_origins():
            constructor_arguments(spec)
        if not any("eval_freq" in part for _, part in layers):
            spec = spec.model_copy(update={"eval_freq": max(spec.n_timesteps // POINTS_ON_A_CURVE, 1)})
        return spec, run.outputs.python_config

    spec, python_config = described(None, None)
    if method.algo:  # with stand-ins for what is to come
        dataset = spec.dataset or [str(method.data_from)] * bool(method.data_from)
        checked_settings(spec.model_copy(update={"dataset": dataset, "init_from": method.init_from}))
        if spec.eval_episodes == 0 and env in suite.targets:
            raise CanterError(f"the target for {env} is met in an evaluation, so eval_episodes cannot be 0.")
    code = own_code([spec], python_config, [method.policy] if method.policy else [])
    return Cell(method, spec, python_config, code, lambda data, start: described(data, start)[0])


def _about_the_env(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    kept = {name: value for name, value in settings.items() if "env_kwargs" in name}
    return type(settings)(kept) if isinstance(settings, Exact) else kept
