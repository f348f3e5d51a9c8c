"""A suite: which methods are trained on which envs, with which seeds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field

from canter.common.errors import CanterError, describe_validation_error, did_you_mean
from canter.common.files import expand_home
from canter.config import objects
from canter.config.presets import PRESETS
from canter.config.settings_data import Exact
from canter.config.spec import Engine
from canter.config.types import Count, Fraction, Frozen, Integer, Number
from canter.config.variables import with_variables
from canter.config.yaml_file import read_yaml

SUITES = PRESETS / "suites"
Name = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
# As the user wrote them. Each run's `Request` converts and checks them. Those from Python stay marked as `Exact`.
Arguments = Annotated[
    dict[str, Any], pydantic.WrapValidator(lambda value, check: value if isinstance(value, Exact) else check(value))
]
Measure = Literal["return", "steps", "success"]
Model = Literal["final", "best"]  # which of a run's models is scored
Average = Literal["mean", "iqm"]  # of the seeds, in a learning curve
MEASURES = {"return": "return", "steps": "steps to finish", "success": "success rate"}
BY_ENV = ("n_timesteps", "targets")  # the keys of a suite that can have a value for each env
DEFAULT_EPISODES, MAX_EPISODES, MAX_SEEDS, MAX_RUNS = 20, 10**6, 1000, 10_000
Episodes = Annotated[Count, Field(le=MAX_EPISODES)]


def sign_of(measure: Measure) -> int:
    """The factor that makes a higher score the better one."""
    return -1 if measure == "steps" else 1


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


class Method(Frozen):
    """An algorithm, a named variant of one, or a heuristic."""

    algo: (
        Annotated[str, pydantic.AfterValidator(lambda name: name if set(name) & set(":.") else name.lower())] | None
    ) = None
    name: Name | None = None
    envs: Annotated[list[str], Field(min_length=1), pydantic.BeforeValidator(_as_list)] | None = None  # a subset
    conf_file: str | None = None
    hyperparams: Arguments = {}
    engine: Engine | None = None
    policy: Name | None = None
    epsilon: Fraction = 0.0
    data_from: Name | None = None  # another method, whose episodes on the same env and seed are the dataset
    data_episodes: Episodes = 1000
    init_from: Name | None = None  # another method, whose agent on the same env and seed this one starts from

    @pydantic.model_validator(mode="after")
    def _is_of_one_kind(self) -> "Method":
        if bool(self.algo) == bool(self.policy):
            raise ValueError("a method has an algo or a policy, and not both")
        for key in sorted(self.model_fields_set):
            if key not in ("name", "envs") and (key in ("policy", "epsilon")) != bool(self.policy):
                raise ValueError(f"{key} is only for a method with {'an algo' if self.policy else 'a policy'}")
        if "data_episodes" in self.model_fields_set and not self.data_from:
            raise ValueError("data_episodes needs data_from")
        return self

    def __getstate__(self) -> dict[Any, Any]:
        """A pickled method takes along a heuristic that its worker could not import. Specs hold the settings."""
        state = super().__getstate__() | {"objects": objects.pack(self.policy)}
        return state | {"__dict__": vars(self) | {"hyperparams": {}}}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        objects.receive(state.pop("objects"))
        super().__setstate__(state)

    @property
    def title(self) -> str:
        kind = self.algo or str(self.policy)
        kind = objects.label_of(kind) if objects.is_local(kind) else kind
        return self.name or (f"{kind} ({self.epsilon:.0%} random)" if self.epsilon else kind)

    @property
    def needs(self) -> list[str]:
        return [name for name in (self.data_from, self.init_from) if name]


class Suite(Frozen):
    algos: Annotated[list[Method], Field(min_length=1)]
    envs: Annotated[list[str], Field(min_length=1)]
    seeds: Count | Annotated[list[Annotated[Integer, Field(ge=0)]], Field(min_length=1)] = 5  # how many, or which
    n_timesteps: Count | dict[str, Count] | None = None  # for all envs, or by env
    episodes: Episodes = DEFAULT_EPISODES
    score: Measure = "return"
    targets: dict[str, Number] = {}  # by env, a score. The report shows how long each run took to reach it.
    hyperparams: Arguments = {}
    env_kwargs: Arguments = {}
    gym_packages: list[str] = []

    @pydantic.field_validator("algos", "envs", "gym_packages", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any, about: pydantic.ValidationInfo) -> list[Any]:
        items = _as_list(value)
        return [{"algo": item} if about.field_name == "algos" and isinstance(item, str) else item for item in items]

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
        names = [method.title for method in self.algos]
        for key, items in (("algos", names), ("envs", self.envs), ("seeds", self.seed_list)):
            if doubles := [item for item in items if list(items).count(item) > 1]:
                hint = ". Give each variant a name" if key == "algos" else ""
                raise ValueError(f"{key}: {doubles[0]} is given twice{hint}")
        return self

    @pydantic.model_validator(mode="after")
    def _names_only_its_envs(self) -> "Suite":
        named = [(key, value) for key in BY_ENV if isinstance(value := getattr(self, key), dict)]
        for where, envs in (*named, *((method.title, self.envs_of(method)) for method in self.algos)):
            if unknown := [env for env in envs if env not in self.envs]:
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
                if missing := [env for env in self.envs_of(method) if env not in self.envs_of(above[name])]:
                    raise ValueError(f"{method.title} needs {name}, which is not run on {missing[0]}")
            if method.init_from and above[method.init_from].policy:
                raise ValueError(f"{method.init_from} has no network for {method.title} to start from. Use data_from")
            above[method.title] = method
        return self

    def envs_of(self, method: Method) -> list[str]:
        return method.envs or self.envs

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
    content = with_variables(read_yaml(file), str(name)) if file else content
    try:
        if not isinstance(content, dict):
            raise CanterError("it holds no suite. Write 'algos: [td3, sac]' and 'envs: [Pendulum-v1]'.")
        if unknown := [str(key) for key in content if key not in Suite.model_fields]:
            raise CanterError(f"a suite has no '{unknown[0]}'.{did_you_mean(unknown[0], Suite.model_fields)}")
        content = (_narrowed(content, given["envs"]) if "envs" in given else content) | dict(given)
        if content.get("algos") == [] and "envs" in given and not policies:
            raise CanterError(f"it has no method for {', '.join(given['envs'])}. Name some with --algos.")
        if policies:
            content["algos"] = [*_as_list(content.get("algos", [])), *({"policy": each} for each in policies)]
        suite = Suite.model_validate(content)
    except (pydantic.ValidationError, CanterError) as error:
        problem = describe_validation_error(error) if isinstance(error, pydantic.ValidationError) else error
        raise CanterError(f"{name or 'benchmark'}: {problem}") from None
    return suite.model_copy(update={"algos": [_with_config_beside(method, file) for method in suite.algos]})


def _narrowed(content: dict[str, Any], envs: Sequence[str]) -> dict[str, Any]:
    """Drop the values for other envs, and the methods that are only for other envs."""
    by_env = {key: content[key] for key in BY_ENV if isinstance(content.get(key), dict)}
    content = content | {key: {env: part[env] for env in envs if env in part} for key, part in by_env.items()}
    methods = []
    for method in _as_list(content.get("algos", [])):
        if not (isinstance(method, dict) and method.get("envs")):
            methods.append(method)
        elif shared := [env for env in envs if env in _as_list(method["envs"])]:
            methods.append(method | {"envs": shared})
    return content | {"algos": methods}


def _with_config_beside(method: Method, suite_file: Path | None) -> Method:
    beside = suite_file and method.conf_file and suite_file.parent / expand_home(method.conf_file)
    return method.model_copy(update={"conf_file": str(beside)}) if beside and beside.is_file() else method
