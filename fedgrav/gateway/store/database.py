"""The gateway's database. Writes gather until `commit`, which stores all of them or none."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fedgrav.gateway.view import read_format

MAX_BYTES = 1 << 28  # past this, the oldest readings go
KEPT_INCIDENTS = 10_000

# _MIGRATIONS[n] takes a database of format n to n + 1, and an empty file has format 0. Journal
# entries, bookmarks and roles carry versions of their own, and are migrated as they are read.
_MIGRATIONS = [
    """
    CREATE TABLE journal (n INTEGER PRIMARY KEY, entry BLOB);
    CREATE TABLE receipts (n INTEGER PRIMARY KEY, receipts BLOB);
    CREATE TABLE readings
        (line INTEGER PRIMARY KEY, device TEXT, time REAL, score REAL, record BLOB);
    CREATE TABLE devices (name TEXT PRIMARY KEY, rows INT, rows_needed INT, heard REAL, score REAL);
    CREATE TABLE roles (device TEXT PRIMARY KEY, roles TEXT);
    CREATE TABLE incidents (id INTEGER PRIMARY KEY, open INT, record BLOB);
    CREATE INDEX open_incidents ON incidents (open, id);
    CREATE TABLE events (n INTEGER PRIMARY KEY, body BLOB);
    CREATE TABLE bookmarks (path TEXT PRIMARY KEY, bookmark BLOB);
    CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT);
    """,
    """
    CREATE TABLE set_aside
        (n INTEGER PRIMARY KEY, time REAL, cause TEXT, origin TEXT, content TEXT);
    CREATE TABLE hosts (name TEXT PRIMARY KEY, is_learning INT, heard REAL);
    CREATE TABLE bands (id INTEGER PRIMARY KEY, bands BLOB);
    CREATE TRIGGER drop_bands AFTER DELETE ON incidents
        BEGIN DELETE FROM bands WHERE id = old.id; END;
    CREATE INDEX causes ON set_aside (cause, n);
    UPDATE events SET body = CAST(json_set(CAST(body AS TEXT),
        '$.event_id', lower(hex(randomblob(16))),
        '$.time', strftime('%Y-%m-%dT%H:%M:%SZ')) AS BLOB);
    """,
]
_TRANSIENT = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY


class Unwritable(OSError):
    """The disk is full or failing. What was to be written is still held."""


class Database:
    """For one thread. `notes` is a dict of small JSON values, stored with each commit."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._pending: list[tuple[str, Sequence[Sequence[Any]]]] = []
        path.touch(0o600)
        try:
            self._db = sqlite3.connect(path, isolation_level=None)
            self._prepare()
            self._stored_notes = dict(self.ask("SELECT * FROM notes"))
            self.notes: dict[str, Any] = {k: json.loads(v) for k, v in self._stored_notes.items()}
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def ask(self, query: str, *values: object) -> Iterator[Any]:
        return self._db.execute(query, values)

    def counter(self, key: str) -> Counter[str]:
        """The note of this key, as counts that are stored with each commit."""
        if not isinstance(self.notes.get(key), Counter):
            self.notes[key] = Counter(self.notes.get(key))
        counts: Counter[str] = self.notes[key]
        return counts

    def last(self, table: str) -> int:
        """The highest number in a numbered table, or 0."""
        number: int = next(self.ask(f"SELECT ifnull(max(rowid), 0) FROM {table}"))[0]
        return number

    def put(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            marks = ", ".join("?" * len(rows[0]))
            self._pending.append((f"REPLACE INTO {table} VALUES ({marks})", rows))

    def drop(self, table: str, condition: str, *rows: Sequence[Any]) -> None:
        if rows:
            self._pending.append((f"DELETE FROM {table} WHERE {condition}", rows))

    def bound(self) -> None:
        """Let the oldest readings and incidents go."""
        pages, free, size = (
            next(self.ask(f"PRAGMA {name}"))[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        if (excess := 1 - MAX_BYTES / ((pages - free) * size)) > 0:
            first = next(self.ask("SELECT ifnull(min(line), 0) FROM readings"))[0]
            self.drop("readings", "line <= ?", [first + excess * (self.last("readings") - first)])
        # One that can still be undone stays.
        is_old = "open = 0 AND id <= ? AND id NOT IN (SELECT value FROM json_each(?))"
        decidable = json.dumps(self.notes.get("decidable", []))
        self.drop("incidents", is_old, [self.last("incidents") - KEPT_INCIDENTS, decidable])

    def commit(self) -> None:
        """Returns once all is on the disk. After Unwritable, it can be called again."""
        notes = {key: json.dumps(value) for key, value in self.notes.items()}
        changed = [pair for pair in notes.items() if pair not in self._stored_notes.items()]
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                for statement, rows in self._pending:
                    self._db.executemany(statement, rows)
                self._db.executemany("REPLACE INTO notes VALUES (?, ?)", changed)
        except sqlite3.Error as error:
            raise self._explain(error) from None
        self._pending, self._stored_notes = [], notes

    def close(self) -> None:
        self._db.close()

    def _prepare(self) -> None:
        found = read_format(self._db, self.path)
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            f"PRAGMA journal_size_limit = {MAX_BYTES // 16}"
        )
        if next(self.ask("PRAGMA quick_check(1)"))[0] != "ok":
            raise damaged(self.path, "it fails its integrity check")
        for version, script in enumerate(_MIGRATIONS[found:], found + 1):
            self._db.executescript(f"BEGIN; {script} PRAGMA user_version = {version}; COMMIT")

    def _explain(self, error: sqlite3.Error) -> Exception:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in _TRANSIENT:
            return Unwritable(f"cannot write {self.path}: {error}")
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return damaged(self.path, error)
        return ValueError(f"{self.path}: {error}")


def damaged(path: Path, cause: object) -> ValueError:
    return ValueError(
        f"{path} is damaged ({cause}). Restore it, or move {path.name}* away to go on from the"
        " last model file, without the counters, past incidents and later readings"
    )
