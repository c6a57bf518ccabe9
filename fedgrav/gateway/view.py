"""A read-only view of a gateway's state folder, whether or not the service is running."""

import json
import socket
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from fedgrav.gateway.store.folder import Folder, is_locked

FORMAT = 2  # of the database
COUNTERS = "rows", "qos0", "redelivered", "bad_values", "lost_sessions", "file_gaps", "undelivered"
FLOW_LOG = "flow log"  # its name among the devices
DECIDED = {
    "accept": "accepted",
    "label": "labelled",
    "mute": "muted",
    "retire": "retired",
    "undo": "undone",
}

Json = dict[str, Any]


class View:
    """Gives plain dicts and lists. It holds nothing open, so any thread may use it."""

    def __init__(self, state: Path) -> None:
        self._folder = Folder(state)
        if not self._folder.database.exists():
            raise ValueError(
                f"no gateway has run in {state}; give the --state of `fedgrav gateway`"
            )

    def status(self) -> Json:
        """The counters, and how things stand."""
        notes = {key: json.loads(value) for key, value in self._ask("SELECT * FROM notes")}
        ((devices, warming_up, n_open, last_event),) = self._ask(
            """SELECT count(*), count(nullif(rows_needed, 0)),
                (SELECT count(*) FROM incidents WHERE open),
                (SELECT ifnull(max(n), 0) FROM events)
            FROM devices WHERE name NOT IN (SELECT value FROM json_each(?))""",
            json.dumps(notes.get("retired", [])),
        )
        query = "SELECT count(*), count(nullif(is_learning, 0)) FROM hosts"
        ((hosts, learning),) = self._ask(query, since=2) or [(0, 0)]
        counts, is_running = notes.get("counts", {}), self.is_running()
        return {
            "running": is_running,
            "starting": not is_running and is_locked(self._folder.lock),
            "compiling": False,  # only the gateway itself can say
            "updated": notes.get("updated"),
            **{name: counts.get(name, 0) for name in COUNTERS},
            "refused": notes.get("refused", {}),
            "skipped": notes.get("skipped", {}),
            "devices": devices,
            "warming_up": warming_up,
            "hosts": hosts,
            "hosts_learning": learning,
            "muted": notes.get("muted", []),
            "retired": notes.get("retired", []),
            "open_incidents": n_open,
            "incidents": notes.get("incidents", 0),
            "waiting": {name: max(last_event - n, 0) for name, n in notes.get("sent", {}).items()},
            "fleet": notes.get("fleet"),
            "timezone": notes.get("timezone"),
            "set_aside": [
                entry | {"content": entry["content"][:200]} for entry in self.set_aside()
            ],
            "notices": notes.get("notices", []),
            "problems": notes.get("problems", []) if is_running else [],
        }

    def set_aside(self, cause: str | None = None) -> list[Json]:
        """The latest refused readings or undeliverable events of a cause, or one of each cause."""
        names = "time", "cause", "origin", "content"
        latest = "SELECT max(n) FROM set_aside GROUP BY cause"
        query = f"""SELECT {", ".join(names)} FROM set_aside
            WHERE cause = ?1 OR (?1 IS NULL AND n IN ({latest})) ORDER BY n DESC LIMIT 100"""
        return [dict(zip(names, row, strict=True)) for row in self._ask(query, cause, since=2)]

    def devices(self) -> list[Json]:
        """Each device by name, with the rows that it has sent and that its warm-up still needs."""
        names = "name", "rows", "rows_needed", "heard", "score"
        rows = self._ask(f"SELECT {', '.join(names)} FROM devices ORDER BY name")
        return [dict(zip(names, row, strict=True)) for row in rows]

    def hosts(self) -> list[Json]:
        """Each host of the network, whether it is still learning, and the date of its last flow."""
        names = "name", "is_learning", "heard"
        rows = self._ask(f"SELECT {', '.join(names)} FROM hosts ORDER BY name", since=2)
        return [dict(zip(names, row, strict=True)) for row in rows]

    def incidents(self, limit: int = 100, only_open: bool = False) -> list[Json]:
        """The open ones and then the others, newest first."""
        query = "SELECT record FROM incidents WHERE open >= ? ORDER BY open DESC, id DESC LIMIT ?"
        return [json.loads(record) for (record,) in self._ask(query, only_open, limit)]

    def incident(self, number: int) -> Json | None:
        rows = self._ask("SELECT record FROM incidents WHERE id = ?", number)
        return json.loads(rows[0][0]) if rows else None

    def incident_records(self) -> list[bytes]:
        """All the incidents that are kept, as JSON."""
        return [record for (record,) in self._ask("SELECT record FROM incidents")]

    def bands(self, number: int) -> bytes | None:
        """An incident's, as store/bands.py encodes them."""
        rows = self._ask("SELECT bands FROM bands WHERE id = ?", number, since=2)
        return rows[0][0] if rows else None

    def decidable(self) -> set[int]:
        """The numbers of the closed incidents on which the gateway still takes decisions."""
        rows = self._ask("SELECT value FROM notes WHERE key = 'decidable'")
        return set(json.loads(rows[0][0])) if rows else set()

    def readings(self, device: str, last_line: int | None = None, limit: int = 1000) -> list[Json]:
        """A device's latest readings that are still kept, oldest first.

        An incident's `first_line` and `last_line` count in the same numbers as their `line`.
        """
        rows = self._ask(
            """SELECT line, time, score, record FROM readings
                WHERE line <= ? AND device = ? ORDER BY line DESC LIMIT ?""",
            *(2**62 if last_line is None else last_line, device, limit),
        )
        return [_reading(*row) for row in reversed(rows)]

    def readings_after(self, device: str, line: int, limit: int) -> list[Json]:
        """A device's next readings, oldest first."""
        query = """SELECT line, time, score, record FROM readings
            WHERE line > ? AND device = ? ORDER BY line LIMIT ?"""
        return [_reading(*row) for row in self._ask(query, line, device, limit)]

    def scores(self, limit: int) -> list[tuple[str, float, float | None]]:
        """The device, time and score of the latest readings."""
        query = "SELECT device, time, score FROM readings ORDER BY line DESC LIMIT ?"
        return self._ask(query, limit)

    def events(self, after: int, limit: int) -> list[tuple[int, bytes]]:
        """The numbered events that an output has yet to deliver, as JSON."""
        return self._ask("SELECT n, body FROM events WHERE n > ? ORDER BY n LIMIT ?", after, limit)

    def is_running(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe, self._folder.socket_path() as path:
            probe.settimeout(1)
            return not probe.connect_ex(str(path))

    def _ask(self, query: str, *values: object, since: int = 0) -> list[Any]:
        """The rows of a query, or none if the database is older than format `since`."""
        path = self._folder.database
        try:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
                if read_format(db, path) < since:
                    return []
                return db.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise ValueError(f"{path} cannot be read: {error}") from None


def decided_action(incident: Json) -> str | None:
    """The action that stands on an incident. Version 1 recorded only whether it was accepted."""
    action: str | None = (incident.get("decision") or {}).get("action")
    return action or ("accept" if incident["accepted"] else None)


def decision_in_words(incident: Json) -> str:
    """Such as "accepted by ana at 2027-01-04 15:02:11 UTC", or nothing if it has no decision."""
    decision, words = (
        incident.get("decision") or {},
        DECIDED.get(decided_action(incident) or "", ""),
    )
    if by := decision.get("by"):
        words += f" by {by}"
    if time := decision.get("time"):
        local = datetime.fromisoformat(time).astimezone(ZoneInfo(incident["timezone"] or "UTC"))
        words += f" at {local:%F %T %Z}"
    return words


def _reading(line: int, time: float, score: float | None, record: bytes) -> Json:
    return {"line": line, "time": time, "score": score, "values": json.loads(record)}


def read_format(db: sqlite3.Connection, path: Path) -> int:
    """The database's format. Raises VersionError if that is newer than this fedgrav's."""
    found: int = db.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT:
        from fedgrav.storage.codec import VersionError  # it loads NumPy, which looking does without

        raise VersionError(path, found, FORMAT)
    return found
