"""Memory through which a parent and one child pass arrays.

It has no name: no other user can open it, it ends with the last of the two, and the size of /dev/shm does not limit it.
"""

import math
import mmap
import os
import weakref
from contextlib import suppress
from typing import Self, TypeAlias

import numpy as np

from defnet_deploy.arrays import Pixels

Parcel: TypeAlias = tuple[int, ...] | Pixels
"""What goes through the pipe: the shape of an array that is in the memory, or else the array itself."""


class SharedMemory:
    """Holds one 8-bit array at a time, and grows as needed. The two processes take turns."""

    def __init__(self, descriptor: int | None) -> None:
        self.descriptor = descriptor
        """None on a system that has no such memory."""
        self._bytes = np.empty(0, np.uint8)
        if descriptor is not None:  # Another thread may end a child while its memory is still in use.
            weakref.finalize(self, os.close, descriptor)

    @classmethod
    def create(cls) -> Self:
        with suppress(AttributeError, OSError):
            return cls(os.memfd_create("defnet"))
        return cls(None)

    def put(self, array: Pixels) -> Parcel:
        if self.descriptor is not None:
            with suppress(OSError):  # `ulimit -f` limits this memory too.
                if array.size > max(self._bytes.size, os.fstat(self.descriptor).st_size):
                    os.ftruncate(self.descriptor, array.size)
                np.copyto(self.get(array.shape), array, casting="no")
                return array.shape
        return array

    def get(self, parcel: Parcel) -> Pixels:
        """The array is valid until either process puts the next."""
        if isinstance(parcel, np.ndarray):
            return parcel
        if (size := math.prod(parcel)) > self._bytes.size:
            assert self.descriptor is not None
            self._bytes = np.frombuffer(mmap.mmap(self.descriptor, size), np.uint8)
        return self._bytes[:size].reshape(parcel)
