"""Turns the runs that `canter report` found into results. A benchmark's runs keep the methods that it gave them."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from canter.benchmarking.collect import fill_in
from canter.benchmarking.layout import RUNS, place_of
from canter.benchmarking.manifest import Manifest, Row
from canter.benchmarking.results import Comparison, Result, name_methods, name_tasks
from canter.benchmarking.scoring import digest
from canter.common.errors import CanterError
from canter.common.text import counted
from canter.config.own_code import Code, Digests, digest_of, edited_modules, own_code
from canter.config.spec import RunSpec
from canter.runs.record import Record
from canter.runs.summary import Summary
from canter.runs.zoo.layout import ZooLayout

ZOO_FLAGS = ("n_timesteps", "trained_agent", "env_kwargs")  # the keys of RL Zoo's args.yml that affect a result
OF_EACH_SEED = ("dataset_sha256", "init_from")  # they differ by seed in a method with data_from or init_from


def add_found(
    comparison: Comparison, summaries: Sequence[Summary], folders: Sequence[Path], gym_packages: list[str], trust: bool
) -> None:
    """Add a result to score for each run."""
    describe = functools.partial(_describe, gym_packages=gym_packages, trust=trust, notes=comparison.notes, specs={})
    add_named(comparison, summaries, folders, describe, _add_without_run)


def add_named(
    comparison: Comparison,
    summaries: Sequence[Summary],
    folders: Sequence[Path],
    describe: Callable[[Summary], Result],
    add_without_run: Callable[[Comparison, Row], None],
) -> None:
    """Add a result for each run. A benchmark's folder, in or among `folders`, gives its latest cells, in order."""
    manifest_of = functools.cache(Manifest.read)
    by_path = {summary.run.path.resolve(): summary for summary in summaries}
    given = [folder.resolve() for folder in folders]
    inside = {place[0] for place in map(place_of, by_path) if place and any(map(place[0].is_relative_to, given))}
    for folder in dict.fromkeys([*given, *sorted(inside)]):
        if rows := manifest_of(folder).rows:
            for row in rows:
                if summary := by_path.pop(folder / row.run, None) if row.run else None:
                    comparison.results.append(row.naming(describe(summary)))
                else:
                    add_without_run(comparison, row)
            comparison.commands |= manifest_of(folder).commands
            for rank, result in enumerate(comparison.results):
                result.rank = rank
            if earlier := [path for path in by_path if (place := place_of(path)) and place[0] == folder]:
                comparison.notes.append(
                    f"Left out: {counted(len(earlier), 'run')} of earlier settings or code. "
                    f"A report on {folder.name}/runs has them too."
                )
            for path in earlier:
                del by_path[path]
    shared: dict[tuple[Path, str, str], dict[str, object]] = {}
    for path, summary in by_path.items():
        comparison.results.append(result := describe(summary))
        if place := place_of(path):
            parent = f"{RUNS}/{path.parent.name}/"
            named = (row.method for row in manifest_of(place[0]).rows if row.run and row.run.startswith(parent))
            result.method = next(named, place[1])
            # Runs whose folders have one digest are one method, although what `auto` chose may differ by seed.
            settings = {name: value for name, value in result.settings.items() if name not in OF_EACH_SEED}
            result.settings = shared.setdefault(place, settings)
    comparison.notes[:] = dict.fromkeys(comparison.notes)
    name_tasks(comparison.results)
    name_methods(comparison.results)


def _add_without_run(comparison: Comparison, row: Row) -> None:
    """Add a cell that has no run folder. It cannot be scored again, so its stored score must fit this report."""
    result, figures = row.as_result(), row.figures
    if figures:
        figures.fill_in(result, comparison.model)
        result.kept_curve = result.kept_curve if row.measure == comparison.measure else None
    try:
        if figures and (edited := edited_modules(figures.code or {})):
            raise CanterError(f"{', '.join(edited)} has changed since it was scored.")
        if result.scores and row.episodes != comparison.episodes:
            raise CanterError(f"it was scored on {counted(row.episodes, 'episode')}.")
        if result.score:
            result.score.of(comparison.measure)
    except CanterError as error:
        comparison.notes.append(f"{row.method} on {row.env} has no run to score, and is left out: {error}")
    else:
        comparison.results.append(result)


def _describe(
    summary: Summary, gym_packages: list[str], trust: bool, notes: list[str], specs: dict[str, RunSpec | None]
) -> Result:
    """`specs` keeps the spec of each group of seeds, since opening every checkpoint would take most of the time."""
    if zoo := summary.run.zoo:
        spec = _vetted_spec(summary, gym_packages, trust)
        result = result_of_zoo_run(zoo, spec)
        result.code = own_code([spec] if spec else []).digests
    else:
        record = Record.read(summary.run.record)
        result, group = Result.of(record.spec), digest(record.spec.model_dump(exclude={"seed"}))
        result.spec = spec = specs[group] = specs.get(group) or _vetted_spec(summary, gym_packages, trust)
        _note_code(result, record, own_code([spec] if spec else [], record.python_config), notes)
    fill_in(result, summary)
    return result


def _vetted_spec(summary: Summary, gym_packages: list[str], trust: bool) -> RunSpec | None:
    """Only a spec that has passed a checkpoint's checks may make an env. If it fails them, scoring will say why."""
    from canter.runs.search import open_checkpoint  # it imports torch

    with contextlib.suppress(CanterError):
        return open_checkpoint(summary.run.path, None, gym_packages, trust).spec
    return None


def result_of_zoo_run(zoo: ZooLayout, spec: RunSpec | None) -> Result:
    given = {name: zoo.args[name] for name in ZOO_FLAGS if zoo.args.get(name) not in (None, "", -1)}
    seed = zoo.args["seed"] if isinstance(zoo.args.get("seed"), int) else None
    env = spec.env_id if spec else zoo.env
    return Result(zoo.algo, env, seed, zoo.config | given, zoo.env_kwargs, spec, method=f"{zoo.algo}, RL Zoo")


def code_setting(codes: Sequence[Digests | None]) -> dict[str, str]:
    """The setting that tells runs apart by the versions of the user's modules that they were trained with."""
    name = " then ".join("unknown" if code is None else digest_of(code)[:6] for code in codes)
    return {"code": name} if any(code != {} for code in codes) else {}


def _note_code(result: Result, record: Record, today: Code, notes: list[str]) -> None:
    """Make runs that were trained with different code different methods. All are scored with the current code."""
    codes = record.codes
    if codes[0] is None and today.is_untouched_since(record.started):
        codes = [today.digests]
    result.settings |= code_setting(codes)
    latest = codes[-1]
    edited = list(today.digests) if latest is None else edited_modules(latest, record.python_config)
    result.code = today.digests if edited or not latest else latest | today.digests
    if edited:
        verb = "may have" if latest is None else "has"
        notes.append(f"{', '.join(edited)} {verb} changed since some runs were trained. Scores are of today's code.")
