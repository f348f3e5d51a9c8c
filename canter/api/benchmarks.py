"""`canter.benchmark`, and the `Benchmark` that it returns."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from canter.api import training
from canter.api.calls import api_call, command_of, raise_signal, refuse_unknown, suggesting_options, take_overrides
from canter.api.results import as_table
from canter.api.suites import SuiteNames, name_of_shared_env
from canter.benchmarking.benchmark import COMPUTING_OPTIONS, SUITE_OPTIONS, run_benchmark
from canter.benchmarking.options import BenchmarkOptions
from canter.benchmarking.suite import read_suite
from canter.common.errors import CanterError, RunError
from canter.common.files import expand_home
from canter.common.wording import worded
from canter.training.pools.jobs import POOL_OPTIONS

OPTIONS = (*BenchmarkOptions.model_fields, *COMPUTING_OPTIONS, *POOL_OPTIONS)


@dataclass(frozen=True, repr=False)
class Benchmark:
    """A comparison that `canter.benchmark` has run. Printing it shows the report's main table."""

    path: Path  # its folder
    report: Path  # report.html
    rows: list[dict[str, Any]]  # one for each run, as in results.csv
    _table: str = field(compare=False)

    def __repr__(self) -> str:
        return f"{self._table}\nIn brackets: 95% bootstrap intervals over seeds. The report is {self.report}"


@api_call(trains=True)
def benchmark(
    suite: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    *,
    algos: Sequence[Any] | None = None,
    envs: Sequence[Any] | Mapping[str, Any] | None = None,
    seeds: int | Sequence[int] | None = None,
    n_timesteps: float | None = None,
    output: str | os.PathLike[str] = "results",
    n_jobs: int | None = None,
    **options: Any,
) -> Benchmark:
    """Train several algorithms on several envs and seeds, and compare them. The same call reuses finished runs.

    :param suite: A dict in the form of a suite's file, such a file, or the name of a shipped suite. The other
        arguments override it.
    :param algos: Algorithms' names or classes, or variants such as `{"name": "short", "algo": "ppo", "hyperparams":
        {"n_steps": 64}}`.
    :param envs: Envs in any form that `canter.train` takes. A dict gives names to those that have no id.
    :param seeds: The number of seeds, from 0 on, or a list of seeds. The default is 5.
    :param n_timesteps: The env steps of every run. The default is each preset's.
    :param output: The folder for the runs and the report.
    :param n_jobs: The runs to train at a time, each in a process. -1 is one for each core.
    :param options: Settings for every run, such as `gamma=0.98`, and long flags of `canter benchmark`, such as
        `episodes=50`, `policies=["random"]` or `ray="local"`. `verbose=0` prints only warnings.
    """
    if not isinstance(suite, Mapping | str | os.PathLike | None):
        raise CanterError("suite should be a dict, a file or a name. Give lists as algos=[...] and envs=[...].")
    known = (*OPTIONS, *SUITE_OPTIONS, "policies")
    refuse_unknown("canter.benchmark", options.keys() & {*training.OPTIONS, "algo", "env"}, known)
    names = SuiteNames()
    policies = names.of_policies(options.pop("policies", None))
    options |= {"algos": algos, "envs": envs, "seeds": seeds}
    given = {name: value for name in SUITE_OPTIONS if (value := options.pop(name, None)) is not None}
    if suite is None and ((algos is None and not policies) or envs is None):
        raise CanterError("name a suite, or give both algos and envs.")
    if options.get("eval_env") is not None:
        options["eval_env"] = name_of_shared_env(options["eval_env"], "eval_env")
    overrides = take_overrides("canter.benchmark", options, OPTIONS, n_timesteps)
    source = names.in_suite(suite) if isinstance(suite, Mapping) else (expand_home(suite) if suite else None)
    options |= {"output": output, "n_jobs": n_jobs, "command": options.get("command") or command_of("benchmark")}
    origin = str(source) if isinstance(source, Path) else "suite"
    with suggesting_options("canter.benchmark", known, overrides):
        report = run_benchmark(read_suite(source, names.in_suite(given), policies), origin, overrides, options)
    if report.table is None:
        raise_signal(report.signal or 0, "Interrupted. Repeat the call to go on.")

    from canter.benchmarking.report import FILES, rows_of

    results = report.comparison.results
    if not any(result.score for result in results):
        raise RunError(f"no run has a score. The first failed with: {worded(results[0].cause)}")
    if report.failures:
        print(report.failures, file=sys.stderr)
    table = as_table(report.table.headings[:5], [row[:5] for row in report.table.rows])
    return Benchmark(report.folder, report.folder / FILES[-1], rows_of(report.comparison), table)
