"""`python -m impatient` is `python -m canter`, but it gives up sooner on an env that will hang for ever.

Only the deadline that ends the hang is shortened, so that a busy machine cannot make another one end it first.
"""

import os
import runpy
import subprocess
import sys
import types

from canter.common.processes import hangs, watchdog

ON_A_FAST_CLOCK = """
import runpy, sys, time
time.monotonic = lambda real=time.monotonic: 8 * real()
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def start_on_a_fast_clock(command, **options):
    script_and_arguments = command[command.index(watchdog.__file__) :]
    return subprocess.Popen([sys.executable, "-P", "-c", ON_A_FAST_CLOCK, *script_and_arguments], **options)


if __name__ == "__main__":
    if os.environ["HANG"] == "hang with the GIL":  # which only the watchdog's process can end
        watchdog.subprocess = types.SimpleNamespace(Popen=start_on_a_fast_clock, PIPE=subprocess.PIPE)
    else:
        hangs.SECONDS_AFTER_SECOND_SIGNAL = 1.0
    runpy.run_module("canter", run_name="__main__", alter_sys=True)
