"""A host's behaviour in an analyst's words. All of it is safe for a terminal."""

from fedgrav.detection.reasons import Reason
from fedgrav.hosts.baseline import NAMES, UNTIMELY
from fedgrav.hosts.traffic import INBOUND, Peer, Signature, Traffic
from fedgrav.text import counted, duration, printable

# For each behaviour, how it is told and what to do about it. `{who}` follows "to" or "from".
_BLOCK = "Block {rule}, and find what on the host does it."
_ASK = "If nobody has set that up, block {rule}. If somebody has, accept it."
_BEHAVIOURS = {
    "beacon": ("beacon {way} {who}", _BLOCK),
    "upload": ("upload of {sent} to {who}", _ASK),
    "download": ("download of {received} from {who}", _ASK),
    "tunnel": ("tunnel through {who}", _BLOCK),
    "flood": ("flood {way} {who}", "Block or rate-limit {rule}."),
    "guessing": ("password guessing {way} {who}", "Block {rule}, and check whether any got in."),
    "scan": ("scan of {who}", _BLOCK),
    "port scan": ("port scan of {who}", _BLOCK),
    "lateral movement": ("lateral movement to {who}", "Isolate the host, and check its peers."),
    "new peer": ("new peer: traffic {way} {who}", _ASK),
    "new port": ("new port: traffic {way} {who}", _ASK),
    "surge": ("surge of flows {way} {who}", _ASK),
    "unusual flows": ("unusual flows {way} {who}", _ASK),
    "probes": ("probes from {who}", "None was answered. Check that the firewall drops them."),
    "new host": ("new host, which talks to {who}", "Find out whose it is."),
    "silence": ("silent; it talked to {who}", "Check the device's power and its link."),
}
_BYTE_UNITS = (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3))


def headline(traffic: Traffic) -> str:
    """Such as "beacon to 203.0.113.7:443/tcp, every 1 min"."""
    way = "from" if _is_inbound(traffic) else "to"
    text = _BEHAVIOURS[traffic.behaviour][0].format(
        way=way, who=_peers(traffic), sent=size(traffic.sent), received=size(traffic.received)
    )
    text += f", every {duration(traffic.period)}" if traffic.period else ""
    return text + ", mostly unanswered" * (traffic.flows / 2 < traffic.failed > 1)


def advice(host: str, traffic: Traffic) -> str:
    """What to do, with the terms of a firewall rule."""
    ends = printable(host), printable(traffic.network or "any address")
    source, destination = ends[::-1] if _is_inbound(traffic) else ends
    protocol = f"{printable(traffic.peers[0].protocol)} " if traffic.peers else ""
    port = f" port {traffic.port}" if traffic.port else ""
    rule = f"{protocol}from {source} to {destination}{port}".strip()
    return _BEHAVIOURS.get(traffic.behaviour, ("", _ASK))[1].format(rule=rule)


def excess(reason: Reason) -> str:
    """A measure against what is usual, or nothing for a reason that has no figures."""
    if not isinstance(reason.seen, float) or reason.high is None:
        return ""
    if reason.column == NAMES[UNTIMELY]:
        return "at an hour when it has never moved bulk data"
    if reason.column.startswith("bytes"):
        what = reason.column.removeprefix("bytes ")
        return f"{size(reason.seen)} {what}, usually under {size(reason.high)}"
    return f"{reason.seen:,.0f} {reason.column}, usually {reason.high:,.0f} at most"


def endpoint(peer: Peer) -> str:
    """Such as "[2001:db8::7]:443/tcp (example.com)", or "203.0.113.7 on port 22/tcp"."""
    address, name = printable(peer.address), f" ({printable(peer.name)})" if peer.name else ""
    if peer.direction == INBOUND or not peer.port:
        return f"{address}{name}{_on(peer.port, peer.protocol)}"
    address = f"[{address}]" if ":" in address else address
    return f"{address}:{_service(peer.port, peer.protocol)}{name}"


def totals(part: Peer | Traffic) -> str:
    """Such as "12 flows (3 unanswered), 14 kB sent, 48 kB received"."""
    failed = f" ({part.failed:,} unanswered)" if part.failed else ""
    volume = f", {size(part.sent)} sent, {size(part.received)} received"
    return counted(part.flows, "flow") + failed + volume * bool(part.sent or part.received)


def signature_line(signature: Signature) -> str:
    text, peer = printable(signature.text), printable(signature.peer)
    return (
        f"Suricata: {text} (rule {signature.number}, {counted(signature.alerts, 'alert')}, {peer})"
    )


def size(n_bytes: float) -> str:
    unit, scale = next((pair for pair in _BYTE_UNITS if n_bytes >= pair[1]), ("B", 1))
    return f"{n_bytes / scale:,.{int(scale > 1 and n_bytes < 10 * scale)}f} {unit}"


def _is_inbound(traffic: Traffic) -> bool:
    return bool(traffic.peers) and traffic.peers[0].direction == INBOUND


def _peers(traffic: Traffic) -> str:
    if not traffic.peers:
        return "nobody"
    top, network = traffic.peers[0], printable(traffic.network)
    if traffic.n_peers == 1 or traffic.behaviour in ("new host", "silence"):
        return endpoint(top) + f" and {traffic.n_peers - 1:,} more" * (traffic.n_peers > 1)
    if network and "/" not in network:
        return f"{network} on {traffic.n_peers:,} ports" + _on(None, top.protocol)
    where = f" in {network}" if network else ""
    what = "hosts and ports" if traffic.port is None else "hosts"
    return f"{traffic.n_peers:,} {what}{where}{_on(traffic.port, top.protocol)}"


def _on(port: int | None, protocol: str) -> str:
    if port:
        return f" on port {_service(port, protocol)}"
    return f" over {printable(protocol)}" if protocol else ""


def _service(port: int, protocol: str) -> str:
    return f"{port}/{printable(protocol)}" if protocol else str(port)
