"""Settings that keep a server's memory near what it is using."""

import gc
import sys

#: Options of glibc's `mallopt`.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
#: Above the 256 KB that asyncio takes for each read, which must not cost a system call more.
_LARGE_BYTES = 512 * 1024


def return_freed_memory() -> None:
    """Make this process give back what it no longer uses. Short commands are faster without that."""
    # Ended processes and replaced routes are cycles that only a full collection frees.
    gc.set_threshold(2000, 5, 3)
    if sys.platform == "linux":
        import ctypes

        # glibc takes the largest buffer yet freed for the usual size, and from then on keeps such buffers:
        # tens of megabytes after a few images. Fixed thresholds turn that off. musl has no `mallopt`.
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_MMAP_THRESHOLD, _LARGE_BYTES)
            mallopt(_TRIM_THRESHOLD, _LARGE_BYTES)
