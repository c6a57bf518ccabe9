"""What each source of a flow log has been doing lately, which no single flow shows."""

import zlib

import numpy as np
import pandas as pd

from fedgrav.numerics.compiled import Array, inlined, kernel

ACTIVITY = ("source_flows_per_minute", "source_hosts_per_minute", "source_ports_per_minute")

_BITS = 2048
_WORDS = _BITS // 64
_WAYS = 4  # the slots in which a tally may lie
_KEY, _TOUCHED, _FLOWS = range(3)  # in a slot


class SourceActivity:
    """Each source's rate and fan-out over the minute up to a flow, from the flows seen so far.

    Flows are tallied by source and by the minute of their own time, so one that is logged hours
    late is counted among its contemporaries. The tallies least recently touched are forgotten.
    """

    def __init__(self, capacity: int = 1 << 15) -> None:
        self._slots = np.zeros((capacity + 1, 3), np.int64)  # the last stays empty
        self._seen = np.zeros((capacity + 1, 2, _WORDS), np.int64)  # hosts and ports, as bits
        self._n_flows = 0

    def observe(self, times: Array, *ends: pd.Categorical) -> Array:
        """Count flows by their sources, hosts and ports. Gives ACTIVITY, of shape (3, n_flows)."""
        hashes = np.array([_hashes(one) for one in ends])
        self._n_flows += len(times)
        return _observe(times, hashes, self._slots, self._seen, self._n_flows)


def _hashes(values: pd.Categorical) -> Array:
    # CRC is linear, so neighbouring addresses would collide in patterns without the multiply.
    sums = [zlib.crc32(text.encode(errors="replace")) for text in values.categories.tolist()]
    hashes: Array = (np.array([*sums, 0], np.uint32) * np.uint32(0x9E3779B1)).astype(np.int64)
    return hashes[values.codes]


@kernel
def _observe(times: Array, hashes: Array, slots: Array, seen: Array, n_flows: int) -> Array:
    out = np.full((3, len(times)), np.nan)
    for row in range(len(times)):
        if not abs(times[row]) < 1e11:
            continue
        minute = int(times[row] // 60)
        key = (hashes[0, row] << 31) + minute + 2
        now, before = _find(key, slots), _find(key - 1, slots)
        if slots[now, _KEY] != key:
            slots[now, _KEY], slots[now, _FLOWS], seen[now] = key, 0, 0
        before = before if slots[before, _KEY] == key - 1 else -1
        slots[now, _TOUCHED] = n_flows - len(times) + row + 1
        slots[now, _FLOWS] += 1
        # The minute before counts for the part of it that is less than a minute ago.
        overlap = 1 - (times[row] - 60.0 * minute) / 60
        out[0, row] = slots[now, _FLOWS] + overlap * slots[before, _FLOWS]
        for end in range(2):
            bit = hashes[1 + end, row] >> 21
            seen[now, end, bit // 64] |= 1 << bit % 64
            recent = _distinct(seen[now, end], seen[-1, end])
            both = _distinct(seen[now, end], seen[before, end])
            out[1 + end, row] = np.rint(recent + overlap * (both - recent))
    return out


@inlined
def _find(key: int, slots: Array) -> int:
    """The slot that holds the key, or else the one that has been idle for longest."""
    first = ((key >> 31) + key * 40_503) % (len(slots) - _WAYS)
    idlest = first
    for slot in range(first, first + _WAYS):
        if slots[slot, _KEY] == key:
            return slot
        idlest = slot if slots[slot, _TOUCHED] < slots[idlest, _TOUCHED] else idlest
    return idlest


@inlined
def _distinct(one: Array, other: Array) -> float:
    """Linear counting: how many distinct values it takes to set the bits that either has."""
    ones = 0
    for k in range(_WORDS):
        word = one[k] | other[k]
        while word:
            word, ones = word & word - 1, ones + 1
    count: float = -_BITS * np.log(1 - min(ones, _BITS - 1) / _BITS)
    return count
