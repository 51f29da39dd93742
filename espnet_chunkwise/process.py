"""Settings of the whole process. Commands make them, and the library does not."""

import ctypes
import platform
import signal

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_PR_SET_PDEATHSIG = 1


def reuse_freed_memory() -> None:
    """glibc hands freed tensors back to the kernel, and each step pays to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that glibc allows
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def end_with_parent() -> None:
    """A job that outlived a killed recipe would go on writing into the next run's folders."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
