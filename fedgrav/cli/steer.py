"""`fedgrav status`, `incidents`, `label` and `accept`: look at a gateway and steer it."""

import json as jsonlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from fedgrav.gateway.control import Control

State = Annotated[Path, Option(metavar="DIR", help="The gateway's state folder.")]
Number = Annotated[int, Argument(metavar="INCIDENT", min=1, max=2**62, help="Its number.")]

_NOTES = {
    "qos0": "came at QoS 0, which a broker may drop unseen; publish at QoS 1",
    "lost_sessions": "times the broker lost the session, and any readings that waited in it",
    "file_gaps": "times a followed file was replaced, and lines may have gone unread",
    "undelivered": "events were given up on, because too many waited",
    "redelivered": "came again, and were counted once",
    "bad_values": "bad values were taken as missing",
}


def status(
    state: State, json: Annotated[bool, Option("--json", help="Print it as JSON.")] = False
) -> None:
    """Show what a gateway has taken in, and whatever is wrong.

    Example: fedgrav status --state site
    """
    found = _control(state).status()
    print(jsonlib.dumps(found) if json else "\n".join(_status_lines(found)))


def incidents(
    state: State,
    only_open: Annotated[bool, Option("--open", help="Only those that are open.")] = False,
    limit: Annotated[int, Option(metavar="N", min=1, max=10**6, help="The most to show.")] = 50,
    json: Annotated[bool, Option("--json", help="Print them as JSON Lines.")] = False,
) -> None:
    """List a gateway's incidents: the open ones and then the others, newest first.

    Example: fedgrav incidents --state site --open
    """
    found = _control(state).incidents(limit, only_open)
    for incident in found:
        print(jsonlib.dumps(incident) if json else _incident_line(incident))
    if not (found or json):
        print("no open incidents" if only_open else "no incidents")


def label(
    incident: Number,
    attack: Annotated[str, Argument(metavar="ATTACK", help="Its name, such as port-scan.")],
    state: State,
) -> None:
    """Name an incident's attack, so that the fleet learns to name it.

    Example: fedgrav label 7 port-scan --state site
    """
    print(_incident_line(_control(state).label(incident, attack)))


def accept(incident: Number, state: State) -> None:
    """Take what an incident showed for normal from now on, and close it.

    Example: fedgrav accept 7 --state site
    """
    print(_incident_line(_control(state).accept(incident)))


def _control(state: Path) -> "Control":
    from fedgrav.gateway.control import Control

    return Control(state)


def _status_lines(found: dict[str, Any]) -> Iterator[str]:
    problems = found["problems"]
    yield "stopped" if not found["running"] else "running, with problems" if problems else "running"
    yield from (f"  {_safe(problem)}" for problem in problems)
    yield f"readings   {found['rows']:,}"
    yield f"devices    {found['devices']:,} ({found['warming_up']:,} warming up)"
    yield f"incidents  {found['incidents']:,} ({found['open_incidents']:,} open)"
    yield f"fleet      {'round {round}'.format(**found['fleet']) if found['fleet'] else 'no model'}"
    for output, count in found["waiting"].items():
        if count:
            yield f"waiting    {count:,} for {output}"
    for heading in "refused", "skipped":
        yield from (f"{heading:<10} {count:,}: {cause}" for cause, count in found[heading].items())
    yield from (f"note       {found[key]:,} {text}" for key, text in _NOTES.items() if found[key])


def _incident_line(incident: dict[str, Any]) -> str:
    state = "open" if incident["open"] else "accepted" if incident["accepted"] else "closed"
    start = str(incident["start"])[:19].replace("T", " ")
    attack = f" [{incident['attack']}]" if incident["attack"] else ""
    where = f"{incident['id']:>4}  {state:<8}  {incident['severity']:<6}  {start}"
    return _safe(f"{where}  {incident['device']}{attack}: {incident['summary']}")


def _safe(text: str) -> str:
    from fedgrav.sources.problems import printable

    return printable(text)
