"""Writes the table of a network's hosts, for the dashboard."""

from collections.abc import Mapping

from fedgrav.gateway.store.database import Database
from fedgrav.hosts.host import Host


class HostTable:
    """Only rows that have changed go into the next commit."""

    def __init__(self, database: Database) -> None:
        self._database, self._rows = database, set(database.ask("SELECT * FROM hosts"))

    def refresh(self, hosts: Mapping[str, Host]) -> None:
        rows = {(name, not one.is_mature, max(one.last_heard, 0)) for name, one in hosts.items()}
        gone = ([name] for name, *_ in self._rows if name not in hosts)
        self._database.drop("hosts", "name = ?", *gone)
        self._database.put("hosts", list(rows - self._rows))
        self._rows = rows
