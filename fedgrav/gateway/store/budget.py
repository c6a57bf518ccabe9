"""The memory that a gateway may use, held against what its process really has."""

import ctypes
import math
import mmap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

MB = 1_000_000
SPARE_BYTES = 130 * MB  # for a group of readings and a refit, which come between two checks
STEP_BYTES = 15 * MB  # that are freed beyond the need, since freeing has a cost of its own

_STATM = Path("/proc/self/statm")

# A refit leaves holes in the heap, which glibc keeps until it is asked.
malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: 0)


def resident_bytes() -> int:
    return int(_STATM.read_bytes().split()[1]) * mmap.PAGESIZE


@dataclass(frozen=True)
class Budget:
    """`megabytes` is the user's figure. `allowance` is added to it, for memory that others use."""

    megabytes: float
    allowance: int = 0
    used: Callable[[], int] = resident_bytes

    def excess(self, wanted: int = 0) -> float:
        """The bytes that must be freed before `wanted` more are taken; negative if none."""
        return self.used() + wanted + SPARE_BYTES - self.megabytes * MB - self.allowance


UNLIMITED = Budget(math.inf)
