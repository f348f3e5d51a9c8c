"""The figures of Agarwal et al. (2021) on the runs' scores: aggregates, profiles and the probability of improvement."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from canter.benchmarking import statistics
from canter.benchmarking.analysis import OPTIMALITY_GAP, Analysis
from canter.benchmarking.figures import canvas
from canter.benchmarking.figures.canvas import COLUMN, GREY, TEXT_WIDTH, Drawing, Style, sentences
from canter.benchmarking.figures.lettering import fitted, width_of
from canter.benchmarking.figures.lines import point_of
from canter.benchmarking.figures.lineup import Lineup
from canter.benchmarking.statistics import STRATIFIED, Estimate, estimate
from canter.common.text import counted

MAX_PAIRS, MAX_THRESHOLDS = 21, 100
NAME_WIDTHS = 1.4, 1.95  # inches
ABOUT_BARS = f"A tick is the estimate, and its bar is {STRATIFIED}. A single seed on an env gives no bar."


def aggregates(analysis: Analysis, lineup: Lineup) -> Iterator[Drawing]:
    """A panel for each aggregate, with a row for each method, the best first."""
    if not (methods := lineup.complete):
        return
    labels = _labels(lineup, methods)
    figure, points = canvas.new_figure(TEXT_WIDTH, 0.55 + _height_of_rows(labels)), []
    panels = figure.subplots(1, len(analysis.aggregates), sharey=True)
    for axes, (name, estimates) in zip(panels, analysis.aggregates.items(), strict=True):
        for row, method in enumerate(methods):
            _draw_interval(axes, row, estimates[method], lineup.style(method), method)
            about = {"statistic": name.lower(), "method": method, "seeds": sum(map(len, analysis.complete[method]))}
            points.append(point_of(estimates[method], **about))
        axes.set_title(name)
        axes.margins(x=0.12)
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(canvas.short_number)
        axes.set_xlabel("lower is better" if name == OPTIMALITY_GAP else "")
        _name_rows(axes, labels)
    panels[1].set_xlabel("Normalised score")
    canvas.finish(figure, {}, lineup.footnotes(methods))
    caption = sentences(
        f"Aggregates of the {analysis.comparison.model} models' normalised scores, in the order of the IQM.",
        "The median and the mean are over the envs' means, and the interquartile mean (IQM) is over all runs.",
        "The optimality gap is how far runs fall short of 1 on average, so less is better.",
        analysis.about_normalisation,
        ABOUT_BARS,
        lineup.about_partial,
        lineup.remarks(methods),
    )
    yield Drawing("aggregates", "Aggregate scores", caption, figure, points)


def profiles(analysis: Analysis, lineup: Lineup) -> Iterator[Drawing]:
    """For each normalised score, the share of each method's runs above it."""
    if not (methods := [method for method in lineup.methods if method in lineup.complete]):
        return
    scores = {method: np.concatenate(analysis.complete[method]) for method in methods}
    everything = np.concatenate(list(scores.values()))
    left, right = _range_of(everything)
    figure, points = canvas.new_figure(COLUMN, 2.15), []
    axes = figure.add_subplot(xlabel="Normalised score τ", ylabel="Share of runs with score > τ")
    for method in methods:
        drops = np.unique(scores[method][(left < scores[method]) & (scores[method] < right)])
        drops = drops[np.linspace(0, len(drops) - 1, min(len(drops), MAX_THRESHOLDS)).astype(int)]
        x = np.concatenate([[left], drops, [right]])  # a profile is level between its scores
        profile = estimate(statistics.share_above(x), analysis.complete[method])
        style = dict(lineup.line(method, len(drops)))
        style["markevery"] = list(range(1, len(x) - 1))[style["markevery"]]
        axes.plot(x, profile.value, drawstyle="steps-post", **style)
        if profile.low is not None:
            canvas.fill(axes, x, profile.low, profile.high, style, len(methods), step="post")
        for index, threshold in enumerate(x.tolist()):
            share = Estimate(*(None if part is None else part[index] for part in profile))
            about = {"statistic": "share above", "method": method, "seeds": len(scores[method])}
            points.append(point_of(share, threshold=threshold, **about))
    axes.set(xlim=(left, right), ylim=(-0.03, 1.03))
    axes.xaxis.set_major_formatter(canvas.short_number)
    canvas.finish(figure, lineup.legend(methods), lineup.footnotes(methods))
    outside = int(np.sum((everything < left) | (everything > right)))
    caption = sentences(
        f"The share of runs whose {analysis.comparison.model} model has a normalised score above τ, with each env "
        f"counting alike. A higher line is better. At each τ, the band is {STRATIFIED}.",
        analysis.about_normalisation,
        f"The axis leaves out {counted(outside, 'extreme score')}, which the shares still count." * (outside > 0),
        lineup.about_partial,
        lineup.remarks(methods),
    )
    yield Drawing("profiles", "Performance profiles", caption, figure, points)


