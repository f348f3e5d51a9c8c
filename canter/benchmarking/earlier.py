"""Lets a stored benchmark go on with the presets that it began with."""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path

from canter.benchmarking.cells import Cell
from canter.benchmarking.layout import Layout
from canter.benchmarking.ledger import Ledger
from canter.benchmarking.plan import comparison_of
from canter.benchmarking.suite import Suite
from canter.common.errors import CanterError
from canter.common.wording import worded
from canter.config.earlier_presets import earlier_presets


class StoredBenchmark:
    """What a folder and a ledger hold from earlier commands."""

    def __init__(self, suite: Suite, folder: Path, ledger: Ledger | None) -> None:
        self._suite, self._ledger, self._layout = suite, ledger, Layout(folder, [], False)
        self._presets = [*self._layout.manifest.presets, *(ledger.recorded_presets if ledger else ())]

    def continued(self, plan: Callable[..., Cell]) -> Cell:
        """Plan a cell with today's preset, unless only an earlier one has begun. `plan` takes that as `preset`."""
        today = plan()
        earlier = earlier_presets(today.preset, today.spec, self._presets)
        if not earlier or self._place_of(today):
            return today
        for preset in reversed(earlier):
            with contextlib.suppress(CanterError):  # the command's flags need not fit that preset
                if place := self._place_of(cell := plan(preset=preset)):
                    flag = "-o" if place == self._layout.folder else "--ledger"
                    line = f"{cell.method.title} on {cell.task.title} keeps the preset that it began with in {place}."
                    print(line, worded(f"For today's preset, choose another {flag}."), file=sys.stderr)
                    return cell
        return today

    def _place_of(self, cell: Cell) -> Path | None:
        """The folder or the ledger, if one of them knows a run with the cell's settings and any seed."""
        comparison = comparison_of([cell], self._suite)
        (result,) = comparison.results
        if self._layout.knows(result):
            return self._layout.folder
        return self._ledger.path if self._ledger and self._ledger.knows(result, comparison) else None
