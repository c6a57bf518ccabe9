"""The columns of any flow log as the ones that hosts are judged by. See `Batch.flows`."""

import socket
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedgrav.sources.batch import Floats
from fedgrav.sources.formats.cells import Cells
from fedgrav.sources.limits import MAX_NAME
from fedgrav.sources.schema import names
from fedgrav.sources.schema.numbers import NumberFormat
from fedgrav.sources.schema.roles import Flow
from fedgrav.sources.schema.values import to_numbers, to_text
from fedgrav.sources.server_names import server_name

Flags = NDArray[np.bool_]

# As Zeek, Suricata, CICFlowMeter, nfdump, goflow2, nProbe, Argus and nfstream name them.
_BYTES, _PACKETS = "(bytes|byt|octets)", "(packets?|pkts?)"
_OUT, _BACK = "(orig|src|fwd|in|i|s|src_2_dst)", "(resp|dst|bwd|backward|out|o|d|dst_2_src)"
_LENGTH = "(total_length_of|tot_len|totlen)"
_SENT = f"{_OUT}_?(ip_)?{_BYTES}|bytes(_toserver|_sent)?|{_LENGTH}_fwd_{_PACKETS}"
_RECEIVED = f"{_BACK}_?(ip_)?{_BYTES}|bytes_(toclient|received)|{_LENGTH}_bwd_{_PACKETS}"
_PACKETS_OUT = f"{_OUT}?_?{_PACKETS}"
_PACKETS_BACK = f"(tot(al)?_)?{_BACK}_?{_PACKETS}|pkts_toclient"
_PROTOCOL = "proto(col)?|pr"
_FLAGS, _FLAGS_BACK, _STATE = "(tcp_)?flags|flg", "tcp_flags_tc", "conn_state"
_ID, _SAMPLING = "uid|flow_id", "sampling_rate"
_SECONDS = {
    "duration|dur|td|age": 1,
    "(.*_)?duration_(ms|milliseconds)": 1e-3,
    "flow_duration": 1e-6,
}

_UNANSWERED = pa.array(["S0", "REJ", "RSTOS0", "SH", "new"])  # Zeek's states, and Suricata's
_MIDSTREAM = pa.array(["OTH", "SHR", "RSTRH"])
_SYN, _RESET, _ACK = 2, 4, 16
_DISCOVERY = 1900, 3702, 5353, 5355  # whose answers to a multicast look like flows of their own
_PROTOCOLS = {
    str(getattr(socket, f"IPPROTO_{name}")): name.lower()
    for name in ("ICMP", "IGMP", "TCP", "UDP", "GRE", "ESP", "SCTP")
} | dict.fromkeys(["58", "icmp6", "ipv6-icmp", "icmpv6"], "icmp")
_EPHEMERAL = 32_768  # the lowest port that most clients choose
_HEADERS = 64  # bytes, in a packet of TCP with no payload
_MOST = 1e15  # bytes or seconds


def flow_frame(cells: Cells, ends: Flow) -> pd.DataFrame:
    """A record that goes from a server back to its client is turned round, and `is_reply`."""
    protocol = _filled(to_text(_first(cells, _PROTOCOL), _protocol))
    has_ports = np.asarray(protocol.isin(["tcp", "udp", "sctp", ""]))
    near, far = (
        np.nan_to_num(_numbers(_first(cells, port))).clip(0, 65_535) * has_ports
        for port in (names.FLOW_SOURCE_PORT, names.DESTINATION_PORT)
    )
    outcome = _of_one_way if _is_one_way(cells) else _of_both_ways
    failed, is_reply = outcome(cells, np.asarray(protocol == "tcp"), near, far)
    scale = np.fmax(_least(cells, _SAMPLING), 1)
    sent, received = (_amount(_least(cells, way) * scale) for way in (_SENT, _RECEIVED))
    source, destination = (cells[end].cast(pa.string()) for end in (ends.source, ends.destination))
    return pd.DataFrame(
        {
            "source": _filled(to_text(pc.if_else(is_reply, destination, source))),
            "destination": _filled(to_text(pc.if_else(is_reply, source, destination))),
            "port": np.where(is_reply, near, far),
            "protocol": protocol,
            "sent": np.where(is_reply, received, sent),
            "received": np.where(is_reply, sent, received),
            "seconds": sum(_amount(_least(cells, name)) * unit for name, unit in _SECONDS.items()),
            "failed": failed.astype(float),
            "is_reply": is_reply.astype(float),
            "name": _filled(to_text(_first(cells, names.SERVER_NAME), server_name)),
            "id": pc.utf8_slice_codeunits(_first(cells, _ID).cast(pa.string()), 0, MAX_NAME)
            .fill_null("")
            .to_pandas(),
        }
    )


