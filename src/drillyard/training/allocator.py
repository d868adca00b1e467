"""Tunes the C library's allocator for a process that does nothing but train."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3  # from malloc.h


def keep_freed_memory() -> None:
    """By default glibc returns a minibatch's tensors to the system, and the next one faults every page in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, megabytes in (M_TRIM_THRESHOLD, 256), (M_TOP_PAD, 64), (M_MMAP_THRESHOLD, 32):
            ctypes.CDLL(None).mallopt(option, megabytes << 20)
