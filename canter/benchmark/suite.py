"""A suite: which methods are trained on which envs, with which seeds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pydantic
from pydantic import Field

from canter.config.presets import PRESETS
from canter.config.python_values import plain_data
from canter.config.spec import Arguments, Count, Engine, Frozen, Integer, RunSpec
from canter.config.yaml_file import read_yaml
from canter.errors import CanterError, did_you_mean, first_problem
from canter.runs.files import expanded
from canter.training.starting import Described, describe

SUITES = PRESETS / "suites"
POINTS_ON_A_CURVE = 10
Overrides = Sequence[tuple[str, Mapping[str, Any]]]


class Method(Frozen):
    """An algorithm, or a named variant of one."""

    algo: Annotated[str, pydantic.AfterValidator(str.lower)]
    name: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)] | None = None
    conf_file: str | None = None
    hyperparams: Arguments = {}
    engine: Engine | None = None


class Suite(Frozen):
    algos: Annotated[list[Method], Field(min_length=1)]
    envs: Annotated[list[str], Field(min_length=1)]
    seeds: Count | Annotated[list[Annotated[Integer, Field(ge=0)]], Field(min_length=1)] = 5  # how many, or which
    n_timesteps: Count | dict[str, Count] | None = None  # for all envs, or by env
    episodes: Count = 20
    hyperparams: Arguments = {}
    env_kwargs: Arguments = {}
    gym_packages: list[str] = []

    @pydantic.field_validator("algos", "envs", "gym_packages", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any, about: pydantic.ValidationInfo) -> list[Any]:
        items = value if isinstance(value, list) else [value]
        return [{"algo": item} if about.field_name == "algos" and isinstance(item, str) else item for item in items]

    @pydantic.model_validator(mode="after")
    def _has_no_doubles(self) -> "Suite":
        names = [method.name or method.algo for method in self.algos]
        for key, items in (("algos", names), ("envs", self.envs), ("seeds", self.seed_list)):
            for item in (item for item in items if list(items).count(item) > 1):
                raise ValueError(f"{key}: {item} is given twice{'. Give each variant a name' * (key == 'algos')}")
        for env in self.n_timesteps.keys() - set(self.envs) if isinstance(self.n_timesteps, dict) else ():
            raise ValueError(f"n_timesteps: {env} is not among the envs")
        return self

    @property
    def seed_list(self) -> list[int]:
        return list(range(self.seeds)) if isinstance(self.seeds, int) else self.seeds


class Cell(NamedTuple):
    method: str
    spec: RunSpec
    python_config: str | None


def read_suite(name: Path | None, given: Mapping[str, Any]) -> Suite:
    """A file, or the name of a shipped suite, with the flags' values laid over it."""
    shipped = {path.stem: path for path in SUITES.glob("*.yml")}
    file = shipped[str(name)] if name and not name.is_file() and str(name) in shipped else name
    content = read_yaml(file) if file else {}
    try:
        if not isinstance(content, dict):
            raise CanterError("it holds no suite. Write 'algos: [td3, sac]' and 'envs: [Pendulum-v1]'.")
        for key in map(str, content.keys() - Suite.model_fields):
            raise CanterError(f"a suite has no '{key}'.{did_you_mean(key, Suite.model_fields)}")
        if isinstance(budgets := content.get("n_timesteps"), dict) and "envs" in given:
            content["n_timesteps"] = {env: steps for env, steps in budgets.items() if env in given["envs"]}
        suite = Suite.model_validate(plain_data(content) | dict(given))
    except (pydantic.ValidationError, CanterError) as error:
        problem = first_problem(error) if isinstance(error, pydantic.ValidationError) else error
        raise CanterError(f"{name or 'benchmark'}: {problem}") from None
    return suite.model_copy(update={"algos": [_with_config_beside(method, file) for method in suite.algos]})


def cells_of(suite: Suite, origin: str, overrides: Overrides, conf_file: Path | None, **options: Any) -> list[Cell]:
    """Seed by seed, so that a benchmark that is cut short has something of everything."""
    firsts = []
    for env in suite.envs:
        for method in suite.algos:
            steps = suite.n_timesteps.get(env) if isinstance(suite.n_timesteps, dict) else suite.n_timesteps
            own = {"n_timesteps": steps} if steps else {}
            own_kwargs = {f"env_kwargs.{name}": value for name, value in suite.env_kwargs.items()}
            layers = [
                *((origin, part) for part in (suite.hyperparams, own_kwargs, own, method.hyperparams)),
                *overrides,
            ]
            engine: dict[str, Any] = {"engine": method.engine} if method.engine else {}
            run = describe(
                method.algo, env, layers, 0, method.conf_file or conf_file, suite.gym_packages, **options | engine
            )
            _check_names(run)
            spec = run.spec
            if not any("eval_freq" in settings for _, settings in layers):
                spec = spec.model_copy(update={"eval_freq": max(spec.n_timesteps // POINTS_ON_A_CURVE, 1)})
            firsts.append(Cell(method.name or method.algo, spec, run.outputs.python_config))
    return [
        cell._replace(spec=cell.spec.model_copy(update={"seed": seed})) for seed in suite.seed_list for cell in firsts
    ]


def _check_names(run: Described) -> None:
    from canter.algos.arguments import constructor_arguments

    with run.request.naming_origins():
        constructor_arguments(run.spec)


def _with_config_beside(method: Method, suite_file: Path | None) -> Method:
    beside = suite_file and method.conf_file and suite_file.parent / expanded(method.conf_file)
    return method.model_copy(update={"conf_file": str(beside)}) if beside and beside.is_file() else method
