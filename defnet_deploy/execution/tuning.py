"""Settings for a process that works on photo after photo. They are the process's, so `Segmenter` makes none."""

import ctypes
import platform

import cv2

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_KEPT, _MOST_KEPT = 2**25, 2**26  # bytes: the most to which glibc would raise them by itself


def tune_for_many_photos() -> None:
    cv2.setNumThreads(0)  # The photos already run in parallel.
    if platform.libc_ver()[0] == "glibc":
        # By default it gives each photo's arrays back to the system, which has to clear them again for the next.
        library = ctypes.CDLL(None)
        library.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT)
        library.mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT)
