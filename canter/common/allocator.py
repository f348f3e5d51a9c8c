"""Tunes glibc's memory allocator for updates that allocate the same large arrays over and over."""

import ctypes
import functools
import os
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
LARGEST_REUSED_BLOCK = 32 * 2**20  # the most that every glibc accepts
MOST_KEPT_FREE = 512 * 2**20
OWN_SETTINGS = ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_")


@functools.cache
def keep_freed_memory() -> None:
    """Reuse freed memory. By default it goes back to the system, and each update pays a page fault for every 4 KB.

    This lasts for the rest of the process. It does nothing without glibc, or if the user has tuned the allocator.
    """
    is_tuned = any(name in os.environ for name in OWN_SETTINGS) or "glibc.malloc" in os.getenv("GLIBC_TUNABLES", "")
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED_BLOCK):
            mallopt(M_TRIM_THRESHOLD, MOST_KEPT_FREE)
