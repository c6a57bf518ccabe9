"""Gives the incidents that a replay opens the numbers under which they were announced.

The same fedgrav opens the same incidents again. After an upgrade it may open others, and the
database, which is what people and outputs have seen, remains the truth.
"""

import json
from collections import defaultdict

from fedgrav.gateway.store.database import Database
from fedgrav.gateway.view import Json
from fedgrav.pipeline import Incident
from fedgrav.pipeline.incidents import IncidentLog

PROVISIONAL = 1 << 62  # the replay numbers its incidents from here, until they are recognised


class Renumbering:
    """Made before a replay. Call `prepare_for` before each decision, and then `finish`."""

    def __init__(self, database: Database, log: IncidentLog) -> None:
        self._database, self._log = database, log
        self._count = max(log.count, database.notes.get("incidents", 0))
        self._unclaimed: dict[tuple[str, str], dict[int, Json]] = defaultdict(dict)
        for number, record in self._records("id > ?", log.count).items():
            self._unclaimed[record["device"] or "", record["kind"]][number] = record
        log.count = PROVISIONAL

    def prepare_for(self, number: int) -> None:
        """Give this number to the replayed incident that is on the same rows, if there is one."""
        pairs = [
            (record, incident)
            for incident in self._provisional()
            if (record := self._candidates(incident).get(number)) and _overlap(record, incident)
        ]
        if pairs:
            self._claim(*min(pairs, key=lambda pair: _distance(*pair)))

    def finish(self) -> tuple[list[Incident], list[Json]]:
        """The open incidents that were never announced, and the records that nothing keeps open."""
        for incident in self._provisional():
            like = [
                record
                for record in self._candidates(incident).values()
                if _overlap(record, incident) or (record["open"] and incident.is_open)
            ]
            if like:
                record = min(like, key=lambda record: _distance(record, incident))
                self._claim(record, incident)
                incident.attack = incident.attack or record["attack"]
        log, announced = self._log, self._records("open")
        log.recent = [incident for incident in log.recent if incident.id < PROVISIONAL]
        log.decided = [incident for incident in log.decided if incident.id < PROVISIONAL]
        closed = {
            number for (number,) in self._database.ask("SELECT id FROM incidents WHERE NOT open")
        }
        new = [one for one in log.open.values() if one.id > PROVISIONAL or one.id in closed]
        for number, incident in enumerate(new, self._count + 1):
            incident.id = number
        log.count = self._count + len(new)
        still_open = {incident.id for incident in log.open.values()}
        return new, [record for number, record in announced.items() if number not in still_open]

    def _provisional(self) -> list[Incident]:
        incidents = self._log.incidents()
        return sorted((one for one in incidents if one.id > PROVISIONAL), key=lambda one: one.id)

    def _candidates(self, incident: Incident) -> dict[int, Json]:
        return self._unclaimed[incident.device, incident.kind]

    def _claim(self, record: Json, incident: Incident) -> None:
        incident.id = record["id"]
        del self._candidates(incident)[incident.id]

    def _records(self, condition: str, *values: int) -> dict[int, Json]:
        query = f"SELECT id, record FROM incidents WHERE {condition} ORDER BY id"
        return {number: json.loads(record) for number, record in self._database.ask(query, *values)}


def _overlap(record: Json, incident: Incident) -> bool:
    return record["first_line"] <= incident.last_line and incident.first_line <= record["last_line"]


def _distance(record: Json, incident: Incident) -> tuple[int, bool]:
    return abs(record["first_line"] - incident.first_line), record["open"] != incident.is_open
