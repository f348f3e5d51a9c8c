"""Windows is only imitated here."""

import signal
import sys

from canter.common.processes.signals import handling_stop_signals, signal_main_thread
from canter.common.processes.terminal import join_for_shell


def test_commands_are_quoted_for_the_platforms_shell(monkeypatch):
    words = ["canter", r"logs\ppo\Hop-v0_1", "my run\\", "a&b", 'say:"hi"', ""]
    assert join_for_shell(words[2:4]) == r"'my run\' 'a&b'"
    monkeypatch.setattr(sys, "platform", "win32")
    assert join_for_shell(words) == r'canter logs\ppo\Hop-v0_1 "my run\\" "a&b" "say:\"hi\"" ""'


def test_a_handler_runs_where_no_thread_can_be_signalled(monkeypatch):
    monkeypatch.delattr(signal, "pthread_kill")
    caught = []
    with handling_stop_signals(lambda number, _: caught.append(number)):
        signal_main_thread(signal.SIGTERM)
    assert caught == [signal.SIGTERM]
