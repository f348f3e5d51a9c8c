"""A suite: which methods are trained on which envs, with which seeds."""

import collections
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import pydantic
from pydantic import Field

from canter.benchmarking.commands import as_yaml
from canter.benchmarking.fields import MAX_RUNS, Arguments, Episodes, as_items
from canter.benchmarking.methods import Method
from canter.benchmarking.references import References
from canter.benchmarking.tasks import Task, Tasks
from canter.common.errors import CanterError, describe_validation_error, did_you_mean
from canter.common.files import expand_home
from canter.config.presets import PRESETS
from canter.config.types import Count, Frozen, Integer, Number
from canter.config.variables import with_variables
from canter.config.yaml_file import read_yaml

SUITES = PRESETS / "suites"
Measure = Literal["return", "steps", "success"]
Model = Literal["final", "best"]  # which of a run's models is scored
MODELS: tuple[Model, ...] = get_args(Model)
Average = Literal["mean", "iqm"]  # of the seeds, in a learning curve
MEASURES = {"return": "return", "steps": "steps to finish", "success": "success rate"}
BY_ENV = ("n_timesteps", "targets")  # the keys of a suite that can have a value for each env
DEFAULT_EPISODES, MAX_SEEDS = 20, 1000


def sign_of(measure: Measure) -> int:
    """The factor that makes a higher score the better one."""
    return -1 if measure == "steps" else 1


class Suite(Frozen):
    algos: Annotated[list[Method], Field(min_length=1)]
    envs: Tasks
    seeds: Count | Annotated[list[Annotated[Integer, Field(ge=0)]], Field(min_length=1)] = 5  # how many, or which
    n_timesteps: Count | dict[str, Count] | None = None  # for all envs, or by env
    episodes: Episodes = DEFAULT_EPISODES
    score: Measure = "return"
    model: Model = "final"
    average: Average = "mean"
    targets: dict[str, Number] = {}  # by env, a score. The report shows how long each run took to reach it.
    references: References = []  # fixed scores to normalise by
    hyperparams: Arguments = {}
    env_kwargs: Arguments = {}
    gym_packages: list[str] = []
    _text: str = ""

    @pydantic.field_validator("algos", "gym_packages", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any, about: pydantic.ValidationInfo) -> list[Any]:
        items = as_items(value)
        return [{"algo": item} if about.field_name == "algos" and isinstance(item, str) else item for item in items]

    @pydantic.field_validator("algos")
    @classmethod
    def _with_grids_expanded(cls, methods: list[Method]) -> list[Method]:
        if (count := sum(method.size for method in methods)) > MAX_RUNS:
            raise ValueError(f"there are {count:,} methods, and one command takes at most {MAX_RUNS:,} runs")
        return [each for method in methods for each in method.combinations()]

    @pydantic.model_validator(mode="after")
    def _is_within_limits(self) -> "Suite":
        seeds = self.seeds if isinstance(self.seeds, int) else len(self.seeds)
        if seeds > MAX_SEEDS:
            raise ValueError(f"seeds: one number is how many, and there can be at most {MAX_SEEDS:,}, not {seeds:,}")
        if (runs := seeds * sum(len(self.envs_of(method)) for method in self.algos)) > MAX_RUNS:
            raise ValueError(f"it has {runs:,} runs, and one command takes at most {MAX_RUNS:,}")
        return self

    @pydantic.model_validator(mode="after")
    def _has_no_doubles(self) -> "Suite":
        methods, tasks = ([each.title for each in items] for items in (self.algos, self.envs))
        for key, items in (("algos", methods), ("envs", tasks), ("seeds", self.seed_list)):
            if doubles := [item for item, count in collections.Counter[Any](items).items() if count > 1]:
                hint = "" if key == "seeds" else ". Give each variant a name"
                raise ValueError(f"{key}: {doubles[0]} is given twice{hint}")
        return self

    @pydantic.model_validator(mode="after")
    def _names_only_its_envs(self) -> "Suite":
        known = {name for task in self.envs for name in task.names}
        named = [(key, value) for key in BY_ENV if isinstance(value := getattr(self, key), dict)]
        for where, envs in (*named, *((method.title, method.envs or ()) for method in self.algos)):
            if unknown := [env for env in envs if env not in known]:
                raise ValueError(f"{where}: {unknown[0]} is not among the envs")
        return self

    @pydantic.model_validator(mode="after")
    def _needs_only_what_is_above(self) -> "Suite":
        above: dict[str, Method] = {}
        for method in self.algos:
            for name in method.needs:
                if name not in above:
                    hint = did_you_mean(name, above)
                    raise ValueError(f"{method.title} needs '{name}', which is not a method above it.{hint}")
                covered = [task.title for task in self.envs_of(above[name])]
                if missing := [task.title for task in self.envs_of(method) if task.title not in covered]:
                    raise ValueError(f"{method.title} needs {name}, which is not run on {missing[0]}")
            if method.init_from and above[method.init_from].policy:
                raise ValueError(f"{method.init_from} has no network for {method.title} to start from. Use data_from")
            above[method.title] = method
        return self

    def envs_of(self, method: Method) -> list[Task]:
        return [task for task in self.envs if method.runs_on(task)]

    @property
    def text(self) -> str:
        """The content of the suite's file as YAML, without its secrets. It is empty if there is no file."""
        return self._text

    @property
    def stages(self) -> dict[str, int]:
        """Each method's stage, by title. Heuristics come first, and a method comes after those that it needs."""
        stages: dict[str, int] = {}
        for method in self.algos:
            stages[method.title] = max((stages[name] + 1 for name in method.needs), default=0 if method.policy else 1)
        return stages

    @property
    def seed_list(self) -> list[int]:
        return list(range(self.seeds)) if isinstance(self.seeds, int) else self.seeds


