"""The cores and the memory that this process may use, within any limits of its container or scheduler."""

import contextlib
import os
import platform
import re
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
PROCESSORS = Path("/proc/cpuinfo")  # on Linux, `platform` knows only the architecture


def processor_name() -> str:
    facts = dict(re.findall(r"(?m)^(.+?)\t*: (.+)", PROCESSORS.read_text() if PROCESSORS.is_file() else ""))
    name = " ".join(facts.get("model name", "").split()) or platform.processor() or platform.machine()
    # A virtual machine may say only "AMD EPYC", of generations that differ twofold in speed.
    is_vague = not re.search(r"\d", name) and {"cpu family", "model"} <= facts.keys()
    return f"{name} (family {facts['cpu family']}, model {facts['model']})" if is_vague else name


def usable_cores() -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _cgroups("cpu"):
        # cpu.max is cgroups v2, and the others are v1. Without a limit, the quota is "max" or -1.
        numbers = _numbers(folder / "cpu.max", folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us")
        if len(numbers) == 2:
            limits.append(max(numbers[0] // numbers[1], 1))
    return min(limits)


def available_core_seconds() -> float:
    """Return a running total of the seconds that this process's cores were idle, or worked for it and its children."""
    process, times = psutil.Process(), psutil.cpu_times(percpu=True)
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(times))
    seconds = sum(time.monotonic() - each.user - each.system for core, each in enumerate(times) if core in cores)
    for member in (process, *process.children(recursive=True)):
        with contextlib.suppress(psutil.Error):  # it has just ended
            seconds += sum(member.cpu_times()[:4])  # its own, and that of its ended children
    return float(seconds)


def usable_memory() -> int:
    limits = [psutil.virtual_memory().total]
    with contextlib.suppress(OSError, AttributeError):  # Linux only
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    for folder in _cgroups("memory"):
        limits += _numbers(folder / "memory.max", folder / "memory.limit_in_bytes")
    return int(min(limit for limit in limits if limit > 0))


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and of those above it, since each may set a limit."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.is_file() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            path = Path(group.lstrip("/"))
            yield from (CGROUPS / controllers / folder for folder in (path, *path.parents))


def _numbers(*files: Path) -> list[int]:
    readable = (file for file in files if os.access(file, os.R_OK))
    return [int(word) for file in readable for word in file.read_text().split() if word.isdigit()]