def _is_one_way(cells: Cells) -> bool:
    """Whether each direction has its own record. nfdump has columns for both in any case."""
    columns = tuple(cells.columns)
    has_way_back = _named(columns, f"{_RECEIVED}|{_PACKETS_BACK}|{_STATE}|tot_bytes")
    return bool(_named(columns, "obyt|in_packets") or not has_way_back)


def _of_one_way(cells: Cells, is_tcp: Flags, near: Floats, far: Floats) -> tuple[Flags, Flags]:
    """Which records are of flows that failed, and which are replies, by their flags and ports."""
    flags, n_packets = _flags(_first(cells, _FLAGS), 10), _least(cells, _PACKETS_OUT)
    has_reply = _least(cells, _PACKETS_BACK) > 0
    is_empty = (flags == 0) & (n_packets <= 3) & (_least(cells, _SENT) <= _HEADERS * n_packets)
    is_call = is_tcp & ~has_reply & ((flags & (_SYN | _ACK) == _SYN) | is_empty & (near > far))
    is_refusal = is_tcp & (flags & (_SYN | _RESET) == _RESET) & (n_packets <= 1)
    is_reply = ~(is_call | has_reply) & (
        is_refusal | (near > 0) & (near < far) & (near < _EPHEMERAL)
    )
    return is_call | is_refusal, is_reply


def _of_both_ways(cells: Cells, is_tcp: Flags, near: Floats, far: Floats) -> tuple[Flags, Flags]:
    """The same by their states. With no handshake seen, a server may have been first to speak."""
    state, n_back = _first(cells, _STATE).cast(pa.string()), _least(cells, _PACKETS_BACK)
    is_stated = np.asarray(pc.and_(state.is_valid(), pc.invert(pc.is_in(state, _MIDSTREAM))))
    is_silent = np.where(np.isnan(n_back), _least(cells, _RECEIVED), n_back) == 0
    failed = np.where(is_stated, pc.is_in(state, _UNANSWERED), is_silent)
    flags_out, flags_back = (_flags(_first(cells, f"tcp_flags_{way}"), 16) for way in ("ts", "tc"))
    is_new = np.asarray(pc.is_in(cells["flow.state"].cast(pa.string()), _UNANSWERED))
    failed |= is_tcp & (is_new | (flags_back & (_SYN | _RESET) == _RESET))
    has_handshake = is_tcp & (is_stated | (flags_out & _SYN > 0))
    is_service = (
        (near < 1024)
        | np.isin(near, _DISCOVERY)
        | is_tcp & (near < _EPHEMERAL) & (far >= _EPHEMERAL) & ~failed
    )
    is_reply = ~has_handshake & (near > 0) & is_service & (far >= 1024) & ~np.isin(far, _DISCOVERY)
    return failed & ~is_reply, is_reply


def _protocol(text: str) -> str:
    name = text.strip().lower()[:16]
    return _PROTOCOLS.get(name, name)


def _amount(values: Floats) -> Floats:
    return np.nan_to_num(values, posinf=0).clip(0, _MOST)


@lru_cache(maxsize=256)
def _named(columns: tuple[str, ...], pattern: str) -> list[str]:
    return [name for name in columns if names.is_named(name, pattern)]


def _first(cells: Cells, pattern: str) -> pa.Array:
    return cells[next(iter(_named(tuple(cells.columns), pattern)), "")]


def _least(cells: Cells, pattern: str) -> Floats:
    """Of the columns so named. Zeek's payload, from sequence numbers, can exceed what it saw."""
    least = np.full(len(cells.lines), np.nan)
    for name in _named(tuple(cells.columns), pattern):
        least = np.fmin(least, _numbers(cells[name]))
    return least


def _numbers(column: pa.Array) -> Floats:
    return to_numbers(column, NumberFormat())[0]


def _filled(column: pd.Categorical) -> pd.Categorical:
    return column.add_categories([""]).fillna("")


def _flags(column: pa.Array, base: int) -> NDArray[np.int64]:
    """TCP's, from a number in this base, or from letters such as "...AP.SF"."""

    def bits(text: str) -> int:
        try:
            return int(text, 16 if text.startswith("0x") else base) % 256
        except ValueError:
            return _SYN * ("S" in text) + _RESET * ("R" in text) + _ACK * ("A" in text)

    spelt = to_text(column)
    return np.array([*map(bits, spelt.categories), 0])[spelt.codes]
