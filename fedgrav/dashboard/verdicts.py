"""What a gateway's status means: whether it is watching, and if not, why."""

import time
from collections import Counter
from collections.abc import Sequence

from fedgrav.gateway.view import Json
from fedgrav.pages.incidents import incident_verdict, quiet_verdict
from fedgrav.pages.page import Card, Verdict
from fedgrav.pipeline.wording import ago
from fedgrav.text import counted, listed

BEHIND_SECONDS = 15.0  # seconds without a tick, which comes each second
RECENT_SECONDS = 3_600.0
_COMPILING = "That takes a minute or so, once after an install or an upgrade."
_LAST_SEEN = "Below is what it last saw."
# A problem with any other part may keep readings from being judged.
_HARMLESS_PARTS = " output", "server", "fleet", "spool", "model file"


def outage(status: Json, is_answering: bool) -> Verdict | None:
    """The verdict on a gateway that is not scoring readings just now, or else None."""
    if status["starting"]:
        detail = f"It is loading its state, and may be compiling kernels. {_COMPILING} {_LAST_SEEN}"
        return Verdict("waiting", "The gateway is starting", detail)
    if not status["running"]:
        detail = f"Nothing is watched. Start `fedgrav gateway` again. {_LAST_SEEN}"
        return Verdict("bad", "The gateway is stopped", detail)
    if not is_answering:
        detail = f"It runs, but is paused, hung or short of processor time. {_LAST_SEEN}"
        return Verdict("bad", "The gateway does not answer", detail)
    if status["compiling"]:
        detail = f"{_COMPILING} Readings wait meanwhile, and are judged afterwards."
        return Verdict("waiting", "The gateway is compiling kernels", detail)
    if status["updated"] and time.time() - status["updated"] > BEHIND_SECONDS:
        detail = f"It last stored anything {ago(status['updated'])}. {_LAST_SEEN}"
        return Verdict("bad", "The gateway has fallen behind", detail)
    return None


def may_miss_readings(status: Json) -> bool:
    """Whether one of its problems can keep readings from being scored."""
    return not all(one.partition(": ")[0].endswith(_HARMLESS_PARTS) for one in status["problems"])


def verdict(
    status: Json, still_open: Sequence[Card], last_heard: float | None, hosts: Sequence[bool]
) -> Verdict:
    """On a gateway that is at work. `hosts` says of each whether it is still learning."""
    if still_open:
        worst = max(still_open, key=lambda card: card.rank)
        found = incident_verdict(
            Counter(card.severity for card in still_open), worst, "open incident"
        )
        if status["problems"]:
            return found._replace(tone="bad", headline=f"{found.headline}, and a problem")
        return found
    if status["problems"]:
        detail = "It may be missing readings or incidents until this is mended:"
        return Verdict("bad", "The gateway has a problem", detail)
    if not status["devices"]:
        detail = "Publish to a topic that it watches (--mqtt, --topic), or name a file (--follow)."
        headline = "No device is watched" if status["rows"] else "No readings have come yet"
        return Verdict("waiting", headline, detail)
    if status["devices"] == status["warming_up"]:
        detail = "It is learning what is normal. Keep the readings coming; see each device below."
        return Verdict("waiting", "Still warming up, so nothing is judged yet", detail)
    detail = f"It is watching {counted(status['devices'] - status['warming_up'], 'device')}."
    if status["warming_up"]:
        detail += f" It does not yet judge {status['warming_up']:,} more, in their warm-up."
    if hosts:
        detail += f" Of its {counted(len(hosts), 'host')}, {sum(hosts):,} are still learning."
    caveats = _caveats(status, last_heard) + ["all hosts are still learning"] * (
        bool(hosts) and all(hosts)
    )
    return quiet_verdict("No open incidents", detail, caveats)


def _caveats(status: Json, last_heard: float | None) -> list[str]:
    since, muted = time.time() - RECENT_SECONDS, status["muted"]
    causes = [entry["cause"] for entry in status["set_aside"] if entry["time"] > since]
    clauses = {
        f"{listed(muted, 3)} {'is' if len(muted) == 1 else 'are'} silent and muted": muted,
        f"the last reading came {ago(last_heard)}": last_heard and last_heard < since,
        f"something was set aside in the last hour: {listed(causes, 2)}": causes,
    }
    return [clause for clause, holds in clauses.items() if holds]
