"""Runs a canter command, and prints the memory and open files of its processes at each tenth of its time."""

import contextlib
import subprocess
import sys
import time

import psutil


def main() -> None:
    samples = []
    with subprocess.Popen([sys.executable, "-m", "canter", *sys.argv[1:]], stdout=sys.stderr) as command:
        parent = psutil.Process(command.pid)
        while command.poll() is None:
            with contextlib.suppress(psutil.Error):  # one of them has just ended
                family = [parent, *parent.children(recursive=True)]
                megabytes = sum(each.memory_info().rss for each in family) / 1e6
                samples.append((megabytes, sum(each.num_fds() for each in family)))
            time.sleep(0.2)
    if command.returncode:
        raise SystemExit(command.returncode)
    tenths = [samples[len(samples) * part // 10 : len(samples) * (part + 1) // 10 + 1] for part in range(10)]
    print("Peak MB:", *(f"{max(megabytes for megabytes, _ in tenth):.0f}" for tenth in tenths))
    print("Most open files:", *(max(files for _, files in tenth) for tenth in tenths))


if __name__ == "__main__":
    main()