def read_suite(
    source: Path | Mapping[str, Any] | None, given: Mapping[str, Any], policies: Sequence[str] = ()
) -> Suite:
    """Read a suite, its file, or a shipped one by name. `given` overrides its keys, and `policies` adds heuristics."""
    name, content = (None, dict(source)) if isinstance(source, Mapping) else (source, {})
    shipped = {path.stem: path for path in SUITES.glob("*.yml")}
    file = shipped[str(name)] if name and not name.is_file() and str(name) in shipped else name
    written = read_yaml(file) if file else None
    content = with_variables(written, str(name)) if file else content
    try:
        if not isinstance(content, dict):
            raise CanterError("it holds no suite. Write 'algos: [td3, sac]' and 'envs: [Pendulum-v1]'.")
        if unknown := [str(key) for key in content if key not in Suite.model_fields]:
            hint = " It belongs to a method under algos." if unknown[0] in Method.model_fields else ""
            hint = hint or did_you_mean(unknown[0], Suite.model_fields)
            raise CanterError(f"'{unknown[0]}' is not a key of a suite.{hint}")
        picked = {"algos": _picked(content, given["algos"], "envs" in given)} if "algos" in given else {}
        narrowed = _narrowed(content, given["envs"]) if "envs" in given else {}
        content = content | narrowed | {key: value for key, value in given.items() if key != "envs"} | picked
        if narrowed and content["algos"] == [] and not policies:
            envs = ", ".join(task.title for task in narrowed["envs"])
            raise CanterError(f"it has no method for {envs}. Name some with --algos.")
        if policies:
            content["algos"] = [*as_items(content.get("algos", [])), *({"policy": each} for each in policies)]
        suite = Suite.model_validate(content)
    except (pydantic.ValidationError, CanterError) as error:
        problem = describe_validation_error(error) if isinstance(error, pydantic.ValidationError) else error
        raise CanterError(f"{name or 'benchmark'}: {problem}") from None
    suite = suite.model_copy(update={"algos": [_with_config_beside(method, file) for method in suite.algos]})
    suite._text = as_yaml(written) if file else ""
    return suite


def _picked(content: dict[str, Any], wanted: Any, on_any_env: bool) -> list[Any]:
    """The wanted methods, with the suite's own settings for those that it has under that name."""
    listed = [each for each in as_items(content.get("algos", [])) if isinstance(each, dict)]
    methods = []
    for name in as_items(wanted):
        named = [each for each in listed if each.get("name") == name]
        plain = [each for each in listed if not each.get("name") and str(each.get("algo")).lower() == str(name).lower()]
        found = [{key: each[key] for key in each if not (on_any_env and key == "envs")} for each in named or plain]
        methods += found or [name]
    return methods


class _Envs(pydantic.BaseModel):
    envs: Tasks


def _narrowed(content: dict[str, Any], wanted: Any) -> dict[str, Any]:
    """The suite's keys for only these envs, without the values and the methods that are for other envs."""
    listed = _Envs(envs=content["envs"]).envs if content.get("envs") else []
    asked, tasks = _Envs(envs=wanted).envs, []
    plain = [task for task in asked if not (task.name or task.env_kwargs)]
    for task in asked:
        meant = [each for each in listed if task in plain and task.env in each.names]
        named_apart = {other.env for other in plain} - {task.env}
        tasks += [each for each in meant if each.title not in named_apart] if meant else [task]
    names = {name for task in tasks for name in task.names}
    by_env = {key: content[key] for key in BY_ENV if isinstance(content.get(key), dict)}
    narrowed = {key: {env: value for env, value in part.items() if env in names} for key, part in by_env.items()}
    methods = []
    for method in as_items(content.get("algos", [])):
        if not (isinstance(method, dict) and method.get("envs")):
            methods.append(method)
        elif shared := [env for env in as_items(method["envs"]) if str(env) in names]:
            methods.append(method | {"envs": shared})
    return narrowed | {"algos": methods, "envs": tasks}


def _with_config_beside(method: Method, suite_file: Path | None) -> Method:
    beside = suite_file and method.conf_file and suite_file.parent / expand_home(method.conf_file)
    return method.model_copy(update={"conf_file": str(beside)}) if beside and beside.is_file() else method
