"""Starts worker processes, handles stop signals, and ends processes that hang."""

from canter.common.processes.children import SECONDS_TO_CLOSE, Child, Raised, close_children
from canter.common.processes.exits import exits_as_errors
from canter.common.processes.hangs import Rescue, ending_if_hung, repeat_signal, saving
from canter.common.processes.signals import STOP_SIGNALS, handling_stop_signals
from canter.common.processes.terminal import join_for_shell, outliving_the_terminal

__all__ = [
    "SECONDS_TO_CLOSE",
    "STOP_SIGNALS",
    "Child",
    "Raised",
    "Rescue",
    "close_children",
    "ending_if_hung",
    "exits_as_errors",
    "handling_stop_signals",
    "join_for_shell",
    "outliving_the_terminal",
    "repeat_signal",
    "saving",
]
