"""Tables of how a comparison was made: its protocol, its settings, and the versions and machines behind it."""

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from canter.benchmarking.analysis import Analysis
from canter.benchmarking.commands import without_markers
from canter.benchmarking.results import Result
from canter.benchmarking.tables import Table
from canter.common.text import counted
from canter.common.version import __version__
from canter.config.spec import RunSpec
from canter.training.pools.names import as_text

UNKNOWN = "not recorded"
IN_THE_PROTOCOL = ("n_timesteps", "eval_freq", "eval_episodes")


def provenance_tables(analysis: Analysis) -> dict[str, Table]:
    trained = [run for run in analysis.comparison.results if not run.is_heuristic and run.steps is not None]
    return {"protocol": _protocol(analysis), "versions": _versions(trained), "settings": _settings(analysis)}


def _protocol(analysis: Analysis) -> Table:
    rows = []
    for task in analysis.tasks:
        alike = collections.defaultdict(list)
        methods = [method for method in analysis.methods if analysis.runs(method, task)]
        for method in methods:
            alike[_protocol_of(analysis.runs(method, task))].append(method)
        for cells, names in alike.items():
            rows.append([task, "all" if names == methods else "; ".join(names), *cells])
    comparison = analysis.comparison
    caption = (
        f"The final and the best model of a run each play the same {counted(comparison.episodes, 'fresh episode')}, "
        "which had no part in training or in choosing the best model. Their seeds follow from the run's seed, so "
        "runs with the same seed play the same ones. A baseline plays one other set of episodes, unless it is a method "
        f"too. The {comparison.model} models are compared. The learning curves and the choice of the best model come "
        f"from the evaluations during training. {analysis.about_normalisation}"
    )
    headings = ["Env", "Methods", "Seeds", "Actions", "Steps", "Steps between evaluations", "Evaluation episodes"]
    return Table("Protocol", caption, headings, rows, (0, 1, 2, 3))


def _protocol_of(runs: Sequence[Result]) -> tuple[str, ...]:
    first = runs[0]
    modes = {score.deterministic for run in runs for score in run.scores.values()} - {None}
    actions = " and ".join("deterministic" if mode else "sampled" for mode in sorted(map(bool, modes))) or UNKNOWN
    counts = (first.settings.get(name) for name in IN_THE_PROTOCOL)
    shown = [f"{count:,.0f}" if isinstance(count, int | float) and count >= 0 else "-" for count in counts]
    return _as_ranges(run.seed for run in runs), "heuristic" if first.is_heuristic else actions, *shown


def _as_ranges(seeds: Iterable[int | None]) -> str:
    """Such as `0 to 4, 7`."""
    seeds, spans = list(seeds), list[list[int]]()
    for seed in sorted(seed for seed in seeds if seed is not None):
        if spans and spans[-1][-1] == seed - 1:
            spans[-1].append(seed)
        else:
            spans.append([seed])
    parts = [f"{span[0]} to {span[-1]}" if len(span) > 2 else ", ".join(map(str, span)) for span in spans]
    return ", ".join(parts + ([f"{seeds.count(None)} {UNKNOWN}"] if None in seeds else []))


def _versions(runs: Sequence[Result]) -> Table:
    def rows_for(name: str, value_of: Callable[[Result], str | None], among: Sequence[Result]) -> list[list[str]]:
        counts = collections.Counter(value_of(run) or UNKNOWN for run in among)
        return [[name, value, f"{count:,}"] for value, count in sorted(counts.items())]

    rows = rows_for("Processor", lambda run: run.processor, runs) + rows_for("Engine", lambda run: run.computing, runs)
    rows += rows_for("canter", lambda run: run.canter, runs)
    packages = collections.Counter(pair for run in runs for pair in run.versions.items() if pair[0] != "canter")
    rows += [[*pair, f"{count:,}"] for pair, count in sorted(packages.items())]
    rows += rows_for("Other packages", lambda _: None, [run for run in runs if not run.versions])
    code = collections.Counter(pair for run in runs for pair in run.code.items())
    rows += [
        [f"Your code: {name}", f"digest {digest[:12]}", f"{count:,}"] for (name, digest), count in sorted(code.items())
    ]
    caption = f"What the runs were trained with, as each recorded it. Canter {__version__} wrote this report."
    return Table("Versions and machines", caption, ["What", "Version or name", "Runs"], rows)


def _settings(analysis: Analysis) -> Table:
    rows = []
    for task in analysis.tasks:
        for method in analysis.methods:
            if runs := analysis.runs(method, task):
                settings = {name: value for name, value in runs[0].settings.items() if not _is_default(name, value)}
                shown = ", ".join(f"{name}={as_text(without_markers(settings[name]))}" for name in sorted(settings))
                rows.append([task, method, runs[0].algo, shown])
    caption = "Any setting that is not listed has its default: Canter's, or that of the algorithm's class."
    return Table("Settings", caption, ["Env", "Method", "Algorithm", "Settings"], rows, (0, 1, 2, 3))


def _is_default(name: str, value: Any) -> bool:
    field = RunSpec.model_fields.get(name)
    return field is not None and not field.is_required() and as_text(value) == as_text(field.default)
