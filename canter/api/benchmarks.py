"""`canter.benchmark`, and the `Benchmark` that it returns."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from canter.api import training
from canter.api.calls import api_call, raise_signal, refuse_unknown, suggesting_options, take_overrides
from canter.api.results import as_table
from canter.api.suites import SuiteNames, name_of_shared_env
from canter.benchmarking.benchmark import COMPUTING_OPTIONS, SUITE_OPTIONS, run_benchmark
from canter.benchmarking.commands import as_call
from canter.benchmarking.options import BenchmarkOptions
from canter.benchmarking.references import read_references
from canter.benchmarking.suite import read_suite
from canter.common.errors import CanterError, RunError
from canter.common.files import expand_home
from canter.common.wording import worded
from canter.training.pools.jobs import POOL_OPTIONS

OPTIONS = (*BenchmarkOptions.model_fields, *COMPUTING_OPTIONS, *POOL_OPTIONS)


@dataclass(frozen=True, repr=False)
class Benchmark:
    """A comparison that `canter.benchmark` has run or planned. Printing it shows its main table."""

    path: Path  # its folder
    report: Path  # report.html
    rows: list[dict[str, Any]]  # one for each run, as in results.csv. A dry run's have only a few of those columns.
    _text: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text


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
    :param envs: Envs in any form that `canter.train` takes. A dict gives names to those that have no id. An item
        may also be a dict such as `{"env": "Pendulum-v1", "name": "moon", "env_kwargs": {"g": 1.6}}`.
    :param seeds: The number of seeds, from 0 on, or a list of seeds. The default is 5.
    :param n_timesteps: The env steps of every run. The default is each preset's.
    :param output: The folder for the runs and the report.
    :param n_jobs: The runs to train at a time, each in a process. -1 is one for each core.
    :param options: Settings for every run, such as `gamma=0.98`, and long flags of `canter benchmark`, such as
        `model="best"`, `dry_run=True`, `policies=["random"]` or `ray="local"`. `verbose=0` prints only warnings.
    """
    if not isinstance(suite, Mapping | str | os.PathLike | None):
        raise CanterError("suite should be a dict, a file or a name. Give lists as algos=[...] and envs=[...].")
    arguments = {"suite": suite, "algos": algos, "envs": envs, "seeds": seeds, "n_timesteps": n_timesteps}
    arguments = {name: value for name, value in (arguments | {"n_jobs": n_jobs}).items() if value is not None}
    command = options.get("command") or as_call("canter.benchmark", arguments | {"output": output} | options)
    if isinstance(options.get("references"), str | os.PathLike):
        options["references"] = read_references(expand_home(options["references"]))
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
    options |= {"output": output, "n_jobs": n_jobs, "command": command}
    origin = str(source) if isinstance(source, Path) else "suite"
    with suggesting_options("canter.benchmark", known, overrides):
        report = run_benchmark(read_suite(source, names.in_suite(given), policies), origin, overrides, options)
    if report.table is None:
        raise_signal(report.signal or 0, "Interrupted. Repeat the call to go on.")

    from canter.benchmarking.report import HTML, rows_of

    table, page = as_table(report.table.headings[:5], [row[:5] for row in report.table.rows]), report.folder / HTML
    results = report.comparison.results
    if report.is_dry_run:
        rows = [
            {"task": run.task, "method": run.method, "seed": run.seed, "status": row[-1]}
            for run, row in zip(results, report.table.rows, strict=True)
        ]
        return Benchmark(report.folder, page, rows, f"{table}\n{report.table.caption}")
    if all(result.has_failed or result.error for result in results):
        raise RunError(f"no run has a score. The first failed with: {worded(results[0].cause)}")
    for warning in filter(None, (*report.comparison.notes, report.failures)):
        print(worded(warning), file=sys.stderr)
    text = f"{table}\nIn brackets: 95% bootstrap intervals over seeds. The report is {page}"
    text = "\n".join([text, *map(worded, report.warnings)])
    return Benchmark(report.folder, page, rows_of(report.comparison), text)
