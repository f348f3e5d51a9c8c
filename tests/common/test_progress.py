import io
import re

from rich.console import Console

from canter.common import progress


def shown(monkeypatch, terminal):
    clock = iter(range(0, 1000, 5))
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": staticmethod(lambda: next(clock))}))
    console = Console(file=io.StringIO(), force_terminal=terminal, force_interactive=terminal, width=100)
    with progress.ProgressDisplay(1000, console) as display:
        display.set_scores(-3.25, 1200)
        for step in range(100, 600, 100):
            display.advance_to(step)
    return console.file.getvalue()


def test_a_pipe_gets_a_plain_line_now_and_then(monkeypatch):
    assert shown(monkeypatch, terminal=False) == "300/1,000  15 steps/s  00:47 left  last -3.2  best 1,200.0\n"


def test_a_terminal_gets_a_bar(monkeypatch):
    assert re.search(
        r"━.*500/1,000  \d+ steps/s  \d\d:\d\d left  last -3.2  best 1,200.0", shown(monkeypatch, terminal=True)
    )
