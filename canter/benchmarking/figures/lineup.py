"""Which methods the figures show, and the style that each keeps in all of them."""

import math
from collections.abc import Collection, Iterable

import numpy as np

from canter.benchmarking.analysis import Analysis
from canter.benchmarking.figures.canvas import Style, listed, sentences
from canter.benchmarking.figures.lettering import without_glyphs
from canter.common.plot_style import DISTINCT_MARKERS, line_style, marked_points

DAGGER = "\N{DAGGER}"


class Lineup:
    def __init__(self, analysis: Analysis) -> None:
        comparison = analysis.comparison
        self._all, self._tasks = analysis.methods, analysis.tasks
        self._failing = {run.method for run in comparison.results if run.has_failed}

        def merit(method: str) -> tuple[bool, float]:
            if method in analysis.overall:
                return True, analysis.overall[method].value
            means = [scores.mean() for scores in analysis.normalised.get(method, {}).values()]
            return False, float(np.mean(means)) if means else -math.inf

        ranked = sorted(self._all, key=merit, reverse=True)
        # Where methods differ by env, each env keeps its best one, so that no panel is empty.
        leaders = [next(method for method in ranked if analysis.runs(method, task)) for task in self._tasks]
        chosen = list(dict.fromkeys([*sorted(leaders, key=ranked.index), *ranked]))[:DISTINCT_MARKERS]
        self.ranked = [method for method in ranked if method in chosen]
        self.methods = [method for method in self._all if method in self.ranked]  # in the suite's order
        self.complete = [method for method in self.ranked if method in analysis.complete]
        partial = [method for method in self.methods if method not in self.complete]
        self.about_partial = listed("Left out, since they lack a score on an env", partial)

    def style(self, method: str) -> Style:
        return line_style(self.methods.index(method))

    def line(self, method: str, points: int) -> Style:
        """The style of a line with this many points, of which a few are marked."""
        return {**self.style(method), "markevery": marked_points(self.methods.index(method), points), "label": method}

    def label(self, method: str) -> str:
        return f"{method}{DAGGER}" if method in self._failing else method

    def legend(self, methods: Collection[str]) -> dict[str, Style]:
        return {self.label(method): self.style(method) for method in self.methods if method in methods}

    def footnotes(self, methods: Iterable[str]) -> list[str]:
        """What a reader must know even if the figure is shown without its caption."""
        notes = []
        if self._failing.intersection(methods):
            notes.append(f"{DAGGER} Has failed runs, which count as the worst score.")
        if len(self.methods) < len(self._all):
            notes.append(f"Only the best {len(self.methods)} of {len(self._all):,} methods are drawn.")
        return notes

    def remarks(self, methods: Collection[str]) -> str:
        """The end of every caption."""
        lacks_font = without_glyphs("".join([*methods, *self._tasks]))
        about_font = "A character that no installed font has is written as its code, such as <U+4E2D>."
        return sentences(*self.footnotes(methods), about_font if lacks_font else "")
