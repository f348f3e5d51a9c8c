"""Runs a benchmark from its suite to its report, for `canter benchmark` and `canter.benchmark`."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import filelock

from canter.benchmarking.options import BenchmarkOptions
from canter.benchmarking.suite import Suite
from canter.common.errors import CanterError
from canter.common.files import prepare_output
from canter.config import objects
from canter.training.outputs import Outputs
from canter.training.pools.jobs import PoolConfig, check_sendable
from canter.training.pools.pool import Pool

if TYPE_CHECKING:
    from canter.benchmarking.plan import Plan
    from canter.benchmarking.results import Comparison
    from canter.benchmarking.tables import Table

SUITE_OPTIONS = ("algos", "envs", "seeds", "episodes", "score", "model", "average", "references", "gym_packages")
COMPUTING_OPTIONS = ("engine", "device", "num_threads", "vec_env")


class Report(NamedTuple):
    comparison: "Comparison"
    folder: Path
    table: "Table | None"  # the main one, or the plan of a dry run. None after a signal, when no report is written
    signal: int | None = None
    is_dry_run: bool = False
    warnings: Sequence[str] = ()

    @property
    def failures(self) -> str | None:
        results = self.comparison.results
        if failed := sum(result.has_failed for result in results):
            return f"{failed} of {len(results)} runs have no score. Each counts as the worst on its env."
        if unscored := sum(bool(result.error) for result in results):
            return f"{unscored} of {len(results)} runs could not be scored, and are left out of the statistics."
        return None


def run_benchmark(
    suite: Suite, origin: str, overrides: Sequence[tuple[str, Mapping[str, Any]]], options: dict[str, Any]
) -> Report:
    """Train and score what the output folder and the ledger still lack, and write the report.

    :param origin: The suite's name, for error messages.
    :param overrides: Groups of settings for every run, each with the name of its origin.
    :param options: Those of `BenchmarkOptions`, of `COMPUTING_OPTIONS` and of the pool.
    """
    workers, given = PoolConfig.take(options), BenchmarkOptions.take(options)
    if workers.ray and any(method.needs for method in suite.algos):
        raise CanterError("data_from and init_from do not work on Ray, whose workers share no folder with this one.")
    if given.ledger and any(method.needs for method in suite.algos):
        raise CanterError("data_from and init_from need agents, and a ledger keeps only figures. Leave --ledger out.")
    if workers.ray and given.tensorboard_log:
        raise CanterError("-tb does not work on Ray, whose workers share no folder with this one. Use --track.")
    Outputs(track=given.track).check()

    from canter.benchmarking.cells import cells_of
    from canter.benchmarking.earlier import StoredBenchmark
    from canter.benchmarking.layout import Layout
    from canter.benchmarking.ledger import Ledger
    from canter.benchmarking.plan import Plan, comparison_of
    from canter.benchmarking.running import SuiteRunner

    computing = {name: options.get(name) for name in COMPUTING_OPTIONS}
    ledger = Ledger(given.ledger) if given.ledger else None
    continued = StoredBenchmark(suite, given.output, ledger).continued
    cells = cells_of(
        suite, origin, overrides, given.conf_file, continued, save_replay_buffer=given.save_replay_buffer, **computing
    )
    if any(cell.spec.single_env for cell in cells) and (workers.n_jobs or 1) > 1 and not workers.ray:
        raise CanterError("single_env allows one env, so --n-jobs must be 1.")
    if computing["vec_env"] == "ray":
        raise CanterError("--vec-env ray is for a single run. To spread a benchmark's runs, use --ray.")
    for cell in cells:
        if cell.spec.seed == suite.seed_list[0]:
            check_sendable(cell.spec)
            objects.pack(cell.method.policy)
    cells = [cell._replace(python_config=workers.config_for_workers(cell.python_config)) for cell in cells]
    comparison = comparison_of(cells, suite)
    comparison.commands = {given.command: suite.text} if given.command else {}
    if ledger and not given.dry_run:
        prepare_output(ledger.path)
    with contextlib.nullcontext() if given.dry_run else output_folder(given.output):
        layout = Layout(given.output, [method.title for method in suite.algos], given.accept_code_changes)
        plan = Plan(cells, comparison, suite, layout, ledger)
        plan.look_up_all()
        if given.dry_run:
            return Report(comparison, given.output, _table_of(plan, workers.n_jobs or 1), is_dry_run=True)
        with workers.pool(len(cells), [cell.code for cell in cells]) as pool:
            if given.verbose:
                done = f" ({count:,} done)" if (count := sum(state.is_done for state in plan.states)) else ""
                print(f"Runs: {len(cells):,}{done}, {pool.size} at a time, in {given.output / 'runs'}", flush=True)
            return report_on(SuiteRunner(plan, pool, given).run(), pool, given.output)


def _table_of(plan: "Plan", workers: int) -> "Table":
    """The runs of a dry run, each with what is left to do."""
    from canter.benchmarking.progress import BenchmarkProgress
    from canter.benchmarking.tables import Table

    rows = []
    for state in plan.states:
        result = state.result
        steps = "" if result.is_heuristic else f"{state.cell.spec.n_timesteps:,}"
        rows.append([result.task, result.method, str(result.seed), steps, state.todo])
    caption = f"Done: {BenchmarkProgress(plan.states, workers).status()[1]}. Nothing was trained or written."
    return Table("Runs", caption, ["Env", "Method", "Seed", "Steps", "Status"], rows, (0, 1, 4))


@contextlib.contextmanager
def output_folder(folder: Path) -> Iterator[None]:
    prepare_output(lock := folder / ".writing")
    try:
        held = filelock.FileLock(lock).acquire(blocking=False)
    except filelock.Timeout:
        raise CanterError(f"another command is writing to {folder}. Wait for it, or choose another with -o.") from None
    with held:
        yield


def report_on(comparison: "Comparison", pool: Pool, folder: Path) -> Report:
    """Write the report, unless a signal has stopped the pool."""
    if pool.signal:
        return Report(comparison, folder, None, pool.signal)

    from canter.benchmarking.report import write_report  # slow to import, so not for an interrupted command

    table, warnings = write_report(comparison, folder)
    return Report(comparison, folder, table, warnings=warnings)
