"""Keeps the latest refused readings and undeliverable events of each cause, for inspection."""

import time
from collections import defaultdict, deque

from fedgrav.gateway.store.database import Database
from fedgrav.text import printable

KEPT = 100  # of each cause, so that a flood of one kind does not push out a rare one
LONGEST_CONTENT = 4_096  # characters


class SetAside:
    """The causes must come from a small set. `flush` hands the entries to the next commit."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._new: dict[str, deque[tuple[float, str, str | bytes]]] = defaultdict(
            lambda: deque(maxlen=KEPT)
        )

    def add(self, cause: str, origin: str, content: str | bytes) -> None:
        self._new[cause].append((time.time(), origin[:256], content[:LONGEST_CONTENT]))

    def flush(self) -> None:
        for cause, entries in self._new.items():
            rows = [(None, at, cause, _text(origin), _text(what)) for at, origin, what in entries]
            self._database.put("set_aside", rows)
            latest = f"SELECT n FROM set_aside WHERE cause = ?1 ORDER BY n DESC LIMIT {KEPT}"
            self._database.drop("set_aside", f"cause = ?1 AND n NOT IN ({latest})", [cause])
        self._new.clear()


def _text(content: str | bytes) -> str:
    return printable(content if isinstance(content, str) else content.decode(errors="replace"))