def improvement(analysis: Analysis, lineup: Lineup) -> Iterator[Drawing]:
    """A row for each pair of methods. Of too many pairs, only those of one method are drawn."""
    rank = {method: place for place, method in enumerate(lineup.ranked)}
    pairs = [pair for pair in analysis.improvements if set(pair) <= rank.keys()]
    pairs.sort(key=lambda pair: (rank[pair[0]], rank[pair[1]]))
    notes = []
    if pairs and (analysis.leader or len(pairs) > MAX_PAIRS):
        most_paired = max(rank, key=lambda method: sum(method in pair for pair in pairs))
        one = analysis.leader or next(iter(lineup.complete), most_paired)
        pairs = [pair for pair in pairs if one in pair]
        notes.append(f"Only the pairs with {'the best' if one in lineup.complete else 'one'} method are drawn.")
    if not pairs:
        return
    xs, ys = (_labels(lineup, side) for side in zip(*pairs, strict=True))
    names_width = max(map(width_of, xs)) + max(map(width_of, ys))
    figure = canvas.new_figure(COLUMN if names_width < 1.6 else TEXT_WIDTH, 0.55 + _height_of_rows(xs, ys))
    axes, points = figure.add_subplot(xlabel="P(X > Y)"), []
    for row, (x, y) in enumerate(pairs):
        _draw_interval(axes, row, chance := analysis.improvements[x, y], lineup.style(x), x)
        points.append(point_of(chance, statistic="probability of improvement", method=x, other_method=y))
    axes.axvline(0.5, color=GREY, linewidth=0.7, linestyle=(0, (4, 2)), zorder=1)
    axes.set_xlim(-0.04, 1.04)
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "", "0.5", "", "1"])
    _name_rows(axes, xs)
    other_side = axes.secondary_yaxis("right")
    other_side.set_yticks(range(len(ys)), ys)
    other_side.tick_params(length=0, pad=4)
    other_side.spines["right"].set_visible(False)
    for name, edge, offset, side in (("Method X", 0, -4, "right"), ("Method Y", 1, 4, "left")):
        place: Style = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": side, "va": "bottom"}
        axes.annotate(name, (edge, 1), (offset, 1), **place)
    methods = {method for pair in pairs for method in pair}
    canvas.finish(figure, {}, lineup.footnotes(methods) + notes)
    caption = sentences(
        f"The probability that the {analysis.comparison.model} model of a run of X beats that of a run of Y, averaged "
        "over the envs that both have. A tie counts as half, and the dashed line is an even chance.",
        ABOUT_BARS,
        *notes,
        lineup.remarks(methods),
    )
    yield Drawing("improvement", "Probability of improvement", caption, figure, points)


def _range_of(scores: np.ndarray) -> tuple[float, float]:
    """The limits of an axis that has 0, 1 and the scores, apart from a few that would squeeze the rest together."""
    low, high = np.quantile(scores, [0.05, 0.95], method="nearest")
    low, high = min(low, 0), max(high, 1)
    near = scores[np.abs(scores - (low + high) / 2) <= high - low]
    low, high = near.min(initial=low), near.max(initial=high)
    margin = 0.02 * (high - low)
    return low - margin, high + margin


def _draw_interval(axes: Axes, row: int, value: Estimate, style: Style, label: str) -> None:
    if value.low is not None:
        axes.plot([value.low, value.high], [row, row], color=style["color"], alpha=0.6, lw=6, solid_capstyle="butt")
    # A tick, since a marker would hide a narrow interval.
    axes.plot([value.value], [row], "|", color="black", markersize=8, markeredgewidth=0.9, label=label)


def _labels(lineup: Lineup, methods: Sequence[str]) -> list[str]:
    """The names in the narrowest column in which each takes two lines at most, or else in the widest."""
    for width in NAME_WIDTHS:
        labels = [fitted(lineup.label(method), width) for method in methods]
        if all(label.count("\n") < 2 for label in labels):
            break
    return labels


def _height_of_rows(*sides: Sequence[str]) -> float:
    lines = max(label.count("\n") + 1 for labels in sides for label in labels)
    return len(sides[0]) * (0.04 + canvas.LINE_HEIGHT * lines)


def _name_rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, pad=4)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="y", color="#f2f2f2")
