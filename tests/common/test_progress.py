import io
import re

import pytest
from rich.console import Console

from canter.common import progress

NOTE = "mean return: training -12,345.6, last eval -12,345.6, best eval -12,345.6"


def shown(monkeypatch, terminal, total=1000, **options):
    clock = iter(range(0, 1000, 5))
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": staticmethod(lambda: next(clock))}))
    console = Console(file=io.StringIO(), force_terminal=terminal, force_interactive=terminal, width=80)
    with progress.ProgressDisplay(total, console, note=lambda: NOTE, **options) as display:
        for tenth in range(1, 6):
            display.advance_to(total // 10 * tenth)
    return console.file.getvalue()


def test_a_pipe_gets_a_plain_line_now_and_then(monkeypatch):
    assert shown(monkeypatch, terminal=False) == f"300/1,000 steps  15 steps/s  00:47 left  {NOTE}\n"


def test_a_terminal_of_80_columns_gets_a_bar_and_every_figure(monkeypatch):
    text = re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", shown(monkeypatch, terminal=True, total=10_000_000))
    bar, note = text.splitlines()[-2:]
    assert re.fullmatch(r"━+.* 5,000,000/10,000,000 steps  [\d,]+ steps/s  \d\d:\d\d left", bar)
    assert (len(bar), note) == (80, NOTE)


@pytest.mark.parametrize("terminal", [False, True])
def test_a_silent_display_shows_nothing(monkeypatch, terminal):
    assert shown(monkeypatch, terminal, silent=True) == ""


def test_a_notebook_gets_one_output_that_is_replaced():
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    code = """
import sys
sys.modules["ipywidgets"] = None
from canter.common import progress
progress._NotebookBar.seconds_apart = 0
with progress.ProgressDisplay(50, note=lambda: "<b>a note</b>") as display:
    for step in range(51):
        display.advance_to(step)
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    (output,) = nbclient.NotebookClient(notebook).execute().cells[0].outputs
    assert list(output.data) == ["text/plain"]
    assert re.fullmatch(r"█{20} 50/50 steps .* 00:00 left\n<b>a note</b>", output.data["text/plain"])
