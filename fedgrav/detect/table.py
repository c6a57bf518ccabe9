"""Incidents as lines for a terminal."""

from dataclasses import replace

from rich.cells import cell_len, set_cell_size

from fedgrav.hosts.wording import endpoint, totals
from fedgrav.pipeline import Incident
from fedgrav.pipeline.wording import describe, moment
from fedgrav.text import duration, listed, printable

_LONGEST_NAME = 40
_PEERS = 3


def table(incidents: list[Incident], role: str) -> list[str]:
    """One line for each reason. Columns that would be empty are left out."""
    is_timed = any(incident.start is not None for incident in incidents)
    rows = [
        ["#", "severity", role, *(["from", "to"] if is_timed else ["lines", ""]), "alarms", "what"]
    ]
    for incident in incidents:
        first, *others = describe(incident) + _peers(incident)
        name, alarms = _name(incident), f"{incident.alarms:,}" if incident.alarms else ""
        rows.append([str(incident.id), incident.severity, name, *_span(incident), alarms, first])
        rows += [[""] * 6 + [line] for line in others]
    shown = [k for k in range(6) if any(row[k] for row in rows[1:])]
    widths = {k: max(cell_len(row[k]) for row in rows) for k in shown}
    return ["  ".join([*(set_cell_size(row[k], widths[k]) for k in shown), row[6]]) for row in rows]


def headline(change: str, incident: Incident) -> str:
    """The news that an incident has opened, or is updated."""
    where = ", ".join(filter(None, [_name(incident), _span(replace(incident, is_open=False))[0]]))
    return f"incident {incident.id} {change} ({where}): {describe(incident)[0]}"


def _peers(incident: Incident) -> list[str]:
    """The busiest, each with its totals, its times and where to find its first flows."""
    lines, traffic = [], incident.traffic
    for peer in traffic.peers[:_PEERS] if traffic and incident.kind != "routine" else ():
        first, last = (moment(time, incident.timezone) for time in (peer.first, peer.last))
        last = last[11:] if " " in last and last[:10] == first[:10] else last
        when = first + f" to {last}" * (not first.endswith(last))
        found = (
            f"flows {listed(peer.ids)}" if peer.ids else f"lines {', '.join(map(str, peer.lines))}"
        )
        lines += [f"  {endpoint(peer)}: {totals(peer)}", f"    {when}; {found}"]
    if traffic and lines and traffic.n_peers > _PEERS:
        lines.append(f"  in all: {totals(traffic)}")
    return lines


def _name(incident: Incident) -> str:
    name = printable(incident.device)
    return name if len(name) <= _LONGEST_NAME else f"{name[:10]}...{name[13 - _LONGEST_NAME :]}"


def _span(incident: Incident) -> tuple[str, str]:
    if incident.start is None or incident.end is None:
        first, last = incident.first_line, incident.last_line
        return f"{first:,}" + f" to {last:,}" * (last > first), "still open" * incident.is_open
    start, end = (moment(time, incident.timezone) for time in (incident.start, incident.end))
    if incident.is_open:
        end = "still open"
    elif " " in end and end[:10] == start[:10]:
        end = end[11:]
    lasted = incident.end - incident.start
    return start, end + (f" ({duration(lasted)})" if lasted >= 1 and " " in start else "")
