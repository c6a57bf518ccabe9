"""`fedgrav status`, `incidents` and the commands that decide on an incident."""

import getpass
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import BadParameter, Command, Context, IntRange, Parameter, argument, command, option

from fedgrav.cli import options
from fedgrav.text import listed, printable

if TYPE_CHECKING:
    from fedgrav.gateway.control import Control

MAX_INCIDENT, MOST_LISTED = 2**62, 10**6

_NOTES = {
    "qos0": "came at QoS 0, which a broker may drop unseen; publish at QoS 1",
    "lost_sessions": "times the broker lost the session, and any readings that waited in it",
    "file_gaps": "times a followed file was replaced, and lines may have gone unread",
    "undelivered": "events were given up on: a receiver rejected them, or too many waited",
    "redelivered": "came again, and were counted once",
    "bad_values": "bad values were taken as missing",
}


def _number(context: Context, parameter: Parameter, text: str) -> int:
    if not (text.isdecimal() and int(text) <= MAX_INCIDENT):
        raise BadParameter("give a number that `fedgrav incidents` shows")
    return int(text)


@command()
@options.state(required=True)
@options.as_json
def status(state: Path, as_json: bool) -> None:
    """Show what a gateway has taken in, and whatever is wrong.

    Example: fedgrav status --state site
    """
    found = _control(state).status()
    print(json.dumps(found) if as_json else "\n".join(_status_lines(found)))


@command()
@options.state(required=True)
@option("--open", "only_open", is_flag=True, help="Only those that are open.")
@option("--decided", is_flag=True, help="Only those that are accepted, labelled, muted and so on.")
@option("--limit", metavar="N", type=IntRange(1, MOST_LISTED), default=50, help="The most to show.")
@options.as_json
def incidents(state: Path, only_open: bool, decided: bool, limit: int, as_json: bool) -> None:
    """List a gateway's incidents: open ones first, then the newest.

    Example: fedgrav incidents --state site --open
    """
    from fedgrav.gateway.view import decided_action

    found = _control(state).incidents(MOST_LISTED if decided else limit, only_open)
    if decided:
        found = list(filter(decided_action, found))[:limit]
    for incident in found:
        print(json.dumps(incident) if as_json else _incident_line(incident))
    if not (found or as_json):
        print("no " + "open " * only_open + "decided " * decided + "incidents")


@command()
@argument("incident", callback=_number)
@argument("attack")
@options.state(required=True)
def label(incident: int, attack: str, state: Path) -> None:
    """Name an incident's fault or attack, for the fleet to learn.

    To correct a name, label the incident again.

    Example: fedgrav label 7 port-scan --state site
    """
    print(_incident_line(_control(state).label(incident, attack)))


def _decision(action: str, meaning: str) -> Command:
    """The command that calls the method of `Control` with this name."""

    @command(action, help=f"{meaning}\n\nExample: fedgrav {action} 7 --state site")
    @argument("incident", callback=_number)
    @options.state(required=True)
    def decide(incident: int, state: Path) -> None:
        print(_incident_line(getattr(_control(state), action)(incident)))

    return decide


accept = _decision("accept", "Close an incident, and take what it showed for normal.")
mute = _decision("mute", "Close a silence until its device has reported again.")
retire = _decision("retire", "Take an incident's device out of service until it reports.")
undo = _decision("undo", "Take back a decision, or something learnt as routine.")


def _control(state: Path) -> "Control":
    from fedgrav.gateway.control import Control

    user = f"user {os.getuid()}"
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    return Control(state, by=user)


def _status_lines(found: dict[str, Any]) -> Iterator[str]:
    problems = found["problems"]
    if not found["running"]:
        yield "starting" if found["starting"] else "stopped"
    else:
        yield (
            "running"
            + ", compiling kernels" * found["compiling"]
            + ", with problems" * bool(problems)
        )
    yield from (f"  {printable(problem)}" for problem in problems)
    yield f"readings   {found['rows']:,}"
    yield f"devices    {found['devices']:,} ({found['warming_up']:,} warming up)"
    if found["hosts"]:
        yield f"hosts      {found['hosts']:,} ({found['hosts_learning']:,} learning)"
    yield from (f"{key:<10} {listed(found[key])}" for key in ("muted", "retired") if found[key])
    yield f"incidents  {found['incidents']:,} ({found['open_incidents']:,} open)"
    fleet = found["fleet"]
    yield f"fleet      round {fleet['round']}" if fleet else "fleet      no model"
    if fleet and fleet["attacks"]:
        yield f"can name   {printable(', '.join(fleet['attacks']))}"
    if found["timezone"]:
        yield f"time zone  {found['timezone']}"
    for output, count in found["waiting"].items():
        if count:
            yield f"waiting    {count:,} for {output}"
    for heading in "refused", "skipped":
        yield from (f"{heading:<10} {count:,}: {cause}" for cause, count in found[heading].items())
    for entry in found["set_aside"]:
        last = f"last from {entry['origin']}: {entry['content'][:80]}"
        yield printable(f"set aside  {entry['cause']}; {last}")
    yield from (f"note       {printable(notice)}" for notice in found["notices"])
    yield from (f"note       {found[key]:,} {text}" for key, text in _NOTES.items() if found[key])


def _incident_line(incident: dict[str, Any]) -> str:
    from fedgrav.gateway.view import decision_in_words

    state = "open" if incident["open"] else "accepted" if incident["accepted"] else "closed"
    start = str(incident["start"])[:19].replace("T", " ")
    attack = f" [{incident['attack']}]" if incident["attack"] else ""
    where = f"{incident['id']:>4}  {state:<8}  {incident['severity']:<6}  {start}"
    decided = f" ({words})" if (words := decision_in_words(incident)) else ""
    return printable(f"{where}  {incident['device']}{attack}: {incident['summary']}{decided}")
