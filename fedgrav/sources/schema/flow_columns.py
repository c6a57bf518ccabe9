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

Flags = NDArray[np.bool_]

# As Zeek, Suricata, CICFlowMeter, nfdump, goflow2, nProbe, Argus and nfstream name them.
_BYTES, _PACKETS = "(bytes|byt|octets)", "(packets?|pkts?)"
_OUT, _BACK = "(orig|src|fwd|in|i|s|src_2_dst)", "(resp|dst|bwd|backward|out|o|d|dst_2_src)"
_LENGTH = "(total_length_of|tot_len|totlen)"
_SENT = f"{_OUT}_?(ip_)?{_BYTES}|bytes(_toserver|_sent)?|{_LENGTH}_fwd_{_PACKETS}"
_RECEIVED = f"{_BACK}_?(ip_)?{_BYTES}|bytes_(toclient|received)|{_LENGTH}_bwd_{_PACKETS}"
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
_MOST_BYTES = 1e15


def flow_frame(cells: Cells, ends: Flow) -> pd.DataFrame:
    """A record that goes from a server back to its client is turned round, and `is_reply`."""
    source, destination = (cells[end].cast(pa.string()) for end in (ends.source, ends.destination))
    protocol = to_text(
        _first(cells, _PROTOCOL), lambda name: _PROTOCOLS.get(name := name.strip().lower(), name)
    )
    protocol = _filled(protocol)
    has_ports = np.asarray(protocol.isin(["tcp", "udp", "sctp", ""]))
    near, far = (
        np.nan_to_num(_numbers(column)).clip(0, 65_535) * has_ports
        for column in (_first(cells, names.SOURCE_PORT), cells[ends.port or ""])
    )
    sent, received = _least(cells, _SENT), _least(cells, _RECEIVED)
    failed, is_reply = _outcome(cells, np.asarray(protocol == "tcp"), near, far, received)
    scale = np.fmax(_numbers(_first(cells, _SAMPLING)), 1)
    sent, received = (np.nan_to_num(one * scale).clip(0, _MOST_BYTES) for one in (sent, received))
    seconds = sum(
        np.nan_to_num(_least(cells, name), posinf=0) * unit for name, unit in _SECONDS.items()
    )
    turned = pa.array(is_reply)
    name = to_text(
        _first(cells, names.SERVER_NAME), lambda name: name.lower().rstrip(".")[:MAX_NAME]
    )
    return pd.DataFrame(
        {
            "source": _filled(to_text(pc.if_else(turned, destination, source))),
            "destination": _filled(to_text(pc.if_else(turned, source, destination))),
            "port": np.where(is_reply, near, far),
            "protocol": protocol,
            "sent": np.where(is_reply, received, sent),
            "received": np.where(is_reply, sent, received),
            "seconds": np.fmax(seconds, 0),
            "failed": failed.astype(float),
            "is_reply": is_reply.astype(float),
            "name": _filled(name),
            "id": _first(cells, _ID).cast(pa.string()).fill_null("").to_pandas(),
        }
    )


def _outcome(
    cells: Cells, is_tcp: Flags, near: Floats, far: Floats, received: Floats
) -> tuple[Flags, Flags]:
    """Which flows were refused or not answered, and which records are replies."""
    state, back = _first(cells, _STATE).cast(pa.string()), _least(cells, _PACKETS_BACK)
    has_state = np.asarray(state.is_valid())
    is_unanswered, is_midstream = (
        np.asarray(pc.is_in(state, one)) for one in (_UNANSWERED, _MIDSTREAM)
    )
    is_from_server = ((near > 0) & (near < 1024) | np.isin(near, _DISCOVERY)) & (far >= 1024)
    is_from_server &= ~np.isin(far, _DISCOVERY)
    flags_back = _flags(_first(cells, _FLAGS_BACK), 16)
    if _is_one_way(cells):
        flags = _flags(_first(cells, _FLAGS), 10) * is_tcp
        is_call = flags & (_SYN | _ACK) == _SYN
        is_refusal = (flags & (_SYN | _RESET) == _RESET) & (
            _least(cells, f"{_OUT}?_?{_PACKETS}") <= 1
        )
        is_reply = ~is_call & (is_refusal | (near > 0) & (near < far)) & ~(np.nan_to_num(back) > 0)
        return is_call | is_refusal, is_reply
    is_silent = np.where(np.isnan(back), ~has_state & (received == 0), back == 0)
    failed = np.where(has_state & ~is_midstream, is_unanswered, is_silent)
    failed |= flags_back & (_SYN | _RESET) == _RESET
    failed |= is_tcp & np.asarray(pc.is_in(cells["flow.state"], _UNANSWERED))
    has_handshake = is_tcp & (
        has_state & ~is_midstream
        | (_flags(_first(cells, "tcp_flags_ts"), 16) & (_SYN | _ACK) == _SYN)
        | (flags_back & _SYN > 0)
    )
    is_reply = is_from_server & ~has_handshake
    return failed & ~is_reply, is_reply


def _is_one_way(cells: Cells) -> bool:
    """Whether each direction has its own record. nfdump's CSV has columns for both in any case."""
    columns = tuple(cells.columns)
    has_way_back = _named(columns, f"{_RECEIVED}|{_PACKETS_BACK}|{_STATE}")
    is_nfdump = _named(columns, "obyt|in_packets")
    return bool(is_nfdump or not has_way_back)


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
