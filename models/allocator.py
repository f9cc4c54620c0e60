"""A setting of the C allocator that speeds up training on a CPU."""

import ctypes
import sys


def keep_freed_memory() -> None:
    """By default glibc hands each step's activations back to the kernel, and faults them in again.

    This changes the whole process for good, so it is for a program to call, and never a library.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        mallopt(trim_threshold, 1 << 30)
        mallopt(top_pad, 64 << 20)
        mallopt(mmap_threshold, 32 << 20)
