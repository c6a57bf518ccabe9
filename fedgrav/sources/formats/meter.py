"""A program that prints the flows of a capture or an interface, as Zeek's conn.log does in JSON.

nfstream forks, pins its caller to one core and waits for ever on a child that has died, so it
gets a process of its own. That ends, with its children, when its standard input does.
"""

import json
import os
import signal
import sys
import threading
from typing import Any

IDLE, ACTIVE = 15, 300  # seconds, after which a flow is told although it may go on
_TCP = 6
_RESOLVERS = 53, 137, 5353, 5355  # for these nfstream gives the name asked for, not the server's


def as_record(flow: Any) -> dict[str, Any]:
    return {
        "ts": flow.bidirectional_first_seen_ms / 1000,
        "uid": f"port-{flow.src_port}" if flow.src_port else None,  # finds it in Wireshark
        "id.orig_h": flow.src_ip,
        "id.orig_p": flow.src_port,
        "id.resp_h": flow.dst_ip,
        "id.resp_p": flow.dst_port,
        "proto": {1: "icmp", _TCP: "tcp", 17: "udp", 58: "icmp"}.get(flow.protocol, "other"),
        "duration": flow.bidirectional_duration_ms / 1000,
        "conn_state": _state(flow),
        "orig_pkts": flow.src2dst_packets,
        "orig_ip_bytes": flow.src2dst_bytes,
        "resp_pkts": flow.dst2src_packets,
        "resp_ip_bytes": flow.dst2src_bytes,
        "server_name": None if flow.dst_port in _RESOLVERS else flow.requested_server_name or None,
    }


def _state(flow: Any) -> str:
    """Answered, unanswered, refused, or with no handshake seen."""
    if flow.protocol != _TCP:
        return "SF" if flow.dst2src_packets else "S0"
    if not flow.src2dst_syn_packets:
        return "OTH"
    if flow.dst2src_syn_packets:
        return "SF"
    if flow.src2dst_ack_packets:
        return "OTH"
    return "REJ" if flow.dst2src_rst_packets else "S0"


def _end_with_parent() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def _end_with_child(*_: object) -> None:
    """The child that reads the packets may crash on them."""
    try:
        child = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return
    if child and child.si_status:
        raise ValueError("nfstream has crashed")


def main(source: str) -> None:
    from nfstream import NFStreamer

    threading.Thread(target=_end_with_parent, daemon=True).start()
    signal.signal(signal.SIGCHLD, _end_with_child)
    options = {"idle_timeout": IDLE, "active_timeout": ACTIVE, "statistical_analysis": True}
    try:
        for flow in NFStreamer(source, accounting_mode=1, n_meters=1, **options):
            print(json.dumps(as_record(flow)), flush=True)
    except ValueError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1])
