"""What each source of a flow log has been doing lately, which no single flow shows."""

import math
import zlib
from collections import OrderedDict
from functools import lru_cache

ACTIVITY = ("source_flows_per_minute", "source_hosts_per_minute", "source_ports_per_minute")

_BITS = 2048
_IDLE = (0, 0, 0)
# Linear counting: how many distinct values it takes to set so many bits.
_DISTINCT = [-_BITS * math.log(1 - min(ones, _BITS - 1) / _BITS) for ones in range(_BITS + 1)]


class SourceActivity:
    """Each source's rate and fan-out over the minute up to a flow, from the flows seen so far.

    Flows are tallied by source and by the minute of their own time, so one that is logged hours
    late is counted among its contemporaries. The tallies least recently touched are forgotten.
    """

    def __init__(self, capacity: int = 50_000) -> None:
        self._capacity = capacity
        self._tallies: OrderedDict[tuple[str, float], tuple[int, int, int]] = OrderedDict()

    def observe(self, time: float, source: str, host: str, port: str) -> tuple[float, float, float]:
        """Count one flow to `host` and `port`, and give the readings that ACTIVITY names."""
        if not math.isfinite(time):
            return math.nan, math.nan, math.nan
        minute, second = divmod(time, 60)
        flows, hosts, ports = self._tallies.pop((source, minute), _IDLE)
        flows, hosts, ports = flows + 1, hosts | _bit(host), ports | _bit(port)
        self._tallies[source, minute] = flows, hosts, ports
        if len(self._tallies) > self._capacity:
            self._tallies.popitem(last=False)
        # The minute before counts for the part of it that is less than a minute ago.
        overlap = 1 - second / 60
        old_flows, old_hosts, old_ports = self._tallies.get((source, minute - 1), _IDLE)
        return (
            flows + overlap * old_flows,
            _fan_out(hosts, old_hosts, overlap),
            _fan_out(ports, old_ports, overlap),
        )


def _fan_out(recent: int, older: int, overlap: float) -> float:
    now = _DISTINCT[recent.bit_count()]
    return float(round(now + overlap * (_DISTINCT[(recent | older).bit_count()] - now)))


@lru_cache(maxsize=4096)
def _bit(value: str) -> int:
    # CRC is linear, so neighbouring addresses would collide in patterns without the multiply.
    return 1 << (zlib.crc32(value.encode(errors="replace")) * 0x9E3779B1 >> 21) % _BITS
