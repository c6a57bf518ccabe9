"""What the server keeps of each round and each gateway, and the way to read it."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fedgrav.deploy.fleet import Fleet
from fedgrav.federation.messages.summary import Health
from fedgrav.federation.server.figures import ProfileFigures
from fedgrav.federation.server.records import FleetStateRecord
from fedgrav.gateway.store.folder import is_locked
from fedgrav.storage import codec

if TYPE_CHECKING:
    from fedgrav.federation.server.rounds import FleetState

FORMAT = 1
KEPT_ROUNDS = 2016  # a week, at the default length
MAX_CHECKPOINT_BYTES = 1 << 33

_SCHEMA = f"""
PRAGMA journal_mode = WAL;  -- so that a reader needs no recovery after a crash
BEGIN;
CREATE TABLE rounds (number INTEGER PRIMARY KEY, record BLOB);
CREATE TABLE gateways (name TEXT PRIMARY KEY, record BLOB);
CREATE TABLE contacts (
    round INTEGER, gateway TEXT, bytes_up INTEGER, rows INTEGER, open_incidents INTEGER,
    PRIMARY KEY (round, gateway)
) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@codec.versioned("Round")
@dataclass(frozen=True)
class Round:
    """`number` counts every round, and `model_round` those that had a quorum."""

    number: int
    model_round: int
    time: float  # when it ended, in epoch seconds
    seconds: float
    answered: int
    had_quorum: bool
    bytes_up: int
    failures: dict[str, str]
    suspects: dict[str, str]
    profiles: tuple[ProfileFigures, ...]
    note: str = ""  # a mishap on the server


@codec.versioned("Gateway")
@dataclass(frozen=True)
class Gateway:
    """As of its last good summary. `health` is its own word, and None until it has given one."""

    name: str
    position: tuple[float, float] | None = None
    last_contact: float | None = None  # in epoch seconds
    last_round: int = 0
    bytes_up: int = 0
    health: Health | None = None
    problem: str = ""  # why the latest round got nothing of use from it, if it was connected
    suspect: str = ""  # why its normal is in doubt


class Contact(NamedTuple):
    """One gateway's answer in one round."""

    round: int
    gateway: str
    bytes_up: int
    rows: int
    open_incidents: int


class ServerHistory:
    """Reads a server's folder, whether it is running or not, and changes nothing."""

    def __init__(self, root: Path) -> None:
        self._fleet = Fleet(root)

    def exists(self) -> bool:
        """Whether the folder is a server's."""
        return self._fleet.config.exists()

    def rounds(self, limit: int = KEPT_ROUNDS) -> list[Round]:
        """The latest, oldest first."""
        rows = self._ask("SELECT record FROM rounds ORDER BY number DESC LIMIT ?", limit)
        return [codec.decode(record, Round) for (record,) in reversed(rows)]

    def last_round(self) -> Round | None:
        return next(iter(self.rounds(1)), None)

    def gateways(self) -> list[Gateway]:
        """All that are enrolled, by name, heard from or not."""
        records = dict(self._ask("SELECT name, record FROM gateways"))
        return [
            codec.decode(records[name], Gateway) if name in records else Gateway(name, one.position)
            for name, one in self._fleet.enrolled().items()
        ]

    def contacts(self, first_round: int = 0) -> list[Contact]:
        """Every answer from that round on, oldest first."""
        rows = self._ask("SELECT * FROM contacts WHERE round >= ? ORDER BY round", first_round)
        return [Contact(*row) for row in rows]

    def is_running(self) -> bool:
        """Whether `fedgrav server` runs on the folder."""
        return is_locked(self._fleet.root / "server.lock")

    def state(self) -> "FleetState | None":
        """The latest checkpoint, with the fleet's fields and classifiers."""
        from fedgrav.federation.server.rounds import FleetState  # it brings in numba

        if not (path := self._fleet.checkpoint).exists():
            return None
        return codec.read(path, FleetState, MAX_CHECKPOINT_BYTES)

    def check_versions(self) -> None:
        """Raise VersionError if a newer fedgrav has written the checkpoint or the history."""
        self.gateways(), self.last_round()
        try:
            codec.read(self._fleet.checkpoint, FleetStateRecord, max_bytes=1)  # only its heading
        except codec.VersionError:
            raise
        except (FileNotFoundError, ValueError):
            return

    def _ask(self, query: str, *values: object) -> list[Any]:
        if not self._fleet.history.exists():
            return []
        with _connect(self._fleet.history, "ro") as (database, has_tables):
            return database.execute(query, values).fetchall() if has_tables else []


def record(path: Path, latest: Round, gateways: Mapping[str, Gateway]) -> None:
    """Add a round, and put these gateways in place of the earlier ones, all or nothing."""
    contacts = [
        Contact(latest.number, name, one.bytes_up, one.health.rows, one.health.open_incidents)
        for name, one in gateways.items()
        if one.last_round == latest.number and one.health
    ]
    with _connect(path, "rwc") as (database, has_tables), database:
        if not has_tables:
            database.executescript(_SCHEMA)
        database.execute("INSERT INTO rounds VALUES (?, ?)", (latest.number, codec.encode(latest)))
        database.executemany("INSERT INTO contacts VALUES (?, ?, ?, ?, ?)", contacts)
        database.execute("DELETE FROM gateways")
        records = [(name, codec.encode(one)) for name, one in gateways.items()]
        database.executemany("INSERT INTO gateways VALUES (?, ?)", records)
        database.execute("DELETE FROM rounds WHERE number <= ?", (latest.number - KEPT_ROUNDS,))
        database.execute("DELETE FROM contacts WHERE round <= ?", (latest.number - KEPT_ROUNDS,))


@contextmanager
def _connect(path: Path, mode: str) -> Iterator[tuple[sqlite3.Connection, bool]]:
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode={mode}", 30, uri=True)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version not in (0, FORMAT):
                raise codec.VersionError(path, version, FORMAT)
            yield database, version == FORMAT
    except sqlite3.DatabaseError as error:
        raise ValueError(f"{path}: {error}") from error
