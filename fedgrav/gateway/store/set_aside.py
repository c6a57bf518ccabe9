"""Counts refused readings and undeliverable events, and keeps the latest of each cause."""

import time
from collections import defaultdict, deque

from fedgrav.gateway.health import log
from fedgrav.gateway.store.database import Database
from fedgrav.text import printable

KEPT = 100  # of each cause, so that a flood of one kind does not push out a rare one
KEPT_IN_ALL = 5_000  # a caller's own output may give a new cause each time
LONGEST_ORIGIN, LONGEST_CONTENT = 256, 4_096  # characters


class SetAside:
    """Refusals have a small set of causes. `flush` hands the entries to the next commit."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._refused, self._counts = database.counter("refused"), database.counter("counts")
        self._logged: set[str] = set()
        self._new: dict[str, deque[tuple[float, str, str | bytes]]] = defaultdict(
            lambda: deque(maxlen=KEPT)
        )

    def refuse(self, cause: str, origin: str, content: str | bytes, count: int = 1) -> None:
        """Set readings aside. Each cause is logged once, so that a flood cannot fill the log."""
        self._refused[cause] += count
        self._keep(cause, origin, content)
        if cause not in self._logged:
            self._logged.add(cause)
            origin = printable(origin[:LONGEST_ORIGIN])
            log.warning("refused: %s (%s); `fedgrav status` counts these", cause, origin)

    def give_up(self, cause: str, output: str, event: str) -> None:
        """Set an event aside."""
        self._counts["undelivered"] += 1
        self._keep(printable(cause[:LONGEST_ORIGIN]), output, event)

    def flush(self) -> None:
        latest = f"SELECT n FROM set_aside WHERE cause = ?1 ORDER BY n DESC LIMIT {KEPT}"
        for cause, entries in self._new.items():
            rows = [(None, at, cause, _text(origin), _text(what)) for at, origin, what in entries]
            self._database.put("set_aside", rows)
            self._database.drop("set_aside", f"cause = ?1 AND n NOT IN ({latest})", [cause])
        if self._new:
            newest = f"SELECT n FROM set_aside ORDER BY n DESC LIMIT {KEPT_IN_ALL}"
            self._database.drop("set_aside", f"n NOT IN ({newest})", [])
        self._new.clear()

    def _keep(self, cause: str, origin: str, content: str | bytes) -> None:
        self._new[cause].append((time.time(), origin[:LONGEST_ORIGIN], content[:LONGEST_CONTENT]))


def _text(content: str | bytes) -> str:
    return printable(content if isinstance(content, str) else content.decode(errors="replace"))
